"""A runner's snapshots in Prometheus' text format."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import get_args

from streamcatoni.experiment.results import ArmSummary, MetricSummary, Safety, Status
from streamcatoni.experiment.settings import Arm
from streamcatoni.extras import needs
from streamcatoni.reports.counts import MEANINGS
from streamcatoni.reports.page import standing
from streamcatoni.runner.wire.snapshot import Snapshot

with needs("web"):
    from prometheus_client import CollectorRegistry, ProcessCollector
    from prometheus_client.core import CounterMetricFamily as Counter
    from prometheus_client.core import GaugeMetricFamily as Gauge
    from prometheus_client.core import Metric
    from prometheus_client.exposition import choose_encoder
    from prometheus_client.registry import Collector

Kind = type[Counter] | type[Gauge]

_MODES = ("running", "paused", "stopped")
# The other counts only rise.
_LEVELS = ("missing", "unmatched", "open_windows")
_EXPERIMENT: dict[str, tuple[str, Callable[[Snapshot], float]]] = {
    "done": ("Whether the verdict is final.", lambda s: s.done),
    "certified": ("Whether no finding voids the guarantee.", lambda s: s.verdict.certified),
    "proved": ("Whether an arm is named, and certified.", lambda s: s.verdict.proved),
    "needs_attention": (
        "Whether the page lists it under that heading.",
        lambda s: standing(s.verdict, s).group == "trouble",
    ),
    "traffic": ("The share of units that take part.", lambda s: s.traffic),
    "remaining_samples": (
        "A forecast of the samples that a decision still needs.",
        lambda s: math.nan if s.verdict.remaining is None else s.verdict.remaining,
    ),
    "warnings": ("The number of the verdict's warnings.", lambda s: len(s.verdict.warnings)),
    "updated_timestamp_seconds": ("When the experiment last changed.", lambda s: s.updated),
}
_ARM: dict[str, tuple[Kind, str, Callable[[ArmSummary], float]]] = {
    "samples": (Counter, "The arm's samples.", lambda arm: arm.n),
    "estimate": (Gauge, "The robust mean.", lambda arm: _if_sampled(arm, arm.estimate)),
    "lower": (Gauge, "The lower end of the mean's interval.", lambda arm: arm.lower),
    "upper": (Gauge, "The upper end of the mean's interval.", lambda arm: arm.upper),
    "raw_mean": (Gauge, "The plain mean.", lambda arm: _if_sampled(arm, arm.raw_mean)),
    "active": (Gauge, "Whether the arm is not eliminated.", lambda arm: arm.active),
    "beyond_cap": (Gauge, "The share of the samples beyond the cap.", lambda arm: arm.beyond_cap),
    "contamination_lower": (
        Gauge,
        "The share of the samples that is certainly corrupt.",
        lambda arm: arm.contamination_lower,
    ),
    "contamination_upper": (
        Gauge,
        "The largest corrupt share that the assumptions allow.",
        lambda arm: arm.contamination_upper,
    ),
}


@dataclass(frozen=True, eq=False)
class RunnerMetrics(Collector):
    """The metrics of a runner at one moment."""

    snapshots: Sequence[Snapshot]
    connected: bool
    healthy: bool

    def encode(self, accept: str) -> tuple[bytes, str]:
        """The body and content type for a scraper's Accept header, with the process' metrics."""
        registry = CollectorRegistry()
        registry.register(self)
        ProcessCollector(registry=registry)
        encoder, content_type = choose_encoder(accept)
        return encoder(registry), content_type

    def collect(self) -> Iterator[Metric]:
        yield Gauge("streamcatoni_connected", "Whether the broker is connected.", self.connected)
        yield Gauge("streamcatoni_healthy", "Whether the health check passes.", self.healthy)
        yield from self._of_experiments()
        yield from self._of_arms()
        yield from self._of_metrics()

    def _of_experiments(self) -> Iterator[Metric]:
        for name, text in MEANINGS.items():
            family = _family(Gauge if name in _LEVELS else Counter, name, text)
            for s in self.snapshots:
                family.add_metric([s.name], getattr(s.counts, name))
            yield family
        for name, (text, read) in _EXPERIMENT.items():
            family = _family(Gauge, name, text)
            for s in self.snapshots:
                family.add_metric([s.name], read(s))
            yield family
        reasons = _family(Counter, "rejected_by_reason", "Invalid items, by fault.", "reason")
        status = _family(Gauge, "status", "1 for the verdict's status.", "status")
        mode = _family(Gauge, "mode", "1 for running, paused or stopped, as configured.", "mode")
        findings = _family(Gauge, "finding", "1 for each kind of finding that stands.", "code")
        for s in self.snapshots:
            for word in _MODES:
                mode.add_metric([s.name, word], s.mode == word)
            for code in sorted({finding.code for finding in s.verdict.findings}):
                findings.add_metric([s.name, code], 1)
            for reason, count in s.counts.reasons.items():
                reasons.add_metric([s.name, reason], count)
            for word in get_args(Status):
                status.add_metric([s.name, word], s.verdict.status == word)
        yield from (reasons, status, mode, findings)

    def _of_arms(self) -> Iterator[Metric]:
        arms = [(s, str(name), arm) for s in self.snapshots for name, arm in s.verdict.arms.items()]
        for metric, (kind, text, read) in _ARM.items():
            family = _family(kind, f"arm_{metric}", text, "arm")
            for s, name, arm in arms:
                family.add_metric([s.name, name], read(arm))
            yield family
        best = _family(Gauge, "arm_best", "Whether the verdict names this arm.", "arm")
        served = _family(Gauge, "arm_served", "Whether units are sent to this arm.", "arm")
        empty = _family(Counter, "arm_empty_windows", MEANINGS["empty_windows"], "arm")
        for s, name, _ in arms:
            best.add_metric([s.name, name], name == s.verdict.best)
            served.add_metric([s.name, name], name in s.assign)
            empty.add_metric([s.name, name], s.counts.empty_by_arm.get(name, 0))
        yield from (best, served, empty)

    def _of_metrics(self) -> Iterator[Metric]:
        labels = ("metric", "arm")
        level = _family(Gauge, "metric_estimate", "A metric's robust mean.", *labels)
        gap = _family(Gauge, "difference", "A metric less the control's.", *labels, "end")
        guard = _family(Gauge, "guardrail", "1 for what is proved of it.", *labels, "status")
        for s in self.snapshots:
            metrics: dict[str, Mapping[Arm, ArmSummary | MetricSummary]]
            metrics = {"reward": s.verdict.arms, **s.verdict.metrics}
            for metric, arms in metrics.items():
                for name, arm in arms.items():
                    key = [s.name, metric, str(name)]
                    level.add_metric(key, _if_sampled(arm, arm.estimate))
                    for end in ("lower", "estimate", "upper") if arm.difference else ():
                        gap.add_metric([*key, end], _if_sampled(arm, getattr(arm.difference, end)))
                    if isinstance(arm, MetricSummary) and arm.status:
                        for word in get_args(Safety):
                            guard.add_metric([*key, word], arm.status == word)
        yield from (level, gap, guard)


def _family(kind: Kind, name: str, text: str, *labels: str) -> Counter | Gauge:
    return kind(f"streamcatoni_{name}", text, labels=["experiment", *labels])


def _if_sampled(arm: ArmSummary | MetricSummary, mean: float) -> float:
    """NaN leaves a gap in a graph, where 0 would look like a measurement."""
    return mean if arm.n else math.nan
