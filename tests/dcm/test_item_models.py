"""DINA, DINO, C-RUM and fungible items, and predictors: each equals an LCDM with certain values."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, log_expit

import stanmi
from tests.dcm import cases
from tests.dcm.obvious import Obvious, subsets
from tests.dcm.test_reference import load, standardised_gaps
from tests.stan import evaluate

MIXED = {"E1": "fungible", "E4": "fungible", "E7": "dino", "E8": "DINA", "E9": "C-RUM"}


def as_lcdm(model, posterior, groups):
    """The coefficients of the full LCDM that gives the same probabilities, and each one's own name."""
    values = {}
    for part in ("item", "network"):
        for g in range(groups):
            draws = (
                posterior[f"{part}_difference"][0, 0, g - 1] if g else posterior[f"{part}_coefficient"][0, 0]
            )
            for name, value in draws.to_series().items():
                outcome, term = name.split(" ~ ")
                attributes = sorted(set(term.replace("|", ":").split(":")) - {"intercept"})
                for item in ["E1", "E4"] if outcome == "fungible A" else [outcome]:
                    # "A or B" is A + B - A:B, and so on by inclusion and exclusion.
                    for subset in subsets(attributes)[1:] if "|" in term else [frozenset(attributes)]:
                        values[g, part, item, subset] = value * (-1) ** ((len(subset) - 1) * ("|" in term))
    return values


@pytest.mark.parametrize("item_model", ["dina", "dino", MIXED])
@pytest.mark.parametrize("edges", [None, [("A", "B"), ("A", "C")]])
def test_likelihood_of_reduced_models(item_model, edges):
    answers, labels = cases.noise(20, missing=0.1), cases.labels(20)
    model = cases.model(answers, item_model=item_model, hierarchy=edges, group=labels)
    point = np.random.default_rng(0).normal(size=model.n_parameters)
    log_density, output = evaluate(model, point)
    values, obvious = as_lcdm(model, model.label(output), 2), Obvious(cases.Q, 2, lambda *_: True, edges)
    expected = [obvious.log_likelihood(values, n % 2, row) for n, row in enumerate(answers.to_numpy())]
    prior_alone = evaluate(model.without(np.ones(20, dtype=bool)), point)[0]
    assert log_density - prior_alone == pytest.approx(sum(expected), abs=1e-8, rel=0)
    np.testing.assert_allclose(
        model.log_likelihood(model.label(output), model.observations.pattern)[0], expected
    )


def test_a_reduced_items_prior_is_a_normal_and_a_half_normal():
    model = cases.model(cases.noise(5), item_model="dino", hierarchy=[])
    output = evaluate(model, np.random.default_rng(0).normal(size=model.n_parameters))[1]
    values = output["coefficient"].ravel()
    expected = (
        stats.norm.logpdf(values[:18:2], -np.log(3), 2).sum() + stats.norm.logpdf(values[18:], 0, 2).sum()
    )
    assert output["log_prior"].item() == pytest.approx(
        expected + stats.halfnorm.logpdf(values[1:18:2], 0, 2).sum()
    )


@pytest.mark.parametrize(
    ("edges", "strict", "unlabelled"),
    [(None, False, 0), ([("A", "B"), ("A", "C")], True, 3), ([("C", "A")], False, 3)],
)
def test_density_with_predictors(edges, strict, unlabelled):
    rng = np.random.default_rng(0)
    answers, labels = cases.noise(20, missing=0.1), cases.labels(20, unlabelled=unlabelled)
    frame = answers.assign(
        age=rng.normal(40, 10, 20), town=rng.choice(["x", "y"], 20), w=rng.uniform(1, 2, 20)
    )
    options = {"hierarchy": edges, "strict": strict, "group": labels, "weights": "w"}
    model = cases.model(frame, predictors="age + town", **options)
    point = rng.normal(size=model.n_parameters)
    log_density, output = evaluate(model, point)
    posterior = model.label(output)
    values, obvious = as_lcdm(model, posterior, 2), Obvious(cases.Q, 2, lambda *_: True, edges, strict)
    z = np.column_stack([frame.age, frame.town == "y"])
    shifts = (z - z.mean(axis=0)) @ posterior["network_slope"].values[0, 0].T
    shares = posterior["group_share"].values.ravel() if unlabelled else None
    expected = []
    for label, row, shift in zip(labels, answers.to_numpy(), shifts, strict=True):
        intercepts = [(0, "network", attribute, frozenset()) for attribute in "ABC"]
        own = values | {key: values[key] + by for key, by in zip(intercepts, shift, strict=True)}
        expected.append(obvious.log_likelihood(own, label and "ab".index(label), row, shares))
    slopes = posterior["network_slope"].values * [frame.age.std(ddof=0), 1]
    others = evaluate(cases.model(frame, **options).without(np.ones(20, dtype=bool)), point[:-6])[0]
    total = frame.w / frame.w.mean() @ expected + stats.norm.logpdf(slopes, 0, 2).sum() + others
    assert log_density == pytest.approx(total, abs=1e-8, rel=0)
    np.testing.assert_allclose(model.log_likelihood(posterior, model.observations.pattern)[0], expected)


