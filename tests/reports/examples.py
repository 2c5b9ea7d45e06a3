"""Verdicts and snapshots in every state that a display must tell apart, with round figures."""

import math
import time
from dataclasses import replace
from types import SimpleNamespace

from streamcatoni.experiment.findings import Finding
from streamcatoni.experiment.results import ArmSummary, Difference, MetricSummary
from streamcatoni.experiment.verdict import Verdict
from streamcatoni.runner.config import BrokerConfig
from streamcatoni.runner.wire.snapshot import ArmPoint, Counts, Point, Snapshot

CODER, PERSIAN = "👩\u200d💻", "می\u200cخواهم"


def gap(estimate, radius, base):
    ends = estimate - radius, estimate + radius
    return Difference(estimate, *ends, estimate / base, *(end / base for end in ends))


def arm(mean, radius=1.0, **fields):
    return replace(ArmSummary(5000, mean, mean - radius, mean + radius, mean, True), **fields)


def running(**fields):
    arms = {"old": arm(10), "new": arm(11, difference=gap(1, 1.5, 10))}
    verdict = Verdict("running", None, "new", 10_000, True, "'new' leads.", (), arms, control="old")
    return replace(verdict, **{"contamination": 0.01, "delta": 0.05} | fields)


def guardrail(status, change, **fields):
    def share(rate, **more):
        common = {"minimize": True, "tolerance": 0.01, "rate": True}
        return MetricSummary(5000, rate, rate - 0.005, rate + 0.005, **common | fields | more)

    changed = share(0.02 + change, difference=gap(change, 0.006, 0.02), status=status)
    return {"old": share(0.02), "new": changed}


def winner(**fields):
    """The winner of a test with forgeries, a cap and two guardrails."""
    old = arm(10, raw_mean=134.5, contamination_lower=0.0109, beyond_cap=0.02)
    arms = {
        "old": replace(old, active=False, eliminated_at=10_000),
        "new": arm(11.5, difference=gap(1.5, 0.8, 10), beyond_cap=0.011),
    }
    quantiles = {"median": 80.0, "p95": 210.5, "p99": 1400.0}
    metrics = {
        "refund": guardrail("safe", 0.001),
        "latency": guardrail("safe", -0.002, above=250.0, quantiles=quantiles),
    }
    reason = "'new' has the highest mean; stop the test and use it."
    own = {"status": "winner", "best": "new", "reason": reason, "arms": arms, "metrics": metrics}
    return running(**own | {"capped": (0.0, 92.5)} | fields)


def overtaken():
    finding = Finding("overtaken", "'old' now measures better than 'new'.")
    return winner(certified=False, findings=(finding,), reason="Test again.")


def contradicted():
    """A running test in which one arm is flooded."""
    flooded = arm(
        1e9, 1e8, contamination_lower=0.4, contradicted=True, difference=gap(1e9, 1e8, 10)
    )
    arms = {"old": arm(10), "new": flooded}
    return running(status="contradicted", certified=False, arms=arms, reason="It is contradicted.")


def empty():
    nothing = ArmSummary(0, 0.0, -math.inf, math.inf, 0.0, True)
    unknown = Difference(0.0, -math.inf, math.inf, None, -math.inf, math.inf)
    arms = {"old": nothing, "new": replace(nothing, difference=unknown)}
    return running(samples=0, leader="old", arms=arms, reason="No rewards have arrived yet.")


def crowded(count):
    """Many arms, of which the control and a contradicted one are the worst."""
    arms = {
        f"arm {i}": arm(i + 1.0, difference=gap(i, 1.5, 1) if i else None) for i in range(count)
    }
    arms["arm 1"] = replace(arms["arm 1"], contradicted=True)
    return running(arms=arms, control="arm 0", leader=f"arm {count - 1}")


def snapshot(name, verdict, **fields):
    done = verdict.status not in ("running", "contradicted")
    served = tuple(name for name, arm in verdict.arms.items() if arm.active)
    plain = Snapshot(
        name, verdict, Counts(accepted=verdict.samples), served, done, None, time.time()
    )
    return replace(plain, **fields)


def history(last, before=None, seconds=3600, steps=20):
    """Intervals that narrow, at a steady rate, toward those of `before` and then to `last`'s."""
    goal = replace(last, verdict=before or last.verdict).point
    points = []
    for step in range(1, steps if goal.samples else 0):
        share, arms = step / steps, {}
        for name, at in goal.arms.items():
            radius = (at.upper - at.estimate) / math.sqrt(share)
            mean = at.estimate + 0.2 * radius * math.sin(step + len(arms))
            change = at.difference and at.difference[0] + mean - at.estimate
            difference = at.difference and (change, change - radius, change + radius)
            n = round(at.n * share)
            arms[name] = ArmPoint(n, mean, mean - radius, mean + radius, mean, True, difference)
        points.append(
            Point(last.updated - seconds * (1 - share), round(goal.samples * share), arms)
        )
    return (*points, last.point) if points else ()


class Showroom:
    """Stands in for a runner, so that a page can be put in any state at once."""

    def __init__(self):
        self.config = SimpleNamespace(broker=BrokerConfig(url="mqtt://127.0.0.1:1883"))
        self.connected, self.problem, self.snapshots = True, None, {}

    def show(self, *snapshots):
        self.snapshots = {snapshot.name: snapshot for snapshot in snapshots}

    def history(self, name):
        last = self.snapshots[name]
        return history(last, running() if last.verdict.status == "contradicted" else None)


def every_state():
    counts = Counts(
        accepted=10_000,
        rejected=3,
        reasons={"json": 1, "arm": 2},
        examples={"arm": "arm must be one of 'old', 'new', got 'nwe'"},
        empty_windows=2000,
        empty_by_arm={"new": 2000},
    )
    operated = {"max_samples": 50_000, "min_duration": 7200, "started": time.time() - 3600}
    operated |= {"traffic": 0.05, "weights": {"old": 9, "new": 1}, "counts": counts, "window": 60}
    harmed = {"refund": guardrail("harmed", 0.03), "crash": guardrail("undecided", 0.008)}
    return [
        snapshot("won", winner()),
        snapshot("going", running(remaining=25_000, metrics=harmed), **operated),
        snapshot("fresh", empty()),
        snapshot("resting", running(), mode="paused", assign=("old",)),
        snapshot("ended", running(), mode="stopped", assign=("new",)),
        snapshot("too close", running(status="inconclusive", reason="They are too close.")),
        snapshot("passed", overtaken()),
        snapshot("flooded", contradicted()),
    ]
