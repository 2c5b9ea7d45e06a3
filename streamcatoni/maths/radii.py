"""Error bounds for Catoni's estimate at one sample size (Bhatt et al. 2022, sections 3 and 4).

Clean values have E|X - μ|^p ≤ scale^p, and an adversary who has seen all n of them replaces at most
ηn. The estimate with the α given here then misses μ by more than the radius with probability at
most δ. Throughout, ε = p - 1, L = log(2/δ) and w = 2Aη + L/n.
"""

import math
from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass

from streamcatoni.checks import integer, number
from streamcatoni.maths.bisection import last_holding
from streamcatoni.maths.influence import influence


def tuned_parameters(
    n: float, scale: float, eta: float, delta: float, p: float
) -> tuple[float, float] | None:
    """The best α and its radius, or None if no α gives one. The arguments are not checked."""
    psi = influence(p)
    w = 2 * psi.A * eta + math.log(2 / delta) / n
    if w >= psi.W:
        return None
    if p == 2:
        k = 2 * w
        return math.sqrt(k * (1 - k)) / scale, scale * math.sqrt(k / (1 - k))
    k = (w / psi.W) ** (1 - 1 / p)
    if k >= 1:
        return None
    return (1 - k) * (w / ((p - 1) * psi.C)) ** (1 / p) / scale, scale * k / (1 - k)


class Infeasible(ValueError):
    """A bound does not exist for these settings.

    Attributes
    ----------
    max_eta
        The supremum of the contamination that would work at this n; None if none would.
    min_samples
        The least n that would work at this contamination; None if none would.
    """

    def __init__(
        self, message: str, max_eta: float | None = None, min_samples: int | None = None
    ) -> None:
        super().__init__(message)
        self.max_eta = max_eta
        self.min_samples = min_samples

    @classmethod
    def at(cls, n: int, eta: float, max_eta: float | None, min_samples: int | None) -> "Infeasible":
        """The error for n values at contamination η, naming the ways out."""
        ways = []
        if min_samples is not None:
            ways.append(f"at least {min_samples:,} values")
        if max_eta is not None:
            ways.append(f"a contamination below {rounded_down(max_eta)}")
        needs = " or ".join(ways) or "more values and less contamination, or other parameters"
        message = f"no error bound exists for {n:,} values at contamination {eta:g}"
        return cls(f"{message}: it needs {needs}", max_eta, min_samples)


def least_size(works: Callable[[int], bool], fails: int) -> int | None:
    """The least n above `fails` that works, for a condition with no closed form."""
    if not works(2**40):
        return None
    enough = bisect_left(range(2**40), True, lo=fails + 1, key=works)
    # A condition on whole counts can come and go near its threshold.
    return next(filter(works, range(max(fails + 1, enough - 200), enough)), enough)


def largest_eta(works: Callable[[float], bool], fails: float) -> float | None:
    """The largest η below `fails` that works, for a condition with no closed form."""
    return last_holding(works, 0.0, fails, steps=30) or None


def rounded_down(limit: float) -> str:
    """A positive upper limit to four digits, such that whatever is below the text is allowed."""
    unit = 10.0 ** (math.floor(math.log10(limit)) - 3)
    return f"{math.floor(limit / unit) * unit:.4g}"


@dataclass(frozen=True)
class Bound:
    """What a theorem gives for one setting.

    Attributes
    ----------
    alpha
        The α to solve Σ ψ(α (x - θ)) = 0 with.
    radius
        The error that is passed with probability at most δ.
    H, G
        The radius is at most H + G n^(-ε/p): H is the bias, which more values do not remove.
    """

    alpha: float
    radius: float
    H: float
    G: float


@dataclass(frozen=True)
class VarianceBound(Bound):
    """A `Bound` from Theorem 3.1, with two smaller radii that hold for the same α.

    Attributes
    ----------
    corollary_radius
        Corollary 3.2's.
    sharp_radius
        The root x₊ of eq. 27, from which the other two are relaxed.
    """

    corollary_radius: float
    sharp_radius: float


