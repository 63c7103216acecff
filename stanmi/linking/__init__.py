"""Group means under non-invariance: alignment, Haberman linking, and joint and regularised estimation."""

from stanmi.linking.joint import JointFit, fit_joint
from stanmi.linking.point import Linking, align, haberman

__all__ = ["JointFit", "Linking", "align", "fit_joint", "haberman"]
