"""Reward laws, contaminators and seeded runs, for trying settings on data whose truth is known."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from streamcatoni.simulate.attacks import Attack as Attack
    from streamcatoni.simulate.attacks import Bursts as Bursts
    from streamcatoni.simulate.attacks import Evenly as Evenly
    from streamcatoni.simulate.attacks import Huber as Huber
    from streamcatoni.simulate.attacks import RemoveTail as RemoveTail
    from streamcatoni.simulate.laws import Bernoulli as Bernoulli
    from streamcatoni.simulate.laws import Constant as Constant
    from streamcatoni.simulate.laws import Discrete as Discrete
    from streamcatoni.simulate.laws import Gaussian as Gaussian
    from streamcatoni.simulate.laws import HardLaw as HardLaw
    from streamcatoni.simulate.laws import Law as Law
    from streamcatoni.simulate.laws import Lognormal as Lognormal
    from streamcatoni.simulate.laws import Pareto as Pareto
    from streamcatoni.simulate.laws import StudentT as StudentT
    from streamcatoni.simulate.laws import TwoPoint as TwoPoint
    from streamcatoni.simulate.laws import ZeroInflated as ZeroInflated
    from streamcatoni.simulate.laws import hard_pair as hard_pair
    from streamcatoni.simulate.regret import Adversary as Adversary
    from streamcatoni.simulate.regret import Ambush as Ambush
    from streamcatoni.simulate.regret import Game as Game
    from streamcatoni.simulate.regret import Regret as Regret
    from streamcatoni.simulate.regret import Suppress as Suppress
    from streamcatoni.simulate.regret import play as play
    from streamcatoni.simulate.runs import Outcomes as Outcomes
    from streamcatoni.simulate.runs import what_if as what_if
    from streamcatoni.simulate.sources import Sample as Sample
    from streamcatoni.simulate.sources import Stream as Stream
    from streamcatoni.simulate.sources import sample as sample
    from streamcatoni.simulate.sources import streams as streams
else:
    from streamcatoni.lazy import exports

    __getattr__, __dir__, __all__ = exports(__name__)
