"""Real data, against the R package CDM and against known true values."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

import stanmi
from stanmi.dcm.tables import Tables

LINEAR = "lexical -> cohesive -> morphosyntactic"


def load(shared, name, **options):
    data = {"X": shared.csv(f"{name}/responses"), "Q": shared.csv(f"{name}/qmatrix")}
    return stanmi.DCM("X ~ Q", data, **options)


def log_likelihood_at(model, stored):
    """Solve for the coefficients that give CDM's probabilities, then evaluate our likelihood at them."""
    order = [stored["classes"].index(profile) for profile in model.network.profile_names]
    design, cell = model.coefficients.cells
    n_items, mastery = len(model.items), model.network.mastery
    target = np.zeros(design.shape[0])
    for g, prevalence in enumerate(np.array(stored["prevalence"])[:, order]):
        target[cell[g, :, :n_items]] = logit(np.clip(stored["item_probability"], 1e-14, 1 - 1e-14))[
            :, order
        ].T
        for k, cells in enumerate(cell[g, :, n_items:].T):
            for one in np.unique(cells[cells >= 0]):
                has, lacks = (prevalence[(cells == one) & (mastery[:, k] == x)].sum() for x in (1, 0))
                target[one] = np.log((has + 1e-30) / (lacks + 1e-30))
    used = np.unique(cell[cell >= 0])
    values = np.linalg.lstsq(design.toarray()[used], target[used])[0]
    tables = Tables(
        model.coefficients, values[None], np.zeros((1, len(model.groups))), np.empty((1, mastery.shape[1], 0))
    )
    return tables.mixture().log_likelihood(model.patterns, model.patterns.of_row).sum()


@pytest.mark.parametrize(
    ("data", "name", "options"),
    [
        ("ecpe", "lcdm", {}),
        ("ecpe", "lcdm_linear_hierarchy", {"hierarchy": LINEAR, "strict": True}),
        ("ecpe", "dina", {"item_model": "dina"}),
        ("ecpe", "dino", {"item_model": "dino"}),
        ("fraction", "dina", {"item_model": "dina"}),
        ("fraction", "dino", {"item_model": "dino"}),
        ("mdm", "two_class", {}),
        ("mdm", "fungible", {"item_model": "fungible"}),
        ("timss07", "pooled", {}),
        ("timss07", "invariant_items", {"group": "girl", "invariance": "measurement"}),
        ("dtmr_simulated", "lcdm", {}),
    ],
)
def test_log_likelihood_at_cdms_estimates(shared, data, name, options):
    stored = shared.reference(f"dcm_{data}")["fits"][name]
    assert log_likelihood_at(load(shared, data, **options), stored) == pytest.approx(
        stored["loglik"], abs=1e-4
    )


@pytest.mark.parametrize("girl", [0, 1])
def test_log_likelihood_of_each_timss_group(shared, girl):
    stored = shared.reference("dcm_timss07")["fits"][f"separate_girl_{girl}"]
    X, Q = shared.csv("timss07/responses").query(f"girl == {girl}"), shared.csv("timss07/qmatrix")
    model = stanmi.DCM("X ~ Q", {"X": X, "Q": Q})
    assert log_likelihood_at(model, stored) == pytest.approx(stored["loglik"], abs=1e-4)


def standardised_gaps(fit, stored):
    table = fit.item_probabilities()
    theirs = pd.DataFrame(stored["item_probability"], fit.model.items, stored["classes"]).stack()
    return (
        table["mean"] - theirs.loc[list(zip(table["item"], table.profile, strict=True))].to_numpy()
    ) / table.sd


def test_mdm_converges_and_agrees_with_cdm(shared):
    fit = load(shared, "mdm").fit(seed=1)
    assert fit.diagnostics().ok
    # With 142 people the default priors pull CDM's guessing rates of 0.03 inwards, so compare without them.
    wide = fit.update(priors={"item_intercept": 5, "item_main": 5})
    assert standardised_gaps(wide, shared.reference("dcm_mdm")["fits"]["two_class"]).abs().max() < 1


@pytest.mark.slow
def test_ecpe_strict_hierarchy_agrees_with_cdm(shared):
    fit = load(shared, "ecpe", hierarchy=LINEAR, strict=True).fit(seed=1)
    assert fit.diagnostics().ok
    gaps = standardised_gaps(fit, shared.reference("dcm_ecpe")["fits"]["lcdm_linear_hierarchy"])
    assert gaps.abs().max() < 1
    assert gaps.abs().median() < 0.25


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize(("data", "options"), [("ecpe", {}), ("timss07", {"group": "girl"})])
def test_default_fits_converge(shared, data, options, seed):
    assert load(shared, data, **options).fit(seed=seed).diagnostics().ok


@pytest.mark.slow
def test_dtmr_recovers_its_true_values(shared):
    fit = load(shared, "dtmr_simulated").fit(seed=1)
    assert fit.diagnostics().ok
    items = shared.csv("dtmr_simulated/true_items", index_col="item").fillna(0)
    table = fit.item_parameters()
    truth = np.array(
        [
            items.loc[item].get(term.replace(":", "__"), 0)
            for item, term in zip(table["item"], table.term, strict=True)
        ]
    )
    # A true value of 0 on the monotonicity bound cannot be inside an interval.
    inside = truth != 0
    covered = ((table.lower <= truth) & (truth <= table.upper))[inside]
    assert covered.mean() >= 0.95 - 3 * np.sqrt(0.95 * 0.05 / len(covered))
    structure = shared.csv("dtmr_simulated/true_structural")
    profiles = structure[fit.model.q.columns].astype(str).agg("".join, axis=1)
    prevalence = fit.prevalence(by="profile").set_index("profile").loc[profiles]
    assert (abs(prevalence["mean"] - structure.class_probability.to_numpy()) < 3.5 * prevalence.sd).all()
    mastered = shared.csv("dtmr_simulated/true_profiles")[fit.model.q.columns]
    probability = fit.scores()[fit.model.q.columns]
    claimed = np.maximum(probability, 1 - probability).mean()
    assert (abs(((probability > 0.5) == mastered).mean() - claimed) < 3.5 * np.sqrt(0.1 * 0.9 / 990)).all()
