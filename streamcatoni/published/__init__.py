"""The published methods, as their papers give them. docs/published.md maps theorems to names."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from streamcatoni.estimators.batch import Estimate as Estimate
    from streamcatoni.estimators.batch import catoni_mean as catoni_mean
    from streamcatoni.experiment.paper import PaperRule as PaperRule
    from streamcatoni.maths.influence import influence as influence
    from streamcatoni.maths.radii import Infeasible as Infeasible
    from streamcatoni.maths.radii import Theorem31 as Theorem31
    from streamcatoni.maths.radii import Theorem41 as Theorem41
    from streamcatoni.maths.radii import Tuned as Tuned
    from streamcatoni.published.adaptive import UnknownEtaMean as UnknownEtaMean
    from streamcatoni.published.adaptive import UnknownMomentMean as UnknownMomentMean
    from streamcatoni.published.adaptive import printed_adaptive_bound as printed_adaptive_bound
    from streamcatoni.published.adaptive import unknown_eta_mean as unknown_eta_mean
    from streamcatoni.published.adaptive import unknown_moment_mean as unknown_moment_mean
    from streamcatoni.published.aecat import figure1_means as figure1_means
    from streamcatoni.published.aecat import sample_complexity as sample_complexity
    from streamcatoni.published.baselines import median_of_means as median_of_means
    from streamcatoni.published.baselines import shortest_interval_mean as shortest_interval_mean
    from streamcatoni.published.baselines import trimmed_mean as trimmed_mean
    from streamcatoni.published.corrupt_fraction import crossing_probability as crossing_probability
    from streamcatoni.published.corrupt_fraction import eta_from as eta_from
    from streamcatoni.published.corrupt_fraction import log_beta_binomial as log_beta_binomial
    from streamcatoni.published.corrupt_fraction import mixture_eta as mixture_eta
    from streamcatoni.published.corrupt_fraction import stitched_eta as stitched_eta
    from streamcatoni.published.ladder import Adaptive as Adaptive
    from streamcatoni.published.limits import asymptotic_constant as asymptotic_constant
    from streamcatoni.published.limits import asymptotic_radius as asymptotic_radius
    from streamcatoni.published.limits import bias_bound as bias_bound
    from streamcatoni.published.limits import lower_bound_rate as lower_bound_rate
    from streamcatoni.published.limits import tolerance as tolerance
    from streamcatoni.published.limits import unavoidable_error as unavoidable_error
    from streamcatoni.published.races import ActiveArmElimination as ActiveArmElimination
    from streamcatoni.published.races import FastSlowRace as FastSlowRace
    from streamcatoni.published.races import MultiLayerRace as MultiLayerRace
    from streamcatoni.published.se_cbai import SECBAIRule as SECBAIRule
    from streamcatoni.published.wang_ramdas import WangRamdas as WangRamdas
    from streamcatoni.published.wang_ramdas import wang_ramdas_interval as wang_ramdas_interval
else:
    from streamcatoni.lazy import exports

    __getattr__, __dir__, __all__ = exports(__name__)
