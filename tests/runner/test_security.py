import subprocess

import pytest

from streamcatoni.runner.client.client import Client
from streamcatoni.runner.config import BrokerConfig
from streamcatoni.runner.embedded import free_port
from streamcatoni.runner.runner import Runner
from tests.brokers import Mosquitto, program
from tests.runner.harness import configure, listening, publish, topic, until


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    """Self-signed certificates for the broker and for a client."""
    folder = tmp_path_factory.mktemp("keys")
    for name in ("broker", "client"):
        arguments = (
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 "
            f"-subj /CN={name} -addext subjectAltName=IP:127.0.0.1 "
            f"-keyout {name}.key -out {name}.pem"
        )
        command = [program("openssl"), *arguments.split()]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return folder


@pytest.mark.parametrize("scheme", ["mqtts", "ws", "wss"])
async def test_each_transport_carries_a_backlog(scheme, keys, tmp_path):
    port, files = free_port(), {}
    settings = f"allow_anonymous true\nmax_queued_messages 0\nlistener {port} 127.0.0.1\n"
    settings += "socket_domain ipv4\nprotocol websockets\n" if "ws" in scheme else ""
    if scheme != "ws":
        settings += f"certfile {keys}/broker.pem\nkeyfile {keys}/broker.key\n"
        settings += f"cafile {keys}/client.pem\nrequire_certificate true\n"
        names = {"ca_file": "broker.pem", "cert_file": "client.pem", "key_file": "client.key"}
        files = {key: keys / name for key, name in names.items()}
    with Mosquitto(tmp_path, settings) as broker:
        config = configure(tmp_path, url=f"{scheme}://127.0.0.1:{port}", **files)
        async with Runner(config):
            pass
        items = [{"id": i, "arm": "a", "reward": 1} for i in range(1200)]
        await publish(broker.url, topic("rewards"), items)
        async with Runner(config) as runner, Client(config.broker, "test", timeout=60) as client:
            await client.reward_many([1.0] * 500, arms="b")
    assert runner.snapshots["test"].counts.accepted == 1700


async def test_a_websocket_frame_larger_than_the_socket_buffer_is_sent_whole(tmp_path):
    port = free_port()
    listener = f"listener {port} 127.0.0.1\nsocket_domain ipv4\nprotocol websockets"
    with Mosquitto(tmp_path, f"allow_anonymous true\n{listener}") as broker:
        async with listening(broker.url, "large") as heard:
            await publish(f"ws://127.0.0.1:{port}", "large", [b"1" * 6_000_000], keepalive=600)
            await until(lambda: heard)
    assert len(heard[0].payload) == 6_000_000


async def test_an_untrusted_broker_is_refused(keys, tmp_path):
    settings = f"certfile {keys}/broker.pem\nkeyfile {keys}/broker.key\nallow_anonymous true"
    with Mosquitto(tmp_path, settings) as broker:
        config = configure(tmp_path, url=broker.url.replace("mqtt", "mqtts"))
        with pytest.raises(ConnectionError, match="CERTIFICATE_VERIFY_FAILED"):
            await Runner(config).run()


async def test_the_password_comes_from_the_environment_and_is_never_shown(
    tmp_path, monkeypatch, caplog
):
    caplog.set_level("DEBUG")
    passwords = tmp_path / "passwords"
    subprocess.run(
        [program("mosquitto_passwd"), "-c", "-b", passwords, "me", "right-1"], check=True
    )
    with Mosquitto(tmp_path, f"password_file {passwords}") as broker:
        config = configure(tmp_path, url=broker.url, username="me", password_env="TEST_SECRET")
        with pytest.raises(ValueError, match="TEST_SECRET, which is not set"):
            Runner(config)
        monkeypatch.setenv("TEST_SECRET", "wrong-2")
        for party in (Runner(config), Client(config.broker, "test", ["a", "b"], timeout=60)):
            with pytest.raises(ConnectionError, match="Not authorized") as error:
                async with party:
                    pass
        monkeypatch.setenv("TEST_SECRET", "right-1")
        async with Runner(config) as runner:
            assert runner.connected
    shown = f"{caplog.text} {error.value} {config}"
    assert "right-1" not in shown and "wrong-2" not in shown


def test_a_missing_certificate_is_named(tmp_path):
    with pytest.raises(ValueError, match=r"ca_file .*gone\.pem"):
        Client(BrokerConfig(url="mqtts://127.0.0.1:1", ca_file=tmp_path / "gone.pem"), "test")
