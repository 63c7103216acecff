"""What every family's fit can do."""

from abc import ABC, abstractmethod
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from stanmi.diagnostics import Diagnostics
from stanmi.engine.chains import Settings
from stanmi.errors import ConvergenceWarning, count, warn
from stanmi.tables import flatten, printout, summarise

if TYPE_CHECKING:
    from stanmi.model import Model


class Fit(ABC):
    """A model and its posterior draws.

    Attributes
    ----------
    model
        The model, with its data and priors.
    settings
        The sampling options, with the seed that was used.
    idata : xarray.DataTree
        The draws in ArviZ's layout, under the user's labels.
    """

    def __init__(
        self,
        model: "Model[Any]",
        settings: Settings,
        idata: xr.DataTree,
        diagnostics: Diagnostics,
        inverse_metric: np.ndarray,
    ) -> None:
        self.model = model
        self.settings = settings
        self.idata = idata
        self.inverse_metric = inverse_metric
        self._diagnostics = diagnostics

    @abstractmethod
    def findings(self) -> list[tuple[str, str]]:
        """Headed paragraphs on the main results, for the printout."""

    @property
    def posterior(self) -> xr.Dataset:
        return self.idata["posterior"].to_dataset()

    def diagnostics(self) -> Diagnostics:
        """R-hat, bulk ESS and divergences. `ok` says whether all are acceptable."""
        return self._diagnostics

    def warn_unless_converged(self) -> None:
        if not self._diagnostics.ok:
            warn(str(self._diagnostics), ConvergenceWarning)

    def summary(self, prob: float = 0.95) -> pd.DataFrame:
        """Every parameter that is not a person's own, with its HDI, bulk ESS and R-hat."""
        names, draws = flatten(self.posterior.drop_vars(self.model.person_level))
        table = summarise(names.to_frame(), draws.reshape(-1, len(names)), prob)
        return table.join(self._diagnostics.parameters, on="parameter")

    def update(self, **changes: Any) -> Self:
        """Fit again with some arguments changed. The others, the data and the seed stay as they were.

        Examples
        --------
        >>> invariant = fit.update(invariance="full")  # doctest: +SKIP
        """
        settings = {name: changes.pop(name, value) for name, value in asdict(self.settings).items()}
        return self.model.update(**changes).fit(**settings)

    def __repr__(self) -> str:
        sizes = self.posterior.sizes
        run = f"{count(sizes['chain'], 'chain')} of {sizes['draw']:,} draws, seed {self.settings.seed}."
        sampling = ("Sampling", f"{run}\n{self._diagnostics}")
        return printout(self.model.title, [*self.model.sections(), sampling, *self.findings()])
