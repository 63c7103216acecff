"""Tables for estimates that come from an optimiser, in the layout of the posterior ones."""

import numpy as np
import pandas as pd

from stanmi.errors import number_between


def bootstrapped(
    labels: pd.DataFrame, estimates: np.ndarray, replicates: np.ndarray | None, prob: float
) -> pd.DataFrame:
    """The estimate as `mean`, then its standard error and percentile interval, or NaN without replicates."""
    tail = (1 - number_between("prob", prob)) / 2
    table = labels.reset_index(drop=True).assign(
        mean=estimates.ravel(), sd=np.nan, lower=np.nan, upper=np.nan
    )
    if replicates is None:
        return table
    replicates = replicates.reshape(len(replicates), -1)
    lower, upper = np.quantile(replicates, [tail, 1 - tail], axis=0)
    return table.assign(sd=replicates.std(axis=0, ddof=1), lower=lower, upper=upper)
