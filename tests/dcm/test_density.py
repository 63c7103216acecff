"""The Stan program against the plain NumPy version."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import log_expit

from buildtools import executables
from stanmi.engine import stan as engine
from tests.dcm import cases
from tests.dcm.obvious import Obvious, read_values
from tests.stan import evaluate, log_jacobian

CHAIN, COLLIDER = [("A", "B"), ("B", "C")], [("C", "A"), ("B", "A")]
PARTS = {"configural": "item network", "structural": "item", "measurement": "network", "full": ""}
PRIORS = {
    "item_intercept": (0.3, 1),
    "item_main": (1, 0.7),
    "item_interaction": (-0.2, 1.3),
    "network_intercept": (0.4, 3),
    "network_main": (0.5, 1.1),
    "network_interaction": (0.1, 0.6),
    "item_difference": (0.1, 0.4),
    "network_difference": (-0.1, 0.9),
}
FREE = {"E1": None, "E7": {"A"}, "E9": {"B", "C"}, "E8": set(), "A": {"B"}}

OPTIONS = {
    "one group": {"groups": "a"},
    "saturated": {},
    "soft hierarchy": {"edges": COLLIDER},
    "strict chain": {"edges": CHAIN, "strict": True},
    "strict collider, capped": {"edges": COLLIDER, "strict": True, "orders": (1, None)},
    "main effects": {"edges": COLLIDER, "orders": (1, 1)},
    "two-way": {"orders": (2, 1)},
    "independent": {"edges": []},
    "structural": {"invariance": "structural", "edges": CHAIN},
    "measurement": {"invariance": "measurement", "edges": CHAIN, "unlabelled": 3},
    "full": {"invariance": "full", "unlabelled": 3},
    "partial": {"invariance": "full", "edges": COLLIDER, "free": FREE, "groups": "abc"},
    "four groups": {"groups": "abcd", "edges": COLLIDER, "unlabelled": 4, "missing": 0.3},
    "priors": {"priors": PRIORS, "edges": COLLIDER},
    "fixed scale": {"invariance": "approximate", "scale": 0.1, "free": {"E7": None}},
    "learned scale": {"invariance": "approximate", "groups": "abc", "unlabelled": 2},
    "weights": {"weighted": True, "unlabelled": 3, "missing": 0.1},
}


def check_density(
    responses,
    q=cases.Q,
    *,
    groups="ab",
    unlabelled=0,
    edges=None,
    strict=False,
    orders=(None, None),
    invariance="configural",
    free=None,
    priors=None,
    scale=None,
    weighted=False,
    spread=1.0,
):
    rng, free = np.random.default_rng(1), free or {}
    labels = cases.labels(len(responses), groups, unlabelled)
    weights = rng.uniform(0.5, 3, len(responses)) if weighted else np.ones(len(responses))
    model = cases.model(
        responses,
        q,
        group=labels,
        hierarchy=edges,
        strict=strict,
        item_order=orders[0],
        network_order=orders[1],
        invariance=invariance,
        free=[name if term is None else (name, ":".join(term) or "1") for name, term in free.items()],
        priors=(priors or {}) | ({"difference_scale": scale} if scale else {}),
        weights=weights if weighted else None,
    )

    def freed(outcome, term):
        return outcome in free and free[outcome] in (None, term)

    def varies(part, outcome, term):
        return part in PARTS.get(invariance, "item network") or freed(outcome, term)

    obvious = Obvious(q, len(groups), varies, edges, strict, orders, priors)
    point = spread * rng.normal(size=model.n_parameters)
    log_density, output = evaluate(model, point)
    posterior = model.label(output)
    values = {key: value.item() for key, value in read_values(posterior).items()}
    keys = [key for group in range(len(groups)) for key in obvious.keys(group)]
    assert set(values) == set(keys)

    log_prior, jacobian, shares = 0, 0, None
    if invariance == "approximate" and not scale:
        scale = posterior["difference_scale"].item()
        log_prior += stats.halfnorm.logpdf(scale, scale=0.5)
        jacobian += np.log(0.5) + log_expit(output["raw_scale"].item())
    weights = weights / weights.mean()
    if unlabelled:
        shares = posterior["group_share"].values.ravel()
        counts = np.array([weights[np.array(labels) == label].sum() for label in groups])
        log_prior += stats.dirichlet.logpdf(shares, 1 + counts)
        jacobian += np.log(shares).sum()

    def shrunk_sd(key):
        return scale if key[0] and key[1] == "item" and not freed(*key[2:]) else None

    log_prior += obvious.log_prior(values, shrunk_sd)
    softness = iter(model.stan_data()["softness"])
    for key, raw in zip(keys, point, strict=False):
        mean, sd = (0, shrunk_sd(key)) if shrunk_sd(key) else obvious.prior(key)
        jacobian += np.log(sd)
        if np.isfinite(bound := obvious.lower_bound(values, key)):
            jacobian += log_expit((mean + sd * raw - bound) / (sd * next(softness)))
    pointwise = np.array(
        [
            obvious.log_likelihood(values, label and groups.index(label), answers, shares)
            for label, answers in zip(labels, responses.to_numpy(float), strict=True)
        ]
    )

    assert output["log_prior"].item() == pytest.approx(log_prior, abs=1e-8, rel=0)
    assert log_density == pytest.approx(weights @ pointwise + log_prior + jacobian, abs=1e-8, rel=0)
    ours = model.log_likelihood(posterior, model.observations.pattern)[0]
    np.testing.assert_allclose(ours, pointwise, atol=1e-8, rtol=0)
    for group in range(len(groups)):
        for item in q.index[:20]:
            logit = {p: obvious.logit(values, group, "item", item, p) for p in obvious.profiles}
            assert all(logit[a] <= logit[b] + 1e-12 for a in logit for b in logit if a < b)


@pytest.mark.parametrize("name", OPTIONS)
def test_whole_density(name):
    options = dict(OPTIONS[name])
    check_density(cases.noise(24, missing=options.pop("missing", 0)), **options)


def test_booklets_repeated_patterns_and_long_blocks():
    responses = cases.noise(1300).astype(float)
    responses.iloc[:300, :2] = np.nan
    responses.iloc[300:310, 4] = np.nan
    responses.iloc[310] = np.nan
    check_density(responses, groups="a")


def test_more_patterns_than_one_pass_of_the_glm():
    q = pd.DataFrame(np.tile(np.eye(5, dtype=int), (3, 1)), [f"E{i}" for i in range(15)], list("ABCDE"))
    check_density(cases.noise(300, q), q, groups="a", edges=[])


def test_two_thousand_items():
    q = pd.DataFrame(np.tile([[1, 0], [0, 1]], (1000, 1)), [f"E{i}" for i in range(2000)], ["A", "B"])
    check_density(cases.noise(5, q), q, unlabelled=1, invariance="measurement")


def test_far_from_the_prior():
    check_density(cases.noise(12), edges=[], spread=6)


@pytest.mark.slow
def test_the_plain_build_agrees(monkeypatch):
    executables.build(engine.BIN, ["dcm"], ["plain"])
    monkeypatch.setitem(engine.__cpu_features__, "AVX2", False)
    assert "plain" in engine.executable("dcm").name
    check_density(cases.noise(24, missing=0.1), unlabelled=2)


def test_jacobian_against_differences():
    q = cases.Q.loc[["E1", "E7"], ["A", "B"]]
    group = cases.labels(9, "abc", 2)
    model = cases.model(cases.noise(9, q), q, hierarchy="A -> B", group=group, invariance="approximate")
    model = model.without(np.ones(9, dtype=bool))
    point = np.random.default_rng(0).normal(size=model.n_parameters) / 3

    def constrained(output):
        return np.hstack(
            [output["coefficient"], output["difference_scale"], np.exp(output["log_share"][:, 1:])]
        )

    log_density, output = evaluate(model, point)
    expected = log_jacobian(model, point, constrained, step=1e-4)
    assert log_density - output["log_prior"].item() == pytest.approx(expected, abs=1e-5)


def test_gradient_against_differences():
    model = cases.model(cases.noise(200, missing=0.05), group=cases.labels(200, unlabelled=5))
    point = model.initial_point(np.random.default_rng(0))
    steps = 1e-5 * np.eye(len(point))
    with engine.Stan(model.program()) as stan:
        density, gradient = stan.log_density(np.vstack([point, point + steps, point - steps]))
    above, below = np.split(density[1:], 2)
    # Stan approximates the normal CDF's derivative to about four digits.
    np.testing.assert_allclose(gradient[0], (above - below) / 2e-5, atol=1e-3)
