"""Bayesian measurement invariance with precompiled Stan programs."""

from stanmi.comparison.sequences import invariance_ladder, prior_sensitivity
from stanmi.comparison.table import bayes_factor, compare
from stanmi.dcm import DCM, fit_dcm
from stanmi.errors import ConvergenceWarning, InputError, InputWarning, SamplingError

__all__ = [
    "DCM",
    "ConvergenceWarning",
    "InputError",
    "InputWarning",
    "SamplingError",
    "bayes_factor",
    "compare",
    "fit_dcm",
    "invariance_ladder",
    "prior_sensitivity",
]
