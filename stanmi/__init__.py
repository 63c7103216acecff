"""Bayesian measurement invariance with precompiled Stan programs."""

from stanmi.comparison.sequences import invariance_ladder, prior_sensitivity
from stanmi.comparison.table import bayes_factor, compare
from stanmi.dcm import DCM, fit_dcm
from stanmi.errors import ConvergenceWarning, InputError, InputWarning, SamplingError
from stanmi.levels import LinkageLevels, fit_linkage_levels, score_linkage_levels

__all__ = [
    "DCM",
    "ConvergenceWarning",
    "InputError",
    "InputWarning",
    "LinkageLevels",
    "SamplingError",
    "bayes_factor",
    "compare",
    "fit_dcm",
    "fit_linkage_levels",
    "invariance_ladder",
    "prior_sensitivity",
    "score_linkage_levels",
]
