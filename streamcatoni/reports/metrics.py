"""A runner's snapshots in Prometheus' text format."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import get_args

from streamcatoni.experiment.verdict import ArmSummary, Status
from streamcatoni.extras import needs
from streamcatoni.runner.wire.snapshot import Snapshot

with needs("web"):
    from prometheus_client import CollectorRegistry, ProcessCollector
    from prometheus_client.core import CounterMetricFamily as Counter
    from prometheus_client.core import GaugeMetricFamily as Gauge
    from prometheus_client.core import Metric
    from prometheus_client.exposition import choose_encoder
    from prometheus_client.registry import Collector

Kind = type[Counter] | type[Gauge]

_COUNTS: dict[str, tuple[Kind, str]] = {
    "accepted": (Counter, "Rewards and exposures that were valid and new."),
    "duplicates": (Counter, "Items seen before."),
    "rejected": (Counter, "Invalid items."),
    "missing": (Gauge, "Sequence numbers that were passed and have not arrived."),
    "late": (Counter, "Rewards that came after their unit's window."),
    "early": (Counter, "Rewards that date from before their unit's exposure."),
    "unmatched": (Gauge, "Rewards that wait for their unit's exposure."),
    "open_windows": (Gauge, "Units that are exposed and not yet a sample."),
    "empty_windows": (Counter, "Windows that closed without a reward."),
    "conflicts": (Counter, "Exposures that named another arm than the unit's first."),
}
_EXPERIMENT: dict[str, tuple[str, Callable[[Snapshot], float]]] = {
    "done": ("Whether the verdict is final.", lambda s: s.done),
    "certified": ("Whether the guarantee holds.", lambda s: s.verdict.certified),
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

    def _of_experiments(self) -> Iterator[Metric]:
        for name, (kind, text) in _COUNTS.items():
            family = _family(kind, name, text)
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
        for s in self.snapshots:
            for reason, count in s.counts.reasons.items():
                reasons.add_metric([s.name, reason], count)
            for word in get_args(Status):
                status.add_metric([s.name, word], s.verdict.status == word)
        yield from (reasons, status)

    def _of_arms(self) -> Iterator[Metric]:
        arms = [(s, str(name), arm) for s in self.snapshots for name, arm in s.verdict.arms.items()]
        for metric, (kind, text, read) in _ARM.items():
            family = _family(kind, f"arm_{metric}", text, "arm")
            for s, name, arm in arms:
                family.add_metric([s.name, name], read(arm))
            yield family
        best = _family(Gauge, "arm_best", "Whether the verdict names this arm.", "arm")
        for s, name, _ in arms:
            best.add_metric([s.name, name], name == s.verdict.best)
        yield best


def _family(kind: Kind, name: str, text: str, *labels: str) -> Counter | Gauge:
    return kind(f"streamcatoni_{name}", text, labels=["experiment", *labels])


def _if_sampled(arm: ArmSummary, mean: float) -> float:
    """NaN leaves a gap in a graph, where 0 would look like a measurement."""
    return mean if arm.n else float("nan")
