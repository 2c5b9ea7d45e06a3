"""A further quantity that an experiment measures beside its reward."""

from dataclasses import dataclass, replace
from typing import Any

from streamcatoni.checks import number, one_of
from streamcatoni.estimators.assumptions import Assumptions, Pair


@dataclass(frozen=True, kw_only=True)
class Metric:
    """A metric that is reported, or with a `tolerance` a guardrail that a winner must clear.

    Parameters
    ----------
    bounds
        The range that its values are clipped to. By default the cap is automatic.
    contamination
        The share of its values that may be forged. By default the experiment's.
    minimize
        Whether lower is better.
    covariate
        The name of a value, fixed before the assignment, that predicts the metric.
    regressor
        A River regressor that learns that prediction, in place of a line.
    per
        The name of the denominator, if the metric is a ratio.
    above
        Measure the share of values above this one.
    tolerance
        The most by which an arm may be worse than the control, in the metric's units.

    Examples
    --------
    >>> slow_pages = Metric(above=250, minimize=True, tolerance=0.02)
    >>> slow_pages.range
    (0.0, 1.0)
    """

    bounds: Pair | None = None
    contamination: float | None = None
    minimize: bool = False
    covariate: str | None = None
    regressor: Any = None
    per: str | None = None
    above: float | None = None
    tolerance: float | None = None

    def __post_init__(self) -> None:
        assumed = Assumptions(bounds=self.bounds, contamination=self.contamination or 0.0)
        checked: dict[str, Any] = {
            "bounds": assumed.bounds,
            "minimize": bool(one_of("minimize", self.minimize, (False, True))),
        }
        if self.contamination is not None:
            checked["contamination"] = assumed.contamination
        if self.tolerance is not None:
            checked["tolerance"] = number("tolerance", self.tolerance, above=0)
        if self.above is not None:
            checked["above"] = number("above", self.above)
            if self.bounds or self.per:
                raise ValueError("above counts a share, so it takes neither bounds nor per")
        for name in ("covariate", "per"):
            if not isinstance(column := getattr(self, name), str | None):
                raise TypeError(f"{name} must be the name of a column, got {column!r}")
        if self.regressor is not None:
            if not all(hasattr(self.regressor, m) for m in ("clone", "learn_one", "predict_one")):
                raise TypeError(f"regressor must be a River regressor, got {self.regressor!r}")
            if self.covariate is None:
                raise ValueError("a regressor predicts from the covariate, so name one")
        for name, value in checked.items():
            object.__setattr__(self, name, value)

    @property
    def range(self) -> Pair | None:
        """The range of what is compared, unless the data set it."""
        return self.bounds if self.above is None else (0.0, 1.0)

    def within(self, contamination: float) -> "Metric":
        """The metric in an experiment with this contamination. One that cannot pass is refused."""
        rate = contamination if self.contamination is None else self.contamination
        if self.tolerance and self.range and not self.per:
            fakeable = rate * (self.range[1] - self.range[0]) / (1 - rate)
            if self.tolerance <= fakeable:
                raise ValueError(
                    f"tolerance={self.tolerance:g} can never be cleared, since contamination="
                    f"{rate:g} could fake a difference of {fakeable:.3g}; raise the tolerance, or "
                    "give the metric a lower contamination"
                )
        return replace(self, contamination=rate)