class Theorem(ABC):
    """A choice of α with its error bound. Each needs slope · η + L/n to stay within a limit."""

    @abstractmethod
    def _room(self, p: float) -> tuple[float, float]:
        """The slope and the limit."""

    @abstractmethod
    def unchecked(self, n: float, scale: float, eta: float, delta: float, p: float) -> Bound:
        """`bound` for arguments known to be valid and feasible; n may be infinite."""

    def max_eta(self, p: float = 2.0, *, n: int | None = None, delta: float = 0.05) -> float:
        """The supremum of the η that have a bound: at this n and δ, or at any n.

        Zero or less means that n is too small even for clean data.
        """
        slope, limit = self._room(p)
        if n is not None:
            limit -= _log_term(delta) / integer("n", n, at_least=1)
        return limit / slope

    def min_samples(self, eta: float, delta: float = 0.05, p: float = 2.0) -> float:
        """The paper's n_min, not rounded. Infinite if η is too large for any n."""
        slope, limit = self._room(p)
        left = limit - slope * number("eta", eta, at_least=0, at_most=1)
        return _log_term(delta) / left if left > 0 else math.inf

    def bound(
        self, n: int, scale: float, eta: float = 0.0, delta: float = 0.05, p: float = 2.0
    ) -> Bound:
        """α and the radius for n values whose p-th central moment is at most `scale`^p.

        Raises `Infeasible`, with the largest η and the least n that would work, if there is none.
        """
        n = integer("n", n)
        scale = number("scale", scale, above=0)
        if n <= self.min_samples(eta, delta, p):
            raise self.refusal(n, eta, delta, p)
        return self.unchecked(n, scale, eta, delta, p)

    def refusal(self, n: int, eta: float, delta: float, p: float) -> Infeasible:
        """The error for an n that is not above `min_samples`."""
        least = self.min_samples(eta, delta, p)
        most = self.max_eta(p, n=n, delta=delta) if n else 0.0
        enough = math.floor(least) + 1 if least < 2**60 else None
        return Infeasible.at(n, eta, most if most > 0 else None, enough)


@dataclass(frozen=True)
class Tuned(Theorem):
    """The α that minimises the radius, in closed form. It covers every η below the tolerance Λ.

    Examples
    --------
    >>> round(Tuned().bound(1000, scale=1, eta=0.05).radius, 3)
    0.413
    >>> try:
    ...     Tuned().bound(20, scale=1, eta=0.3)
    ... except Infeasible as error:
    ...     print(error.min_samples, round(error.max_eta, 3))
    44 0.228
    """

    def _room(self, p: float) -> tuple[float, float]:
        psi = influence(p)
        return 2 * psi.A, psi.W

    def unchecked(self, n: float, scale: float, eta: float, delta: float, p: float) -> Bound:
        if n == math.inf and eta == 0:
            raise ValueError("the tuned bound needs a finite n when eta is 0")
        found = tuned_parameters(n, scale, eta, delta, p)
        if found is None:
            raise Infeasible(
                f"eta={eta:g} is at the very limit for n={n:g}: lower it or add values"
            )
        alpha, radius = found
        limit = tuned_parameters(math.inf, scale, eta, delta, p) if eta else None
        bias = limit[1] if limit else 0.0
        return Bound(alpha, radius, bias, (radius - bias) * n ** (1 - 1 / p))


