"""The DCM written slowly and plainly from its definition. It shares no code with the package."""

import itertools
import math

import numpy as np
from scipy import stats
from scipy.special import expit, logsumexp

PRIORS = {"item_intercept": (math.log(0.25 / 0.75), 2)}


def subsets(attributes):
    return [frozenset(s) for n in range(len(attributes) + 1) for s in itertools.combinations(attributes, n)]


class Obvious:
    """`edges` is None for the saturated network. `varies(part, outcome, term)` says what differs by group.

    Coefficients are held as {(group, part, outcome, term): value}, with differences for groups above 0.
    """

    def __init__(self, q, groups, varies, edges=None, strict=False, orders=(None, None), priors=None):
        self.attributes, self.items, self.groups = list(q.columns), list(q.index), groups
        self.varies, self.strict, self.stated = varies, strict, edges is not None
        self.priors = PRIORS | (priors or {})
        self.edges = list(itertools.combinations(self.attributes, 2)) if edges is None else edges
        self.inputs = {("item", item): [a for a in q.columns if q.loc[item, a]] for item in q.index}
        for child in self.attributes:
            self.inputs["network", child] = [a for a in self.attributes if (a, child) in self.edges]
        self.orders = dict(zip(("item", "network"), orders, strict=True))
        self.profiles = [p for p in subsets(self.attributes) if self.possible(p, self.attributes)]

    def precedes(self, a, b):
        return any(x == a and (y == b or self.precedes(y, b)) for x, y in self.edges)

    def possible(self, mastered, among):
        return not self.strict or all(a in mastered for b in mastered for a in among if self.precedes(a, b))

    def degree(self, term):
        return sum(not (self.strict and any(self.precedes(a, b) for b in term)) for a in term)

    def cells(self, part, outcome):
        inputs = self.inputs[part, outcome]
        return [cell for cell in subsets(inputs) if self.possible(cell, inputs)]

    def terms(self, part, outcome):
        if part == "network" and self.strict:
            return [frozenset()]
        return [term for term in self.cells(part, outcome) if self.degree(term) <= (self.orders[part] or 99)]

    def keys(self, group):
        return [
            (group, part, outcome, term)
            for part, outcome in self.inputs
            for term in self.terms(part, outcome)
            if group == 0 or self.varies(part, outcome, term)
        ]

    def logit(self, values, group, part, outcome, mastered):
        keys = [
            (g, part, outcome, term)
            for g in {0, group}
            for term in self.terms(part, outcome)
            if term <= mastered
        ]
        return sum(values.get(key, 0) for key in keys)

    def lower_bound(self, values, key):
        """The least value that keeps monotone every step which no later coefficient can mend."""
        group, part, outcome, term = key
        if part == "network" and (self.strict or not self.stated):
            return -np.inf
        own = [t for t in self.terms(part, outcome) if group == 0 or self.varies(part, outcome, t)]
        cells, bound = self.cells(part, outcome), -np.inf
        for upper, lower in itertools.product(cells, cells):
            if lower < upper and len(upper - lower) == 1:
                gained = [t for t in own if t <= upper and not t <= lower]
                if gained and gained[-1] == term:
                    without = values | {key: 0}
                    gain = self.logit(without, group, part, outcome, upper)
                    bound = np.maximum(bound, self.logit(without, group, part, outcome, lower) - gain)
        return bound

    def prior(self, key):
        group, part, _, term = key
        kind = "difference" if group else ["intercept", "main", "interaction"][min(2, self.degree(term))]
        return self.priors.get(f"{part}_{kind}", (0, 2))

    def log_prior(self, values, shrunk_sd=lambda key: None):
        total = 0
        for key in (key for group in range(self.groups) for key in self.keys(group)):
            mean, sd = (0, shrunk_sd(key)) if shrunk_sd(key) else self.prior(key)
            bound = self.lower_bound(values, key)
            assert values[key] >= bound - 1e-12
            total += stats.norm.logpdf(values[key], mean, sd) - stats.norm.logsf(bound, mean, sd)
        return total

    def draw_from_prior(self, size, rng):
        values = {}
        for key in (key for group in range(self.groups) for key in self.keys(group)):
            mean, sd = self.prior(key)
            tail = stats.norm.sf(self.lower_bound(values, key), mean, sd)
            values[key] = stats.norm.isf(tail * rng.random(size), mean, sd)
        return values

    def prevalence(self, values, group, profile):
        probability = 1
        for attribute in self.attributes:
            logit = self.logit(values, group, "network", attribute, profile)
            if self.strict and not set(self.inputs["network", attribute]) <= profile:
                logit = -np.inf
            probability = probability * expit(logit if attribute in profile else -logit)
        return probability

    def log_joint(self, values, group, answers):
        """For each profile: log P(profile, answers | group)."""
        joint = []
        for profile in self.profiles:
            total = np.log(self.prevalence(values, group, profile))
            for item, answer in zip(self.items, answers, strict=True):
                if not np.isnan(answer):
                    logit = self.logit(values, group, "item", item, profile)
                    total = total - np.logaddexp(0, -logit if answer else logit)
            joint.append(total)
        return np.array(joint)

    def log_likelihood(self, values, group, answers, shares=None):
        if group is not None:
            return logsumexp(self.log_joint(values, group, answers), axis=0)
        by_group = [np.log(shares[g]) + self.log_likelihood(values, g, answers) for g in range(self.groups)]
        return logsumexp(by_group, axis=0)


def read_values(posterior):
    """A labelled posterior's coefficients, by their names alone, as arrays over all draws."""

    def key(group, part, name):
        outcome, term = name.split(" ~ ")
        return group, part, outcome, frozenset(term.split(":")) - {"intercept"}

    values = {}
    for part in ("item", "network"):
        for k, name in enumerate(posterior[f"{part}_term"].values):
            values[key(0, part, name)] = posterior[f"{part}_coefficient"].values[..., k].ravel()
        if f"{part}_difference" in posterior:
            for g in range(posterior.sizes["focal_group"]):
                for k, name in enumerate(posterior[f"free_{part}_term"].values):
                    values[key(g + 1, part, name)] = posterior[f"{part}_difference"].values[..., g, k].ravel()
    return values
