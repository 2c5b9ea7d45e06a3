"""Real brokers on free loopback ports, and a proxy that can cut their connections.

`STREAMCATONI_BROKERS=rabbitmq pytest tests/runner` runs the service's tests on RabbitMQ instead.
"""

import getpass
import os
import shutil
import signal
import socket
import subprocess
import threading
import time
from contextlib import suppress
from pathlib import Path

import pytest

from streamcatoni.runner.embedded import EmbeddedBroker, free_port

ALL_KINDS = ("mosquitto", "embedded", "rabbitmq")
KINDS = tuple(os.environ.get("STREAMCATONI_BROKERS", "mosquitto,embedded").split(","))
SERVICES = Path(__file__).parents[1] / "services"
LOSSLESS = "persistence true\nmax_queued_messages 0\nallow_anonymous true\n"


def program(name):
    """The path of an installed program. Without it the test is skipped."""
    path = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], "/usr/sbin"]))
    return path or pytest.skip(f"{name} is not installed")


def wait_until_listening(process, port, log):
    while process.poll() is None:
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.02)
    raise RuntimeError(f"{process.args[0]} did not start: {log.read_text()}")


class Mosquitto:
    """A mosquitto that keeps its files in `folder`. `settings` follow the listener's line."""

    def __init__(self, folder, settings=LOSSLESS):
        folder.mkdir(exist_ok=True)
        self.port = free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self._command = [program("mosquitto"), "-c", str(folder / "mosquitto.conf")]
        self.log = folder / "mosquitto.log"
        self._process = None
        (folder / "mosquitto.conf").write_text(
            f"user {getpass.getuser()}\npersistence_location {folder}/\nset_tcp_nodelay true\n"
            f"listener {self.port} 127.0.0.1\n{settings}"
        )

    def start(self):
        with self.log.open("ab") as log:
            self._process = subprocess.Popen(self._command, stdout=log, stderr=log)
        wait_until_listening(self._process, self.port, self.log)

    def reconfigure(self):
        """Make it read its access list again."""
        self._process.send_signal(signal.SIGHUP)

    def forget(self):
        """Restart it without its sessions."""
        self.kill()
        self.log.with_name("mosquitto.db").unlink(missing_ok=True)
        self.start()

    def stop(self):
        self._process.terminate()
        self._process.wait()

    def kill(self):
        self._process.kill()
        self._process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        self.kill()


class Embedded(EmbeddedBroker):
    """The embedded broker, which loses everything however it ends."""

    kill = EmbeddedBroker.stop

    def forget(self):
        self.stop()
        self.start()


class Rabbit:
    """A RabbitMQ with the settings of services/rabbitmq.conf, that keeps its files in `folder`."""

    def __init__(self, folder, settings=None):
        self.port = free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self.log, self._data = folder / "rabbitmq.log", folder / "rabbitmq"
        (folder / "plugins").write_text("[rabbitmq_mqtt].")
        (folder / "rabbitmq.conf").write_text(
            f"listeners.tcp = none\nmqtt.listeners.tcp.1 = 127.0.0.1:{self.port}\n"
            + ((SERVICES / "rabbitmq.conf").read_text() if settings is None else settings)
        )
        self._environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            "LANG": "C.UTF-8",
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "ERL_EPMD_PORT": str(free_port()),
            "ERL_FLAGS": "-kernel inet_dist_use_interface {127,0,0,1} +sbwt none +sbwtdio none",
            "RABBITMQ_DIST_PORT": str(free_port()),
            "RABBITMQ_NODENAME": "test@localhost",
            "RABBITMQ_CONFIG_FILE": str(folder / "rabbitmq.conf"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(folder / "plugins"),
            "RABBITMQ_MNESIA_BASE": str(self._data),
            "RABBITMQ_LOG_BASE": str(folder),
        }

    def _launch(self, name):
        with self.log.open("ab") as log:
            return subprocess.Popen(
                [name], env=self._environment, stdout=log, stderr=log, start_new_session=True
            )

    def start(self):
        self._process = self._launch("rabbitmq-server")
        wait_until_listening(self._process, self.port, self.log)

    def stop(self):
        self._process.terminate()
        self._process.wait()

    def kill(self):
        # The program is a script, and the broker its child.
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()

    def forget(self):
        self.stop()
        shutil.rmtree(self._data)
        self.start()

    def __enter__(self):
        # Started here, Erlang's name server does not become a daemon that outlives the tests.
        self._names = self._launch("epmd")
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception):
        self._names.kill()
        self._names.wait()
        self.kill()


def start_broker(kind, folder, settings=""):
    """A broker of one of `ALL_KINDS`, to be used in a `with` block. `settings` are mosquitto's."""
    if kind == "mosquitto":
        return Mosquitto(folder, LOSSLESS + settings)
    return {"embedded": lambda _: Embedded(), "rabbitmq": Rabbit}[kind](folder)


class Proxy:
    """Forwards a free loopback port to `port`, until `cut` drops what is in transit."""

    def __init__(self, port):
        self._target = ("127.0.0.1", port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets = []
        self.url = f"mqtt://127.0.0.1:{self._listener.getsockname()[1]}"

    def cut(self):
        sockets, self._sockets = self._sockets, []
        for end in sockets:
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                threading.Thread(target=self._join, args=(near,), daemon=True).start()

    def _join(self, near):
        with suppress(OSError), near, socket.create_connection(self._target) as far:
            self._sockets += [near, far]
            back = threading.Thread(target=self._pump, args=(far, near), daemon=True)
            back.start()
            self._pump(near, far)
            back.join()

    @staticmethod
    def _pump(source, sink):
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(65536):
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *exception):
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.cut()
