"""What Catoni's estimate can tolerate, how its error behaves in the limit, and what none beats.

The numbering is that of Bhatt et al. (2022). `scale` is σ = v^(1/p), and ε = p - 1.
"""

import math

from streamcatoni.checks import integer, number
from streamcatoni.maths.influence import influence
from streamcatoni.maths.radii import Theorem31, rounded_down


def tolerance(p: float = 2.0) -> float:
    """Λ of Corollary 4.3 and Table 1: a bound exists only for a corrupted fraction below it.

    Examples
    --------
    >>> round(tolerance(1.5), 3)
    0.262
    """
    return float(influence(p).tolerance)


def asymptotic_constant(p: float = 2.0) -> float:
    """The factor p ε^(-ε/p) C^(1/p) of Corollary 4.2, which is √2 at p = 2."""
    psi = influence(p)
    return psi.p * math.pow(psi.p - 1, 1 / psi.p - 1) * math.pow(psi.C, 1 / psi.p)


def asymptotic_radius(
    n: int, scale: float, eta: float = 0.0, delta: float = 0.05, p: float = 2.0
) -> float:
    """Corollary 4.2: what the best radius approaches as η and 1/n vanish. It is not a bound."""
    scale, eta, noise = _checked(n, scale, eta, delta)
    return asymptotic_constant(p) * scale * math.pow(2 * influence(p).A * eta + noise, 1 - 1 / p)


def bias_bound(scale: float, eta: float, omega: float | None = None) -> float:
    """Eq. 6: the error under Theorem 3.1, except with probability 2 exp(-Aηn/4)."""
    scale, eta = number("scale", scale, above=0), number("eta", eta, above=0, below=1)
    theorem, spoilt = Theorem31(omega), influence().A * eta
    # The default Ω has (Ω + 5)Aη = 1/4 + 4Aη.
    most = (3 / 16 if omega is None else 1 / (omega + 5)) / influence().A
    if eta > most:
        raise ValueError(f"eq. 6 needs eta at most {rounded_down(most)} here, got {eta}")
    omega = theorem.omega_at(eta)
    factor = (omega + 4) / (2 * math.sqrt(omega)) + math.sqrt(0.5)
    return scale * math.sqrt(spoilt) * factor / (1 - (omega + 5) * spoilt / 2)


def lower_bound_rate(
    n: int, scale: float, eta: float = 0.0, delta: float = 0.05, p: float = 2.0
) -> float:
    """Theorem 4.4: σ max(η, log(2/δ)/n)^(ε/p).

    Up to a constant factor, which the paper does not give, no estimator does better on every law.
    """
    scale, eta, noise = _checked(n, scale, eta, delta)
    if noise > 1 / 4:
        raise ValueError(f"Theorem 4.4 needs n at least {math.ceil(4 * noise * n)} here, got {n}")
    return scale * math.pow(max(eta, noise), 1 - 1 / influence(p).p)


def unavoidable_error(scale: float, eta: float, p: float = 2.0) -> float:
    """A lower bound with its constant: the mean of the laws in `simulate.hard_pair`.

    Examples
    --------
    >>> unavoidable_error(scale=1, eta=0.2)
    0.5
    """
    scale, eta = number("scale", scale, above=0), number("eta", eta, at_least=0, below=1)
    excess = influence(p).p - 1
    return scale * math.pow(eta**excess / (1 - eta) / ((1 - eta) ** excess + eta**excess), 1 / p)


def _checked(n: int, scale: float, eta: float, delta: float) -> tuple[float, float, float]:
    """σ, η and log(2/δ)/n."""
    noise = math.log(2 / number("delta", delta, above=0, below=1)) / integer("n", n, at_least=1)
    return number("scale", scale, above=0), number("eta", eta, at_least=0, at_most=1), noise
