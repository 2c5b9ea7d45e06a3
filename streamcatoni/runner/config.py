"""The service's configuration, built in code or loaded from TOML."""

import os
import ssl
import tomllib
from collections import Counter
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any, Literal, cast
from urllib.parse import SplitResult, urlsplit

import msgspec
from msgspec.structs import force_setattr

from streamcatoni.checks import integer, listing, number, one_of
from streamcatoni.experiment.metric import Metric
from streamcatoni.experiment.settings import REWARD, Options, Settings
from streamcatoni.runner.wire import fields as wire
from streamcatoni.runner.wire.sources import SourceConfig, Sources
from streamcatoni.runner.wire.topics import check_level

_PORTS = {"mqtt": 1883, "mqtts": 8883, "ws": 80, "wss": 443}
_MAX_FILE = 16 * 2**20
_AGGREGATES = ("sum", "count", "any", "mean", "min", "max", "last", "change")


class _Table(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A table of the TOML file."""


class BrokerConfig(_Table, frozen=True, kw_only=True):
    """Where the broker is and how to log in.

    Parameters
    ----------
    url
        `mqtt://`, `mqtts://`, `ws://` or `wss://`, a host and optionally a port.
    embedded
        Whether the runner starts a broker of its own at `url`.
    prefix
        The first levels of every topic.
    username
        The login name.
    password_env
        The name of the environment variable that holds the password.
    ca_file
        The authority that signed the broker's certificate; by default the system's.
    cert_file
        A client certificate.
    key_file
        Its key, unless `cert_file` holds that too.
    keepalive
        Seconds of silence after which the connection is tested.
    protocol
        The version of MQTT, `"5"` or `"3.1.1"`.
    max_packet
        The most bytes that the broker takes in a packet. One that speaks MQTT 5 says so itself.
    retain
        Whether the broker keeps retained messages. One that speaks MQTT 5 says so itself.

    """

    url: str = "mqtt://127.0.0.1:1883"
    embedded: bool = False
    prefix: str = "streamcatoni"
    username: str | None = None
    password_env: str | None = None
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None
    keepalive: int = 30
    protocol: str = "5"
    max_packet: int | None = None
    retain: bool = True

    def __post_init__(self) -> None:
        if "@" in self.url:
            raise ValueError("url must not hold a login; use username and password_env")
        if self.address.scheme not in _PORTS or not self.address.hostname or not self.port:
            raise ValueError(
                f"url must be mqtt://, mqtts://, ws:// or wss:// and a host, got {self.url!r}"
            )
        for level in self.prefix.split("/"):
            check_level("each level of prefix", level)
        number("keepalive", integer("keepalive", self.keepalive), at_least=1, at_most=65535)
        one_of("protocol", self.protocol, ("5", "3.1.1"))
        if self.max_packet is not None:
            integer("max_packet", self.max_packet, at_least=4096)
        if self.embedded and self.protocol != "5":
            raise ValueError('the embedded broker speaks only protocol = "5"')
        if not self.secure and (self.ca_file or self.cert_file):
            raise ValueError(f"ca_file and cert_file need mqtts:// or wss://, got {self.url!r}")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs a cert_file")
        if self.password_env and self.username is None:
            raise ValueError("password_env needs a username")
        if self.embedded and (self.address.scheme != "mqtt" or self.username):
            raise ValueError("the embedded broker speaks plain mqtt:// and has no login")
        if self.embedded and not self.prefix[0].isascii():
            raise ValueError("the embedded broker needs a prefix that begins with ASCII")

    @property
    def address(self) -> SplitResult:
        return urlsplit(self.url)

    @property
    def host(self) -> str:
        return str(self.address.hostname)

    @property
    def port(self) -> int:
        port = self.address.port
        return _PORTS[self.address.scheme] if port is None else port

    @property
    def secure(self) -> bool:
        return self.address.scheme in ("mqtts", "wss")

    def password(self) -> str | None:
        """Read the password from the environment."""
        if self.password_env is None:
            return None
        if self.password_env not in os.environ:
            raise ValueError(f"password_env names {self.password_env}, which is not set")
        return os.environ[self.password_env]

    def tls_context(self) -> ssl.SSLContext | None:
        """Load the certificates. The broker's certificate and host name are always verified."""
        if not self.secure:
            return None
        files = f"ca_file {self.ca_file}"
        try:
            context = ssl.create_default_context(cafile=self.ca_file)
            if self.cert_file:
                files = f"cert_file {self.cert_file} with its key"
                # Without a password OpenSSL would prompt for an encrypted key, and hang a service.
                context.load_cert_chain(self.cert_file, self.key_file, password="")
        except OSError as error:
            raise ValueError(f"cannot load {files}: {error}") from None
        return context


class WebConfig(_Table, frozen=True, kw_only=True):
    """Where the live page listens."""

    host: str = "127.0.0.1"
    port: int = 8765

    def __post_init__(self) -> None:
        number("port", integer("port", self.port), at_most=65535)


class MetricConfig(_Table, frozen=True, kw_only=True):
    """A further metric: the keywords of `Metric`, and how a unit's values become one."""

    bounds: tuple[float, float] | None = None
    contamination: float | None = None
    minimize: bool = Metric.minimize
    covariate: str | None = None
    per: str | None = None
    above: float | None = None
    tolerance: float | None = None
    aggregate: str | None = None
    empty: float | None = None

    @classmethod
    def of(cls, name: str, given: Any) -> "MetricConfig":
        """Take a `MetricConfig`, a `Metric` or a dict of keywords."""
        if isinstance(given, cls):
            return given
        keywords = asdict(given) if isinstance(given, Metric) else given
        try:
            return cls(**{key: value for key, value in dict(keywords).items() if value is not None})
        except (TypeError, ValueError) as error:
            raise TypeError(f"metric {name!r}: {error}") from None


class ExperimentConfig(_Table, frozen=True, kw_only=True):
    """One experiment: the keywords of `Experiment`, and how its samples arrive.

    Parameters
    ----------
    name
        Its level in the topics, and its key in the state file.
    arms
        Their names. Whole numbers are turned into text.
    window
        Seconds after a unit's exposure in which its rewards make one sample. Without it, each
        reward is a sample.
    grace
        Seconds that a window waits for messages in transit, and by which clocks may differ.
    aggregate
        How a unit's rewards become one: `"sum"`, `"count"` or `"any"`, which are 0 without rewards;
        or `"mean"`, `"min"`, `"max"`, `"last"` or `"change"`, which then give no sample.
    empty
        The sample for a unit without rewards, in place of that.
    status
        `"running"`, `"paused"` (everyone gets the control) or `"stopped"`.
    serve
        The arm for everyone once stopped; by default the experiment's choice.
    traffic
        The share of units that take part. The rest get the control, and are not counted.
    min_duration
        Seconds of running, from the first item, before any decision.
    independent
        Without a window, whether rewards are independent although their `unit` repeats.
    at_least_once
        Whether the experiment's own topics accept items without an id.
    sources
        Other topics to read. A message goes to the first of each kind that matches.

    """

    name: str
    arms: tuple[str | int, ...]
    contamination: float | None = None  # `Settings` refuses None, with advice.
    std: float | Literal["auto"] | dict[str, float | Literal["auto"]] | None = None
    moment: tuple[float, float] | None = None
    bounds: tuple[float, float] | None = None
    adversary: str = Settings.adversary
    delta: float = Settings.delta
    minimize: bool = Settings.minimize
    margin: float = Settings.margin
    control: str | int | None = None
    max_samples: int | float | None = None
    rule: str = cast(str, Settings.rule)
    weights: dict[str, float] | Literal["any"] | None = None
    min_samples: int | float | None = None
    covariate: str | None = None
    per: str | None = None
    tolerance: float | None = None
    metrics: dict[str, MetricConfig] = {}
    window: float | None = None
    grace: float = 60.0
    aggregate: str = "sum"
    empty: float | None = None
    status: str = "running"
    serve: str | int | None = None
    traffic: float = 1.0
    min_duration: float | None = None
    independent: bool = False
    at_least_once: bool = False
    sources: tuple[SourceConfig, ...] = msgspec.field(default=(), name="source")

    def __post_init__(self) -> None:
        check_level("an experiment's name", self.name)
        if isinstance(self.arms, str):
            raise TypeError(f"arms must be a list of names, got {self.arms!r}")
        force_setattr(self, "arms", tuple(wire.name("arm", arm) for arm in self.arms))
        force_setattr(self, "control", wire.name("control", self.control))
        force_setattr(self, "serve", wire.name("serve", self.serve))
        metrics = {name: MetricConfig.of(name, m) for name, m in (self.metrics or {}).items()}
        force_setattr(self, "metrics", metrics)
        if isinstance(self.weights, dict):
            force_setattr(self, "weights", {str(arm): w for arm, w in self.weights.items()})
        one_of("status", self.status, ("running", "paused", "stopped"))
        number("traffic", self.traffic, at_least=0, at_most=1)
        for aggregate, empty in self.aggregates.values():
            one_of("aggregate", aggregate, _AGGREGATES)
            number("empty", empty or 0)
        needs = self._needs()
        try:
            self.settings  # noqa: B018  # Building them checks them.
        except (TypeError, ValueError) as error:
            raise type(error)("; ".join([str(error), *needs])) from None
        if needs:
            raise ValueError("; ".join(needs))
        if self.serve is not None:
            one_of("serve", self.serve, self.arms)
        number("min_duration", self.min_duration or 0, at_least=0)
        if self.window is not None:
            number("window", self.window, above=0)
        number("grace", self.grace, at_least=0)
        self.build_sources()

    def _needs(self) -> list[str]:
        """Name what the keys that are set call for, and is not there."""
        needs = []
        if self.control is None and (self.status == "paused" or self.traffic < 1):
            needs.append(
                "a pause, or traffic below 1, serves the control: set control to one of "
                f"{listing(self.arms)}"
            )
        if self.window is None and set(self.aggregates.values()) != {("sum", None)}:
            needs.append("aggregate or empty needs a window, in seconds, such as window = 3600")
        unsaid = [n for n, m in self.metrics.items() if m.above is not None and not m.aggregate]
        if self.window is not None and unsaid:
            needs.append(
                f"above is compared with one value for each unit, so give {listing(unsaid)} an "
                'aggregate, such as "mean", "max" or "sum"'
            )
        if self.window is not None and self.independent:
            needs.append("with a window each unit is one sample, so leave independent out")
        return needs

    @property
    def options(self) -> Options:
        """The keywords of `Experiment`."""
        metrics = {name: _keywords(metric, Metric) for name, metric in self.metrics.items()}
        return cast(Options, _keywords(self, Settings) | {"metrics": metrics or None})

    @property
    def settings(self) -> Settings:
        return Settings(self.arms, **self.options)

    @property
    def aggregates(self) -> dict[str, tuple[str, float | None]]:
        """`aggregate` and `empty` of the reward and of each metric."""
        tables: dict[str, ExperimentConfig | MetricConfig] = {REWARD: self, **self.metrics}
        return {name: (table.aggregate or "sum", table.empty) for name, table in tables.items()}

    def build_sources(self) -> Sources:
        arms, columns = [str(arm) for arm in self.arms], self.settings.columns
        return Sources(self.sources, arms, windowed=self.window is not None, columns=columns)


def _keywords(table: _Table, of: type[Settings | Metric]) -> dict[str, Any]:
    """Return the keys of a table that are keywords of the core."""
    names = (field.name for field in fields(of) if field.kw_only)
    return {name: getattr(table, name) for name in names if name in table.__struct_fields__}


class Config(_Table, frozen=True, kw_only=True):
    """All that one runner does.

    Examples
    --------
    >>> checkout = ExperimentConfig(name="checkout", arms=("a", "b"), std=20, contamination=0.01)
    >>> Config(state=Path("state.db"), experiments=(checkout,)).broker.port
    1883

    """

    state: Path
    experiments: tuple[ExperimentConfig, ...] = msgspec.field(name="experiment")
    broker: BrokerConfig = BrokerConfig()
    web: WebConfig | None = None

    def __post_init__(self) -> None:
        if not self.experiments:
            raise ValueError("there must be at least one [[experiment]]")
        [(name, count)] = Counter(e.name for e in self.experiments).most_common(1)
        if count > 1:
            raise ValueError(f"{count} experiments are named {name!r}; names must differ")


def load_config(path: str | os.PathLike[str]) -> Config:
    """Read a TOML file. Paths in it are relative to the file, and an unknown key is an error."""
    return _load(Path(path), {})


def load_experiments(path: str | os.PathLike[str]) -> tuple[ExperimentConfig, ...]:
    """Read only the experiments of such a file, which then needs no `state`."""
    return _load(Path(path), {"state": "unused"}).experiments


def _load(path: Path, defaults: dict[str, Any]) -> Config:
    def resolve(kind: type, value: Any) -> Path:
        if not isinstance(value, str) or not value:
            raise ValueError(f"Expected a path, got {value!r}")
        return path.absolute().parent / Path(value).expanduser()

    with path.open("rb") as file:
        data = file.read(_MAX_FILE + 1)
    try:
        if len(data) > _MAX_FILE:
            raise ValueError("a configuration may hold 16 MiB")
        document = defaults | tomllib.loads(data.decode("utf-8-sig"))
        try:
            return msgspec.convert(document, Config, dec_hook=resolve)
        except msgspec.ValidationError as error:
            faults = _faults(document)
            first = [] if "experiment[" in str(error) or "required" in str(error) else [str(error)]
            raise ValueError("\n".join(first + faults) or str(error)) from None
    except UnicodeDecodeError:
        raise ValueError(f"{path}: TOML must be saved as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path}: {str(error).replace('`$.', '`')}") from None


def _faults(document: dict[str, Any]) -> list[str]:
    """List what a file lacks, and what is wrong with each of its experiments."""
    faults = [] if "state" in document else ['the file needs a state, such as state = "state.db"']
    tables = document.get("experiment")
    for position, table in enumerate(tables if isinstance(tables, list) else (), 1):
        keys = table if isinstance(table, dict) else {}
        where = f"experiment {keys.get('name', position)!r}"
        try:
            msgspec.convert(table, ExperimentConfig)
        except msgspec.ValidationError as error:
            absent = [key for key in ("name", "arms", "contamination") if key not in keys]
            lacking = str(error).startswith("Object missing") and " - at " not in str(error)
            faults.append(f"{where} needs {', '.join(absent)}" if lacking else f"{where}: {error}")
    return faults if tables else [*faults, "there must be at least one [[experiment]]"]
