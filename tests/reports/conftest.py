from tests.fixtures import invoke, launch, scratch, service

__all__ = ["invoke", "launch", "scratch", "service"]
