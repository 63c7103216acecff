"""Data simulated without stanmi's help, and formulas that several test files use."""

import numpy as np
import pandas as pd

HOLZINGER = "visual =~ x1 + x2 + x3; textual =~ x4 + x5 + x6; speed =~ x7 + x8 + x9"
NEUROTICISM = "neuroticism =~ N1 + N2 + N3 + N4 + N5"


def factors(n_factors, n_items):
    """A formula in which each factor has its own `n_items` items."""
    return "; ".join(
        f"f{f + 1} =~ " + " + ".join(f"x{f * n_items + i + 1}" for i in range(n_items))
        for f in range(n_factors)
    )


def sample(
    sizes=(40, 30), n_items=4, n_factors=1, categories=None, means=0, shift=0, slope=0, blank=0, seed=0
):
    """Loadings 0.8, residual SDs 0.6, factor correlations 0.4. `shift` is added to intercepts by group.

    `slope` is the effect of `age` on the factors. Columns `true1`... hold the factor scores.
    """
    rng = np.random.default_rng(seed)
    group = np.repeat(np.arange(len(sizes)), sizes)
    n, total = len(group), n_items * n_factors
    age = rng.normal(40, 10, n)
    eta = rng.multivariate_normal(np.zeros(n_factors), 0.6 * np.eye(n_factors) + 0.4, n)
    eta += (np.broadcast_to(means, len(sizes))[group] + slope * (age - age.mean()))[:, None]
    y = 0.8 * np.repeat(eta, n_items, axis=1) + 0.6 * rng.standard_normal((n, total))
    y += np.broadcast_to(shift, (len(sizes), total))[group]
    if categories is not None:
        for i, k in enumerate(np.resize(categories, total)):
            y[:, i] = np.digitize(y[:, i], np.linspace(-1.5, 1.5, k + 1)[1:-1] + 0.2 * (i % 4) - 0.3)
    y[rng.random(y.shape) < blank] = np.nan
    frame = pd.DataFrame(y, columns=[f"x{i + 1}" for i in range(total)])
    frame[[f"true{f + 1}" for f in range(n_factors)]] = eta
    labels = np.array([chr(ord("a") + g) for g in range(len(sizes))])
    return frame.assign(g=labels[group], age=age, school=rng.choice(list("pqr"), n), w=rng.uniform(0.5, 2, n))


def cell(table, **labels):
    """The one row of a result table with these labels."""
    rows = table[np.all([table[name] == value for name, value in labels.items()], axis=0)]
    assert len(rows) == 1, rows
    return rows.iloc[0]
