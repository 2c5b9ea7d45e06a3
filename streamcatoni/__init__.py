"""Means and best arms when rewards are heavy-tailed and some are forged.

Each name is imported when it is first used, so a program pays only for what it touches.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from streamcatoni.components.aecat import AECat
    from streamcatoni.components.anomaly import CatoniDetector
    from streamcatoni.components.loss import CatoniLoss
    from streamcatoni.components.metrics import CatoniMAE, CatoniMetric, CatoniMSE
    from streamcatoni.components.preprocessing import (
        CatoniClipper,
        CatoniScaler,
        TargetCatoniScaler,
    )
    from streamcatoni.components.racing import RacingRegressor
    from streamcatoni.components.rolling import RollingCatoniMean
    from streamcatoni.estimators.audit import AuditedRate
    from streamcatoni.estimators.batch import catoni_mean
    from streamcatoni.estimators.mean import CatoniMean
    from streamcatoni.estimators.suggest import suggest_assumption
    from streamcatoni.experiment.drivers import identify_best_arm, run
    from streamcatoni.experiment.experiment import Experiment
    from streamcatoni.experiment.planning import plan
    from streamcatoni.experiment.verdict import Verdict
    from streamcatoni.files.analysis import analyze, estimate
    from streamcatoni.files.dialect import Dialect
    from streamcatoni.runner.client.client import Client
    from streamcatoni.runner.config import BrokerConfig

_HOMES = {
    "AECat": "components.aecat",
    "CatoniDetector": "components.anomaly",
    "CatoniLoss": "components.loss",
    "CatoniMAE": "components.metrics",
    "CatoniMSE": "components.metrics",
    "CatoniMetric": "components.metrics",
    "CatoniClipper": "components.preprocessing",
    "CatoniScaler": "components.preprocessing",
    "TargetCatoniScaler": "components.preprocessing",
    "RacingRegressor": "components.racing",
    "RollingCatoniMean": "components.rolling",
    "AuditedRate": "estimators.audit",
    "catoni_mean": "estimators.batch",
    "CatoniMean": "estimators.mean",
    "suggest_assumption": "estimators.suggest",
    "identify_best_arm": "experiment.drivers",
    "run": "experiment.drivers",
    "Experiment": "experiment.experiment",
    "plan": "experiment.planning",
    "Verdict": "experiment.verdict",
    "analyze": "files.analysis",
    "estimate": "files.analysis",
    "Dialect": "files.dialect",
    "Client": "runner.client.client",
    "BrokerConfig": "runner.config",
}

__all__ = [
    "AECat",
    "AuditedRate",
    "BrokerConfig",
    "CatoniClipper",
    "CatoniDetector",
    "CatoniLoss",
    "CatoniMAE",
    "CatoniMSE",
    "CatoniMean",
    "CatoniMetric",
    "CatoniScaler",
    "Client",
    "Dialect",
    "Experiment",
    "RacingRegressor",
    "RollingCatoniMean",
    "TargetCatoniScaler",
    "Verdict",
    "analyze",
    "catoni_mean",
    "estimate",
    "identify_best_arm",
    "plan",
    "run",
    "suggest_assumption",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
