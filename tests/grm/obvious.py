"""The model written out row by row, from one labelled draw and the user's table."""

from math import lgamma

import numpy as np
from scipy import stats
from scipy.special import betaln, ndtr

GRID = np.linspace(-9, 9, 721)


def level(facet, row):
    labels = [row[column] for column in facet.term.columns]
    return labels[0] if len(labels) == 1 else ":".join(map(str, labels))


def category_probabilities(model, draw, n, row_trait):
    """For each item of row n, the probability of each category at each value of the row trait."""
    row = model.frame.iloc[n]
    person = others = 0.0
    if model.covariates:
        person += model.covariates.predictors.matrix[n] @ draw["coefficient"].values
    slope, shift = np.zeros((2, len(model.items)))
    for facet in model.facets:
        at = {facet.name: level(facet, row)}
        if facet.term.intercept:
            effect = float(draw[f"{facet.name}_effect"].sel(at))
            person, others = (
                (person + effect, others) if facet.name == "person" else (person, others + effect)
            )
            if facet.name == "person" and not model.row_trait:
                row_trait = np.full_like(row_trait, effect)
        if "slope" in facet.term.item_effects:
            slope += draw[f"{facet.name}_slope"].sel(at).values
        if "threshold" in facet.term.item_effects:
            shift += draw[f"{facet.name}_threshold"].sel(at).values
    loading = draw["loading"].values
    on_person = draw.get("person_loading", draw["loading"]).values
    tables = []
    for i, item in enumerate(model.items):
        mean = (
            on_person[i] * person
            + loading[i] * others
            + (loading[i] * model.row_trait + slope[i]) * row_trait
        )
        cuts = thresholds(draw["threshold"], item)
        beyond = mean - np.array([-np.inf, *cuts, np.inf])[:, None] - shift[i]
        from_above, from_below = -np.diff(ndtr(beyond), axis=0), np.diff(ndtr(-beyond), axis=0)
        tables.append(np.where(beyond[1:] > 0, from_below, from_above))
    return tables


def thresholds(variable, item):
    return variable.values[[name.startswith(f"{item} ") for name in variable.item_threshold.values]]


def row_likelihood(model, draw, n, row_trait):
    likelihood = np.ones_like(row_trait)
    for item, table in zip(model.items, category_probabilities(model, draw, n, row_trait), strict=True):
        if not np.isnan(score := model.frame[item].iloc[n]):
            likelihood = likelihood * table[sorted(model.frame[item].dropna().unique()).index(score)]
    return likelihood


def integrated_log_likelihood(model, draw):
    weights = stats.norm.pdf(GRID) * (GRID[1] - GRID[0])
    return np.log([row_likelihood(model, draw, n, GRID) @ weights for n in range(len(model.frame))])


def sd_log_density(sd, prior):
    if prior.distribution == "half_normal":
        return stats.halfnorm.logpdf(sd, scale=prior["sd"]).sum()
    return (stats.invgamma.logpdf(sd**2, prior["shape"], scale=prior["scale"]) + np.log(2 * sd)).sum()


def lkj_log_density(correlation, shape):
    """Lewandowski, Kurowicka and Joe (2009), equation 16."""
    k = np.arange(1, len(correlation))
    beta = shape + (k - 1) / 2
    constant = ((2 * shape - 2 + k) * k * np.log(2) + k * betaln(beta, beta)).sum()
    return (shape - 1) * np.linalg.slogdet(correlation)[1] - constant


def log_prior(model, draw):
    """Of the variables in `draw` and the facets' effects, but not the row traits."""
    priors, total = model.priors, 0.0
    mean, sd = priors["loading"].arguments
    kept = stats.norm.sf(0, mean * model.key.sum(), sd * np.linalg.norm(model.key))
    for name in {"loading", "person_loading"} & set(draw):
        assert model.key @ draw[name].values > 0
        total += stats.norm.logpdf(draw[name], mean, sd).sum() - np.log(kept)
    for item in model.items:
        cuts = thresholds(draw.get("threshold_at_means", draw["threshold"]), item)
        assert (np.diff(cuts) > 0).all()
        total += stats.norm.logpdf(cuts, *priors["threshold"].arguments).sum() + lgamma(len(cuts) + 1)
    if model.covariates:
        spread = model.covariates.predictors.matrix.std(axis=0)
        total += stats.norm.logpdf(draw["coefficient"], 0, priors["coefficient"]["sd"] / spread).sum()
    for facet in model.facets:
        name, kinds = facet.name, facet.term.item_effects
        if f"{name}_sd" in draw:
            total += sd_log_density(draw[f"{name}_sd"].values, priors[f"{name}_sd"])
        if facet.term.intercept:
            total += stats.norm.logpdf(draw[f"{name}_effect"], 0, draw.get(f"{name}_sd", 1)).sum()
        if not kinds:
            continue
        total += sum(sd_log_density(draw[f"{name}_{kind}_sd"].values, priors[f"{kind}_sd"]) for kind in kinds)
        effects = np.hstack([draw[f"{name}_{kind}"].values for kind in kinds])
        sds = np.concatenate([draw[f"{name}_{kind}_sd"].values for kind in kinds])
        if facet.characteristics:
            experience = model.frame.groupby(name).experience.first().to_numpy()
            slopes = draw[f"{name}_item_coefficient"].values[0]
            total += stats.norm.logpdf(slopes, 0, priors["item_coefficient"]["sd"] / experience.std()).sum()
            effects = effects - np.outer(experience - experience.mean(), slopes)
        correlation = np.eye(len(sds))
        if model.correlated:
            above = np.triu_indices(len(sds), 1)
            correlation[above] = correlation.T[above] = draw[f"{name}_correlation"].values
            total += lkj_log_density(correlation, priors["correlation_shape"]["value"])
        total += stats.multivariate_normal.logpdf(effects, cov=correlation * np.outer(sds, sds)).sum()
    return total
