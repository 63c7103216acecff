import io

import numpy as np
import pandas as pd
import polars as pl
import pytest

from stanmi import InputError, InputWarning
from stanmi.linking import align, haberman
from tests.linking.population import EVERYWHERE, MEANS, NONE, PARTIAL, SDS, Population, cells, rho

FILES = ["linking_ess2005", "linking_pisa06"]
METHODS = [align, haberman]


def matrices(reference):
    return [
        pd.DataFrame(reference[name], reference["groups"], reference["items"])
        for name in ("loadings", "intercepts")
    ]


@pytest.fixture
def frames():
    return Population(PARTIAL).configural()


@pytest.mark.parametrize("name", FILES)
def test_alignment_equals_sirt(shared, name):
    reference = shared.reference(name)
    fits = [fit for fit in reference["alignment"] if fit["variant"] != "first_sd_fixed"]
    assert len(fits) >= 7
    for fit in fits:
        weights = np.sqrt(reference["n"]) if fit["weights"] == "sqrt_n" else None
        ours = align(*matrices(reference), fit["power"], fit["eps"], weights, form=fit["variant"])
        np.testing.assert_allclose(ours.means, fit["mean"], atol=1e-3)
        np.testing.assert_allclose(ours.sds, fit["sd"], atol=1e-3)
        assert ours.objective == pytest.approx(fit["objective"], rel=1e-8)
        assert ours.r_squared["loadings"] == pytest.approx(fit["r2"]["loadings"], abs=1e-5)
        # In its other form, sirt's R-squared aligns the intercepts with loadings that are not aligned.
        if fit["variant"] == "log_loadings":
            assert ours.r_squared["intercepts"] == pytest.approx(fit["r2"]["intercepts"], abs=1e-6)


def haberman_steps(loadings, intercepts, form, power, means, sds, loading, location):
    first = np.log(loadings / np.outer(sds, loading))
    aligned = loadings / np.array(sds)[:, None]
    means = np.array(means)[:, None]
    second = intercepts - means * aligned if form == "intercepts" else means - intercepts / aligned
    return rho(first, power).sum(), rho(second - np.array(location), power).sum()


@pytest.mark.parametrize("name", FILES)
def test_haberman_equals_sirt_or_is_lower(shared, name):
    reference = shared.reference(name)
    data = [np.array(reference[name]) for name in ("loadings", "intercepts")]
    for fit in reference["haberman"]:
        form, power = fit["on"], fit["power"]
        ours = haberman(*matrices(reference), power, form=form)
        loading, intercept = ours.common.to_numpy().T
        location = intercept if form == "intercepts" else -intercept / loading
        our_steps = haberman_steps(*data, form, power, ours.means, ours.sds, loading, location)
        theirs = haberman_steps(
            *data, form, power, *(fit[k] for k in ("mean", "sd", "common_loading", "common_location"))
        )
        assert ours.objective == pytest.approx(sum(our_steps), rel=1e-10)
        same = np.allclose([ours.means, ours.sds], [fit["mean"], fit["sd"]], atol=1e-3, rtol=0)
        assert same or (power < 2 and our_steps[0] < theirs[0])
        # The SDs are data to the second step, so it is compared at the same ones.
        rescaled = np.array(fit["mean"]) * (ours.sds.to_numpy() / fit["sd"] if form == "intercepts" else 1)
        rival = haberman_steps(*data, form, power, rescaled, ours.sds, loading, fit["common_location"])
        assert same or our_steps[1] < rival[1]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("power", [0, 0.5, 1, 1.5, 2])
def test_invariant_items_give_the_true_values_with_missing_cells(method, power):
    gaps = cells(a_x1=1, b_x2=1, b_x3=1, d_x6=1) == 1
    result = method(*(frame.mask(gaps) for frame in Population(NONE).configural()), power)
    np.testing.assert_allclose([result.means, result.sds], [MEANS, SDS], atol=1e-6)
    for residuals in (result.loading_residuals, result.intercept_residuals):
        np.testing.assert_allclose(residuals, np.where(gaps, np.nan, 0), atol=1e-6)
    assert result.converged
    assert "4 absent cells" in repr(result)


@pytest.mark.parametrize("method", METHODS)
def test_groups_joined_only_by_a_chain_are_linked(method):
    chain = np.array([[1, 1, 0, 0, 0, 0], [0, 1, 1, 0, 0, 0], [0, 0, 1, 1, 0, 0], [0, 0, 0, 1, 1, 1]]) == 1
    result = method(*(frame.where(chain) for frame in Population(NONE).configural()))
    np.testing.assert_allclose([result.means, result.sds], [MEANS, SDS], atol=1e-6)


@pytest.mark.parametrize("power", [0, 0.01, 0.1])
def test_small_powers_do_not_give_up_a_group_to_shrink_the_rest(power):
    rng = np.random.default_rng(0)
    for groups, items in [(3, 2), (3, 3), (5, 4), (10, 2), (12, 3)] * 3:
        loadings = 0.7 * np.exp(rng.normal(0, 0.4, (groups, items)))
        sds = align(loadings, rng.normal(size=loadings.shape), power).sds
        ratios = loadings / loadings[0]
        assert sds.between(ratios.min() / 1.5, ratios.max() * 1.5).all()


def test_residuals_single_out_the_deviating_cells(frames):
    np.testing.assert_allclose(align(*frames, eps=1e-6).intercept_residuals, PARTIAL, atol=1e-3)