@dataclass(frozen=True)
class Theorem31(Theorem):
    """Theorem 3.1 and Corollary 3.2, for a finite variance.

    Parameters
    ----------
    omega
        Ω > 0. By default the paper's experiments' (1/(Aη) - 4)/4, and 1 at η = 0, where Ω has no
        effect.

    Examples
    --------
    >>> bound = Theorem31(omega=4).bound(1000, scale=1, eta=0.05)
    >>> round(bound.radius, 3), round(bound.corollary_radius, 3)
    (0.537, 0.447)
    """

    omega: float | None = None

    def __post_init__(self) -> None:
        if self.omega is not None:
            object.__setattr__(self, "omega", number("omega", self.omega, above=0))

    def omega_at(self, eta: float) -> float:
        """The Ω in use at this η."""
        if self.omega is not None:
            return self.omega
        return (1 / (influence().A * max(eta, 1e-300)) - 4) / 4 if eta > 0 else 1.0

    def _room(self, p: float) -> tuple[float, float]:
        if p != 2:
            raise ValueError(f"Theorem 3.1 and omega need p = 2, got {p}; use Theorem 4.1")
        if self.omega is None:
            return 0.75 * influence().A, 3 / 16
        return (self.omega + 4) * influence().A / 4, 1 / 4

    def min_samples(self, eta: float, delta: float = 0.05, p: float = 2.0) -> float:
        least = super().min_samples(eta, delta, p)
        # The default ΩAη tends to 1/4 as η falls, but is 0 on clean data.
        return least if eta else 4 * _log_term(delta)

    def bound(
        self, n: int, scale: float, eta: float = 0.0, delta: float = 0.05, p: float = 2.0
    ) -> VarianceBound:
        super().bound(n, scale, eta, delta, p)
        return self.unchecked(n, scale, eta, delta, p)

    def unchecked(
        self, n: float, scale: float, eta: float, delta: float, p: float
    ) -> VarianceBound:
        omega, spoilt, log = self.omega_at(eta), influence().A * eta, math.log(2 / delta)
        s = min((omega + 4) * spoilt + 4 * log / n, 1.0)
        shrink = 1 - s / 2
        alpha = math.sqrt(omega * spoilt + 2 * log / n) / scale
        bias = scale * (omega + 4) / 2 * math.sqrt(spoilt / omega) / shrink
        noise = scale * math.sqrt(2 * log) / shrink
        reach = s / alpha if alpha else 0.0
        return VarianceBound(
            alpha,
            bias + noise / math.sqrt(n),
            bias,
            noise,
            reach / (2 * shrink),
            reach / (1 + math.sqrt(1 - s)),
        )


@dataclass(frozen=True)
class Theorem41(Theorem):
    """Theorem 4.1, for any 1 < p ≤ 2. The defaults are those of the paper's experiments.

    The feasible range is that of the proof (eq. 44 and 52), which is narrower than the statement's.

    Parameters
    ----------
    h
        In (0, 1): splits the moment about a shifted centre between the data and the shift.
    tau
        τ > 0: the slack in the radius. τ = 1/ε admits the largest η.
    B
        B > 0: the factor in α.

    Examples
    --------
    >>> round(Theorem41().max_eta(p=1.85), 4)
    0.1078
    """

    h: float = 0.5
    tau: float = 1.2
    B: float = 0.8

    def __post_init__(self) -> None:
        object.__setattr__(self, "h", number("h", self.h, above=0, below=1))
        object.__setattr__(self, "tau", number("tau", self.tau, above=0, at_most=1e100))
        object.__setattr__(self, "B", number("B", self.B, above=0, at_most=1e100))

    def _room(self, p: float) -> tuple[float, float]:
        psi, excess = influence(p), p - 1
        slack = (self.tau / ((1 + self.tau) ** p * psi.C)) ** (1 / excess)
        return 2 * psi.A, (1 - self.h) * slack / (1 + self.h**-excess * self.B**p * psi.C)

    def unchecked(self, n: float, scale: float, eta: float, delta: float, p: float) -> Bound:
        psi, excess, log = influence(p), p - 1, math.log(2 / delta)
        spoilt, rate = 2 * psi.A * eta, excess / p
        w = spoilt + log / n
        c = (1 + self.tau) * scale * ((self.B / self.h) ** excess * psi.C + 1 / self.B)
        return Bound(self.B * w ** (1 / p) / scale, c * w**rate, c * spoilt**rate, c * log**rate)


def _log_term(delta: float) -> float:
    return math.log(2 / number("delta", delta, above=0, below=1))
