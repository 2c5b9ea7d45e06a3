"""Means and best arms when rewards are heavy-tailed and some are forged.

Each name is imported when it is first used, so a program pays only for what it touches.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from streamcatoni.components.aecat import AECat as AECat
    from streamcatoni.components.anomaly import CatoniDetector as CatoniDetector
    from streamcatoni.components.fading import EWCatoniMean as EWCatoniMean
    from streamcatoni.components.loss import CatoniLoss as CatoniLoss
    from streamcatoni.components.metrics import CatoniMAE as CatoniMAE
    from streamcatoni.components.metrics import CatoniMetric as CatoniMetric
    from streamcatoni.components.metrics import CatoniMSE as CatoniMSE
    from streamcatoni.components.preprocessing import CatoniClipper as CatoniClipper
    from streamcatoni.components.preprocessing import CatoniScaler as CatoniScaler
    from streamcatoni.components.preprocessing import TargetCatoniScaler as TargetCatoniScaler
    from streamcatoni.components.racing import RacingRegressor as RacingRegressor
    from streamcatoni.components.rolling import RollingCatoniMean as RollingCatoniMean
    from streamcatoni.components.ucb import CatoniUCB as CatoniUCB
    from streamcatoni.estimators.audit import AuditedRate as AuditedRate
    from streamcatoni.estimators.batch import catoni_mean as catoni_mean
    from streamcatoni.estimators.mean import CatoniMean as CatoniMean
    from streamcatoni.estimators.suggest import Suggestion as Suggestion
    from streamcatoni.estimators.suggest import suggest_assumption as suggest_assumption
    from streamcatoni.experiment.drivers import identify_best_arm as identify_best_arm
    from streamcatoni.experiment.drivers import run as run
    from streamcatoni.experiment.experiment import Experiment as Experiment
    from streamcatoni.experiment.findings import Finding as Finding
    from streamcatoni.experiment.forecast import Forecast as Forecast
    from streamcatoni.experiment.forecast import Plan as Plan
    from streamcatoni.experiment.metric import Metric as Metric
    from streamcatoni.experiment.planning import plan as plan
    from streamcatoni.experiment.verdict import ArmSummary as ArmSummary
    from streamcatoni.experiment.verdict import Difference as Difference
    from streamcatoni.experiment.verdict import MetricSummary as MetricSummary
    from streamcatoni.experiment.verdict import Verdict as Verdict
    from streamcatoni.files.analysis import analyze as analyze
    from streamcatoni.files.analysis import estimate as estimate
    from streamcatoni.files.dialect import Dialect as Dialect
    from streamcatoni.runner.client.client import Client as Client
    from streamcatoni.runner.config import BrokerConfig as BrokerConfig
else:
    from streamcatoni.lazy import exports

    __getattr__, __dir__, __all__ = exports(__name__)
