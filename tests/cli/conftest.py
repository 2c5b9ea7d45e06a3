from tests.fixtures import invoke, launch, scratch, service
from tests.runner.conftest import broker, mosquitto

__all__ = ["broker", "invoke", "launch", "mosquitto", "scratch", "service"]
