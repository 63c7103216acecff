"""Bayesian measurement invariance with precompiled Stan programs."""

from stanmi.dcm import DCM, fit_dcm
from stanmi.errors import ConvergenceWarning, InputError, InputWarning, SamplingError

__all__ = [
    "DCM",
    "ConvergenceWarning",
    "InputError",
    "InputWarning",
    "SamplingError",
    "fit_dcm",
]