def test_predictors_are_recovered_and_used_for_new_rows():
    age = np.random.default_rng(0).normal(40, 10, 500).round()
    blank = pd.DataFrame(np.nan, range(500), cases.SIMPLE_Q.index).assign(age=age)
    design = cases.model(blank, cases.SIMPLE_Q, hierarchy="A -> B", predictors="age")
    simulated = design.simulate(cases.SIMPLE_ITEMS, cases.SIMPLE_NETWORK, slopes={"A": {"age": 0.1}}, seed=1)
    frame = simulated.responses.assign(age=age)
    fit = design.update(data={"X": frame, "Q": cases.SIMPLE_Q}).fit(seed=1)
    table = fit.regression()
    assert (abs(table["mean"] - [0.1, 0]) < 4 * table.sd).all() and table.flagged[0]
    pd.testing.assert_frame_equal(fit.scores(frame.head(5)), fit.scores().head(5))
    slope = fit.posterior["network_slope"].values[..., 0, 0, None]
    intercept = fit.posterior["network_coefficient"].values[..., :1]
    chance = expit(intercept + slope * (age - age.mean()))
    assert fit.prevalence()["mean"][0] == pytest.approx(chance.mean())
    assert fit.scores(blank.head(1), draws=10**6).A[0] == pytest.approx(chance[..., 0].mean())
    assert "age" in str(fit) and fit.loo().ok


def test_tables_of_mixed_items_in_two_groups():
    fit = cases.model(cases.noise(60), item_model=MIXED, group=cases.labels(60), hierarchy=[]).fit(seed=1)
    probabilities = fit.item_probabilities().set_index(["item", "profile", "group"])["mean"]
    rates = fit.slip_guess().set_index(["item", "parameter", "group"])["mean"]
    assert "E9" not in rates and probabilities["E1"].equals(probabilities["E4"])
    assert rates["E7", "slip", "b"] == pytest.approx(1 - probabilities["E7", "010", "b"])
    assert rates["E8", "guess", "b"] == pytest.approx(probabilities["E8", "010", "b"])
    gain = probabilities["E9", "111", "a"] - probabilities["E9", "000", "a"]
    assert fit.discrimination().query("item == 'E9'")["mean"].iloc[0] == pytest.approx(gain)
    assert list(fit.dif()["item"][:3]) == ["fungible A", "fungible A", "E2"]
    assert (
        list(fit.dif(by="item")["item"])
        == list(fit.item_parameters()["item"].unique())
        == list(cases.Q.index)
    )
    assert list(fit.dif().query("item == 'E7'").term) == ["intercept", "A|B"]


@pytest.mark.parametrize(
    ("given", "message"),
    [("gdina", "item model 'gdina'"), ({"E0": "dina"}, "item 'E0'"), (["dina"], "map items")],
)
def test_bad_item_models(given, message):
    with pytest.raises(stanmi.InputError, match=message):
        cases.model(cases.noise(5), item_model=given)


def test_fungible_mdm_agrees_with_cdm_and_shares_the_free_models_scale(shared):
    stored = shared.reference("dcm_mdm")["fits"]
    fungible = load(shared, "mdm", item_model="fungible").fit(seed=1)
    assert standardised_gaps(fungible, stored["fungible"]).abs().max() < 0.5
    prevalence = fungible.prevalence().iloc[0]
    assert abs(prevalence["mean"] - stored["fungible"]["prevalence"][0][1]) < 0.5 * prevalence.sd
    table = stanmi.compare({"fungible": fungible, "two_class": fungible.update(item_model="lcdm")})
    # LOO is about the maximised log likelihood less the parameters. A stray binomial term would add 110.
    expected = [stored[name]["loglik"] - stored[name]["n_parameters"] for name in table.model]
    np.testing.assert_allclose(table.elpd, expected, atol=2)
    assert table.ok.all() and table.log_bf[1] == 0

    # Three parameters are few enough to integrate on a grid.
    correct = fungible.model.observations.responses.sum(axis=1).value_counts()
    low, main, rate = np.ix_(np.arange(-12, 3, 0.1), np.arange(0.05, 12, 0.1), np.arange(-4, 6, 0.1))
    density = (
        stats.norm.logpdf(low, -np.log(3), 2)
        + stats.halfnorm.logpdf(main, 0, 2)
        + stats.norm.logpdf(rate, 0, 2)
    )
    for k, people in correct.items():
        classes = [
            log_expit(r) + k * log_expit(x) + (4 - k) * log_expit(-x)
            for r, x in [(-rate, low), (rate, low + main)]
        ]
        density = density + people * np.logaddexp(*classes)
    assert table.log_ml[0] == pytest.approx(np.log(np.exp(density).sum() * 0.1**3), abs=0.05)


@pytest.mark.slow
@pytest.mark.parametrize("item_model", ["dina", "dino"])
def test_ecpe_agrees_with_cdm(shared, item_model):
    fit = load(shared, "ecpe", item_model=item_model).fit(seed=1)
    gaps = standardised_gaps(fit, shared.reference("dcm_ecpe")["fits"][item_model])
    assert fit.diagnostics().ok and gaps.abs().max() < 0.5
