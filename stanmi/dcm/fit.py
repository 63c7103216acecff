"""The results of a diagnostic classification model."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import expit

from stanmi.dcm.tables import Tables
from stanmi.errors import InputError, choice, count, listing, number_between, whole_number
from stanmi.fit import Fit
from stanmi.inputs.answers import binary
from stanmi.inputs.frames import as_frame, is_numbered, select
from stanmi.mixture import CHUNK, Patterns
from stanmi.tables import crossed, flagged, hdi, inset, summarise, thinned

if TYPE_CHECKING:
    from stanmi.dcm.model import DCM

SCORING_DRAWS = 1000


class DCMFit(Fit):
    """A fitted diagnostic classification model. Intervals are HDIs that hold `prob` of the posterior."""

    model: "DCM"

    @cached_property
    def _tables(self) -> Tables:
        return self.model.tables(self.posterior)

    def _prevalence(self, group: int) -> np.ndarray:
        return np.exp(self._tables.log_prevalence(group))

    def _mastery(self) -> np.ndarray:
        """(draws, attributes, groups)."""
        groups = range(len(self.model.groups))
        return np.stack([self._prevalence(g) @ self.model.network.mastery for g in groups], axis=2)

    def _term_labels(self, part: str, rows: np.ndarray, groups: np.ndarray) -> pd.DataFrame:
        terms = self.model.coefficients.terms.iloc[rows]
        labels = {
            "item" if part == "item" else "attribute": terms.outcome.tolist(),
            "term": terms.term.tolist(),
            "group": pd.Index(self.model.groups.labels)[groups],
        }
        return pd.DataFrame(labels)

    def _own_terms(self, part: str) -> tuple[np.ndarray, ...]:
        """Term and group of each reference value and each difference in one part of the model."""
        coefficients = self.model.coefficients
        return np.nonzero(
            (coefficients.position >= 0).T & (coefficients.terms.part == part).to_numpy()[:, None]
        )

    def item_parameters(self, prob: float = 0.95) -> pd.DataFrame:
        """Each item's logit coefficients in each group, by `item`, `term` and `group`.

        These are the groups' own values. `dif` has their differences.
        """
        position, values = self.model.coefficients.position, self._tables.values
        rows = np.flatnonzero(self.model.coefficients.terms.part == "item")
        tables = []
        for g, own in enumerate(position[:, rows]):
            draws = values[:, rows] + values[:, own] * ((own >= 0) & (g > 0))
            tables.append(summarise(self._term_labels("item", rows, np.full(len(rows), g)), draws, prob))
        return pd.concat(tables).sort_index(kind="stable").reset_index(drop=True)

    def item_probabilities(self, prob: float = 0.95) -> pd.DataFrame:
        """The probability of a 1, by `item`, `profile` and `group`.

        A profile is a string such as "101", in the order of Q's columns.
        """
        model = self.model
        cells = model.coefficients.cells[1][..., : len(model.items)].transpose(2, 1, 0)
        wanted, place = np.unique(cells, return_inverse=True)
        batches = np.array_split(wanted, -(-len(wanted) * len(self._tables.values) // (10 * CHUNK)))
        figures = pd.concat(
            summarise(pd.DataFrame(index=batch), expit(self._tables.logits(batch)), prob) for batch in batches
        )
        labels = crossed(item=model.items, profile=model.network.profile_names, group=model.groups.labels)
        return labels.join(figures.iloc[place.ravel()].reset_index(drop=True))

    def dif(self, by: str = "term", prob: float = 0.95, rope: float = 0.05) -> pd.DataFrame:
        """Item bias: how items differ between each group and the reference, among people of equal mastery.

        Items that the model holds equal, or that either group never answered, have no row.

        Parameters
        ----------
        by : {"term", "item"}
        prob : float
            The mass of each interval.
        rope : float
            With ``by="item"``, the largest difference in probability that is of no practical concern.

        Returns
        -------
        pandas.DataFrame
            By term: each difference on the logit scale, by `item`, `term` and `group`; `odds_ratio`
            with its limits, which are the exponentials of `mean`, `lower` and `upper` (beyond the
            intercept, a ratio of odds ratios); and `flagged`, whether the interval excludes zero.
            ``attrs["expected_flags"]`` is the number of flags that chance alone would give.

            By item: the group's probability of a 1 minus the reference group's, averaged over the
            group's own profiles (`mean`, `sd`, `lower`, `upper`); the average of its absolute value
            (`unsigned` with its limits); and a `verdict`: "invariant" if the unsigned interval is below
            `rope`, "non-invariant" if it is above, and otherwise "undecided".

        References
        ----------
        Martinez & Templin (2023), Approximate invariance testing in diagnostic classification models in
        the presence of attribute hierarchies: a Bayesian network approach.
        """
        choice("value of `by`", by, ["term", "item"])
        number_between("rope", rope)
        model = self.model
        if len(model.groups) == 1:
            raise InputError(
                "DIF is a difference between groups, and this model has one. Fit it with `group=`."
            )
        rows, groups = self._own_terms("item")
        items = model.coefficients.terms.regression.to_numpy()[rows]
        tested = (groups > 0) & model.administered[0, items] & model.administered[groups, items]
        rows, groups, items = rows[tested], groups[tested], items[tested]
        if by == "item":
            return self._item_dif(np.unique(np.column_stack([items, groups]), axis=0), prob, rope)
        draws = self._tables.values[:, model.coefficients.position[groups, rows]]
        table = _with_odds_ratios(summarise(self._term_labels("item", rows, groups), draws, prob))
        table.attrs["expected_flags"] = round(len(table) * (1 - prob), 10)
        return table

    def _item_dif(self, pairs: np.ndarray, prob: float, rope: float) -> pd.DataFrame:
        model, tables = self.model, self._tables
        signed, unsigned = np.empty((2, len(tables.values), len(pairs)))
        for group in np.unique(pairs[:, 1]):
            prevalence = self._prevalence(group)
            for k in np.flatnonzero(pairs[:, 1] == group):
                focal, reference = (tables.item_cells(g)[:, pairs[k, 0]] for g in (group, 0))
                _, first, cell = np.unique(focal, return_index=True, return_inverse=True)
                gap = expit(tables.logits(focal[first])) - expit(tables.logits(reference[first]))
                weight = prevalence @ (cell[:, None] == np.arange(len(first)))
                signed[:, k], unsigned[:, k] = (weight * gap).sum(axis=1), (weight * abs(gap)).sum(axis=1)
        labels = {"item": model.q.index[pairs[:, 0]], "group": pd.Index(model.groups.labels)[pairs[:, 1]]}
        lower, upper = hdi(unsigned, prob)
        return summarise(pd.DataFrame(labels), signed, prob).assign(
            unsigned=unsigned.mean(axis=0),
            unsigned_lower=lower,
            unsigned_upper=upper,
            verdict=np.select([upper < rope, lower > rope], ["invariant", "non-invariant"], "undecided"),
        )

    def structure(self, prob: float = 0.95) -> pd.DataFrame:
        """The network's logit coefficients, by `attribute`, `term` and `group`.

        `parameter` is "coefficient" for the reference group's value and "difference" for another group's
        departure from it. Differences have odds ratios and flags as in `dif`. They are impact: groups
        may differ in what they have mastered without any item being biased.
        """
        rows, groups = self._own_terms("network")
        labels = self._term_labels("network", rows, groups)
        labels["parameter"] = np.where(groups > 0, "difference", "coefficient")
        draws = self._tables.values[:, self.model.coefficients.position[groups, rows]]
        table = _with_odds_ratios(summarise(labels, draws, prob))
        table.loc[groups == 0, table.columns.str.startswith("odds_ratio")] = np.nan
        return table.assign(flagged=table.flagged & (groups > 0))

    def prevalence(self, by: str = "attribute", prob: float = 0.95) -> pd.DataFrame:
        """The share of each `group` that has each `attribute` or, with ``by="profile"``, each `profile`."""
        model = self.model
        if choice("value of `by`", by, ["attribute", "profile"]) == "attribute":
            labels = crossed(attribute=model.q.columns, group=model.groups.labels)
            return summarise(labels, self._mastery(), prob)
        tables = [
            summarise(crossed(profile=model.network.profile_names, group=[label]), self._prevalence(g), prob)
            for g, label in enumerate(model.groups.labels)
        ]
        return pd.concat(tables).sort_index(kind="stable").reset_index(drop=True)

    def impact(self, prob: float = 0.95) -> pd.DataFrame:
        """Each group's prevalence of each attribute minus the reference group's. This is not item bias."""
        mastery = self._mastery()
        labels = crossed(attribute=self.model.q.columns, group=self.model.groups.labels[1:])
        table = summarise(labels, mastery[..., 1:] - mastery[..., :1], prob)
        return table.assign(flagged=flagged(table))

    def _membership(
        self, patterns: Patterns, chosen: np.ndarray, draws: int
    ) -> tuple[np.ndarray, np.ndarray]:
        posterior = thinned(self.posterior, whole_number("draws", draws, 1))
        return self.model.tables(posterior).mixture().membership(patterns, chosen)

    def scores(self, data: Any = None, *, group: Any = None, draws: int = SCORING_DRAWS) -> pd.DataFrame:
        """Each person's probability of having each attribute, and their most probable profile.

        Parameters
        ----------
        data : frame, optional
            Other people to score, with the items as columns. The default is the people in the fit.
        group : str or vector, optional
            Their groups, unless `data` has the fit's group column.
        draws : int
            How many posterior draws to average over.

        Returns
        -------
        pandas.DataFrame
            One row per person, under the responses' index: a column for each attribute, then `profile`
            and `profile_probability`.
        """
        model = self.model
        patterns, index = model.patterns, model.observations.responses.index
        if data is not None:
            frame = as_frame(data, "The new rows")
            if is_numbered(frame.columns) and not is_numbered(model.q.index):
                raise InputError(
                    "Items are matched by name, so the new rows must be a frame with named columns."
                )
            answers = binary(select(frame, model.items, "The new table"), model.options["missing"])
            patterns = Patterns.find(answers, model.groups.of_new_rows(group, frame), patterns.categories)
            index = frame.index
        elif group is not None:
            raise InputError("`group` labels new rows, so it needs `data`.")
        names = np.array(model.network.profile_names, dtype=object)
        parts = []
        for chosen in np.array_split(
            np.arange(len(patterns)), -(-len(patterns) * len(names) // (10 * CHUNK))
        ):
            membership = self._membership(patterns, chosen, draws)[0]
            part = pd.DataFrame((membership @ model.network.mastery).clip(0, 1), columns=model.q.columns)
            parts.append(
                part.assign(profile=names[membership.argmax(1)], profile_probability=membership.max(1))
            )
        return pd.concat(parts).iloc[patterns.of_row].set_axis(index)

    def group_membership(self) -> pd.DataFrame:
        """For each person with no group label, the posterior probability of each group (the columns)."""
        model = self.model
        unlabelled = model.groups.codes < 0
        chosen, place = np.unique(model.patterns.of_row[unlabelled], return_inverse=True)
        membership = self._membership(model.patterns, chosen, len(self._tables.values))[1]
        index = model.observations.responses.index[unlabelled]
        return pd.DataFrame(membership[place], index, pd.Index(model.groups.labels, name="group"))

    def findings(self) -> list[tuple[str, str]]:
        model = self.model
        means = pd.DataFrame(self._mastery().mean(axis=0).T, model.groups.labels, model.q.columns)
        sections = [("Prevalence", inset(means))]
        if len(model.groups) == 1:
            return sections
        impact = self.impact().query("flagged")
        differing = f"The groups differ in the prevalence of {listing(impact.attribute.unique())}."
        found = (
            differing if len(impact) else "No difference in prevalence has a 95% interval that excludes zero."
        )
        if "network_difference" not in self.posterior:
            found = "The model holds the prevalences equal."
        sections.append(("Impact", f"{found} Impact is a difference in mastery, not item bias."))
        return [*sections, ("Item bias", self._dif_findings())]

    def _dif_findings(self) -> str:
        model, terms = self.model, self.dif()
        if terms.empty:
            return "Not estimated: the model holds the items equal, or the groups share none."
        flags = terms[terms.flagged]
        lines = [
            f"{len(flags)} of {count(len(terms), 'difference')} have a 95% interval that excludes zero; "
            f"chance alone would give about {terms.attrs['expected_flags']:.1f}."
        ]
        if len(flags):
            lines.append(
                inset(flags[["item", "term", "group", "mean", "lower", "upper", "odds_ratio"]], index=False)
            )
        items = self.dif(by="item")
        verdicts = items.verdict.value_counts()
        lines.append(
            f"Against a probability difference of 0.05: {verdicts.get('invariant', 0)} invariant, "
            f"{verdicts.get('undecided', 0)} undecided, {verdicts.get('non-invariant', 0)} non-invariant"
            + (
                f" ({listing(bad.unique())})."
                if len(bad := items["item"][items.verdict == "non-invariant"])
                else "."
            )
        )
        if len(absent := model.q.index[~model.administered.all(axis=0)]):
            lines.append(f"Some group never answered {listing(absent)}, so no DIF is reported there.")
        return "\n".join(lines)


def _with_odds_ratios(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(
        odds_ratio=np.exp(table["mean"]),
        odds_ratio_lower=np.exp(table["lower"]),
        odds_ratio_upper=np.exp(table["upper"]),
        flagged=flagged(table),
    )
