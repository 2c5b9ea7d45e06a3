"""A broker that needs no installation, for demonstrations, replays and small set-ups."""

import signal
import socket
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

import iotcore

from streamcatoni.runner.wire.items import MAX_PACKET

# Each topic filter keeps its last 16 segments of 16 MiB in memory; an older backlog is dropped.
_SETTINGS = """
id = 0

[router]
max_connections = 10000
max_outgoing_packet_count = 200
max_segment_size = 16777216
max_segment_count = 16

[v5.1]
name = "v5"
listen = "{address}"
next_connection_delay_ms = 1

[v5.1.connections]
connection_timeout_ms = 60000
max_payload_size = {max_packet}
max_inflight_count = 100
"""


def free_port() -> int:
    """Return a loopback port that nothing listens on."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


class EmbeddedBroker:
    """An MQTT 5 broker in a child process, which ends with its parent.

    It has no login and keeps nothing on disk.

    Parameters
    ----------
    host
        The IPv4 address, or a name for it, to listen on.
    port
        By default a free one.

    """

    def __init__(self, host: str = "127.0.0.1", port: int | None = None) -> None:
        self.host = socket.gethostbyname(host)
        self.port = port or free_port()
        self._broker: iotcore.Broker | None = None

    @property
    def url(self) -> str:
        return f"mqtt://{self.host}:{self.port}"

    def start(self) -> None:
        """Start the broker unless it is running, and wait until it listens."""
        if self._broker is not None and self._broker.is_running:
            return
        self.stop()
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "broker.toml")
            address = f"{self.host}:{self.port}"
            path.write_text(_SETTINGS.format(address=address, max_packet=MAX_PACKET))
            self._broker = iotcore.Broker(config_path=str(path), listen=self.host)
            try:
                with _interrupts_blocked():
                    self._broker.start(timeout=30)
            except (OSError, RuntimeError) as error:
                raise OSError(f"the embedded broker cannot listen on {address}: {error}") from None

    def stop(self) -> None:
        if self._broker is not None:
            self._broker.stop()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()


@contextmanager
def _interrupts_blocked() -> Iterator[None]:
    """Start children deaf to Ctrl-C and SIGHUP, which are meant for the runner alone."""
    if sys.platform == "win32":
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGHUP})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
