"""The immutable answer of an experiment."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import fields
from typing import Any, TypeVar

from streamcatoni.experiment.findings import Finding
from streamcatoni.experiment.results import ArmSummary, Difference, MetricSummary, Results, Status
from streamcatoni.experiment.table import as_html, as_text

__all__ = ["ArmSummary", "Difference", "MetricSummary", "Status", "Verdict"]

T = TypeVar("T", bound=Results | ArmSummary | MetricSummary | Difference | Finding)


class Verdict(Results):
    """What the rewards so far show. It prints as a table. `Results` describes its fields."""

    def to_dict(self) -> dict[str, Any]:
        """The verdict as JSON's types, with None for an unbounded end."""
        document: dict[str, Any] = _plain(self)
        return document

    @classmethod
    def from_dict(cls, document: Mapping[str, Any]) -> Verdict:
        """The inverse of `to_dict`. Other keys are ignored."""
        uncoded = [{"code": "uncoded", "text": text} for text in document.get("warnings", ())]
        metrics, segments = document.get("metrics", {}), document.get("segments", {})
        parts = {
            "findings": tuple(_record(Finding, f) for f in document.get("findings", uncoded)),
            "arms": _by_arm(ArmSummary, document["arms"]),
            "metrics": {name: _by_arm(MetricSummary, arms) for name, arms in metrics.items()},
            "segments": {value: cls.from_dict(part) for value, part in segments.items()},
        }
        return _record(cls, {**document, **parts})

    def __reduce__(self) -> tuple[Callable[..., Verdict], tuple[dict[str, Any]]]:
        return self.from_dict, (self.to_dict(),)

    def __repr__(self) -> str:
        return as_text(self)

    def _repr_html_(self) -> str:
        return as_html(self)


_DERIVED = {Verdict: ("warnings", "proved"), Finding: ("voids", "holds")}


def _plain(value: Any) -> Any:
    if isinstance(value, float | int | str | None):
        return None if value in (math.inf, -math.inf) else value
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    names = [*(field.name for field in fields(value)), *_DERIVED.get(type(value), ())]
    return {name: _plain(getattr(value, name)) for name in names}


def _by_arm(kind: type[T], entries: Mapping[Any, Mapping[str, Any]]) -> dict[Any, T]:
    return {arm: _record(kind, entry) for arm, entry in entries.items()}


def _record(kind: type[T], document: Mapping[str, Any]) -> T:
    known = {f.name: document[f.name] for f in fields(kind) if f.name in document}
    for name, value in known.items():
        if value is None and name.endswith(("lower", "upper")):
            known[name] = -math.inf if name.endswith("lower") else math.inf
        elif value and name in ("difference", "capped"):
            known[name] = tuple(value) if name == "capped" else _record(Difference, value)
    return kind(**known)
