"""Group means under non-invariance: alignment, Haberman linking, and joint and regularised estimation."""

from stanmi.linking.aligned import AlignedFit
from stanmi.linking.comparison import MeanComparison, compare_means
from stanmi.linking.draws import align_fit
from stanmi.linking.joint import JointFit, fit_joint
from stanmi.linking.point import Linking, align, haberman

__all__ = [
    "AlignedFit",
    "JointFit",
    "Linking",
    "MeanComparison",
    "align",
    "align_fit",
    "compare_means",
    "fit_joint",
    "haberman",
]
