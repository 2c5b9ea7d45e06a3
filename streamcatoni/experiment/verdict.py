"""The immutable answer of an experiment."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import fields
from typing import Any

from streamcatoni.experiment.findings import Finding
from streamcatoni.experiment.results import ArmSummary, Difference, Results, Status
from streamcatoni.experiment.table import as_html, as_text

__all__ = ["ArmSummary", "Difference", "Status", "Verdict"]


class Verdict(Results):
    """What the rewards so far show. It prints as a table. `Results` describes its fields."""

    def to_dict(self) -> dict[str, Any]:
        """The verdict as JSON's types, with None for an unbounded end."""
        arms = {arm: _plain(summary) for arm, summary in self.arms.items()}
        findings = [{**vars(f), "voids": f.voids, "holds": f.holds} for f in self.findings]
        return _plain(self) | {"warnings": list(self.warnings), "findings": findings, "arms": arms}

    @classmethod
    def from_dict(cls, document: Mapping[str, Any]) -> Verdict:
        """The inverse of `to_dict`. Other keys are ignored."""
        arms = {}
        for arm, entry in document["arms"].items():
            summary = _unbounded(ArmSummary, entry)
            if summary.get("difference"):
                summary["difference"] = Difference(**_unbounded(Difference, summary["difference"]))
            arms[arm] = ArmSummary(**summary)
        uncoded = [{"code": "uncoded", "text": text} for text in document["warnings"]]
        findings = tuple(Finding(f["code"], f["text"]) for f in document.get("findings", uncoded))
        return cls(**_unbounded(cls, {**document, "arms": arms, "findings": findings}))

    def __reduce__(self) -> tuple[Callable[..., Verdict], tuple[dict[str, Any]]]:
        return self.from_dict, (self.to_dict(),)

    def __repr__(self) -> str:
        return as_text(self)

    def _repr_html_(self) -> str:
        return as_html(self)


def _plain(record: Verdict | ArmSummary | Difference) -> dict[str, Any]:
    document = {}
    for field in fields(record):
        value = getattr(record, field.name)
        if isinstance(value, Difference):
            value = _plain(value)
        document[field.name] = None if isinstance(value, float) and math.isinf(value) else value
    return document


def _unbounded(kind: type, document: Mapping[str, Any]) -> dict[str, Any]:
    known = {f.name: document[f.name] for f in fields(kind) if f.name in document}
    for name, value in known.items():
        if value is None and name.endswith(("lower", "upper")):
            known[name] = -math.inf if name.endswith("lower") else math.inf
    return known