def test_a_reverse_keyed_item_changes_nothing_in_alignment(frames):
    keys = np.array([-1, 1, 1, -1, 1, 1])
    np.testing.assert_allclose(
        align(*(frame * keys for frame in frames)).means, align(*frames).means, atol=1e-6
    )


@pytest.mark.parametrize("method", METHODS)
def test_tables_as_people_hold_them_give_one_answer(method, frames):
    loadings, intercepts = frames
    expected = method(loadings, intercepts).means
    numbered = [frame.reset_index(drop=True).rename(lambda g: g + 1).rename_axis("wave") for frame in frames]
    variants = [
        (loadings, intercepts.iloc[::-1, ::-1]),
        (loadings, intercepts.to_numpy()),
        (loadings.to_numpy(), intercepts),
        (loadings.to_numpy().tolist(), intercepts.to_numpy()),
        (loadings.astype(str), intercepts.rename(columns=str.upper)),
        [pd.read_csv(io.StringIO(frame.to_csv())) for frame in frames],
        [frame.reset_index() for frame in numbered],
        [pd.read_csv(io.StringIO(frame.reset_index().to_csv())) for frame in numbered],
        [pl.DataFrame(frame.rename_axis("nation").reset_index().to_dict("list")) for frame in frames],
    ]
    for variant in variants:
        np.testing.assert_allclose(method(*variant).means, expected, atol=1e-9)
    assert list(method(*variants[-1]).means.index) == list(expected.index)
    assert list(method(*variants[-2]).means.index) == [1, 2, 3, 4]


def test_reference_and_weights_follow_their_labels():
    frames = Population(EVERYWHERE).configural()
    weights = pd.Series([1, 2, 3, 4], frames[0].index)
    expected = align(*(frame.loc[["c", "a", "b", "d"]] for frame in frames), 1, weights=[3, 1, 2, 4])
    by_cell = frames[0].mul(0).add(weights, axis=0).iloc[::-1]
    for given in (weights[::-1], weights.to_dict(), weights.to_numpy(), by_cell):
        pd.testing.assert_series_equal(align(*frames, 1, weights=given, reference="c").means, expected.means)
    # A list is positional even if the labels are positions in another order.
    renumbered = [frame.set_axis([3, 2, 1, 0]) for frame in frames]
    np.testing.assert_allclose(align(*renumbered, 1, weights=[1, 2, 3, 4], reference=1).means, expected.means)
    assert (expected.means - align(*frames, 1, reference="c").means).abs().max() > 1e-3


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda a, b: haberman(a.mask(cells(b_x2=1) == 1, -0.1), b), "not positive for 'x2' in group 'b'"),
        (lambda a, b: align(a.mask(cells(c_x1=1) == 1, 0), b, form="log_loadings"), "'x1' in group 'c'"),
        (lambda a, b: align(a, b.rename(index={"d": "e"})), "`intercepts`: 'e'. Only in `loadings`: 'd'"),
        (lambda a, b: align(a, b.drop(columns="x3")), "same items.*'x3'"),
        (lambda a, b: align(a, b.T), "Rows must be groups"),
        (lambda a, b: align(a, b.to_numpy()[:3]), r"shape \(3, 6\)"),
        (lambda a, b: align(a, b.mask(cells(a_x4=1) == 1)), "Only one .* 'x4' in group 'a'"),
        (lambda a, b: align(a.assign(x2=np.nan), b.assign(x2=np.nan)), "No group has values for 'x2'"),
        (lambda a, b: align(a.mul([1, -1, 1, 1], axis=0), b), "group 'b' have the opposite sign"),
        (lambda a, b: align(a.mask(cells(a_x4=1) == 1, np.inf), b), "'x4' holds inf"),
        (lambda a, b: align(a.assign(group=a.index), b.assign(group=b.index)), "'group', which holds labels"),
        (lambda a, b: align(a.rename(index={"b": "a"}), b), "duplicate"),
        (lambda a, b: align(a[:1], b[:1]), "at least two groups"),
        (lambda a, b: align(a, b, power=2.5), "from 0 to 2"),
        (lambda a, b: align(a, b, eps=0), "`eps`"),
        (lambda a, b: align(a, b, form="first_sd_fixed"), "degenerates"),
        (lambda a, b: align(a, b, weights=[1, 1, 0, 1]), "positive.*group 'c'"),
        (lambda a, b: align(a, b, weights=[1, 1]), "2 values"),
        (lambda a, b: align(a, b, reference="z"), "Unknown group 'z'"),
        (lambda a, b: align(np.ones((501, 3)), np.ones((501, 3))), "limits are 500"),
        (lambda a, b: align(np.ones((400, 200)), np.ones((400, 200))), "Haberman"),
    ],
)
def test_bad_input_is_named(frames, call, message):
    with pytest.raises(InputError, match=message):
        call(*frames)


@pytest.mark.parametrize("method", METHODS)
def test_groups_that_share_no_items_are_named(method, frames):
    halves = (np.arange(4) < 2)[:, None] == (np.arange(6) < 3)
    with pytest.raises(InputError, match=r"'c' and 'd' share no items with 'a' and 'b'.*'x4' in group 'c'"):
        method(*(frame.where(halves) for frame in frames))


def test_units_that_eps_swamps_are_reported(frames):
    with pytest.warns(InputWarning, match="least squares"):
        align(*(frame / 100 for frame in frames))
