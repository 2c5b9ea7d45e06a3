"""The service: rewards in over MQTT, committed once, verdicts out."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from streamcatoni.runner.client.client import Client as Client
    from streamcatoni.runner.config import BrokerConfig as BrokerConfig
    from streamcatoni.runner.config import Config as Config
    from streamcatoni.runner.config import ExperimentConfig as ExperimentConfig
    from streamcatoni.runner.config import WebConfig as WebConfig
    from streamcatoni.runner.config import load_config as load_config
    from streamcatoni.runner.embedded import EmbeddedBroker as EmbeddedBroker
    from streamcatoni.runner.loop import run_loop as run_loop
    from streamcatoni.runner.runner import Runner as Runner
    from streamcatoni.runner.wire.snapshot import Snapshot as Snapshot
    from streamcatoni.runner.wire.sources import SourceConfig as SourceConfig
else:
    from streamcatoni.lazy import exports

    __getattr__, __dir__, __all__ = exports(__name__)
