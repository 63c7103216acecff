import numpy as np
import pytest

from stanmi import InputError
from stanmi.linking import align, compare_means, fit_joint
from tests.linking.population import FORMULA, NONE, Population, cells

# Least squares lifts group b above group d.
population = Population(cells(b_x1=2.0, b_x2=2.0))


def test_disagreement_is_measured():
    sharp, squares = align(*population.configural(), 0.1), align(*population.configural(), 2)
    comparison = compare_means({"sharp": sharp, "squares": squares})
    assert comparison.ranks.T.to_numpy().tolist() == [[3, 2, 4, 1], [3, 1, 4, 2]]
    assert comparison.rank_agreement.loc["sharp", "squares"] == pytest.approx((5 - 1) / 6)
    assert comparison.table.loc["b", "range"] == pytest.approx(squares.means["b"] - sharp.means["b"])
    assert comparison.table.loc["b", ["best_rank", "worst_rank"]].tolist() == [1, 2]
    assert "(group 'b')" in repr(comparison)


def test_a_reversed_factor_is_turned_round():
    loadings, intercepts = Population(NONE).configural()
    comparison = compare_means(
        {"forward": align(loadings, intercepts), "backward": align(-loadings, intercepts)}
    )
    np.testing.assert_allclose(comparison.spread["range"], 0, atol=1e-6)
    assert "'backward' are negated" in repr(comparison)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda r: compare_means({"a": r}, criteria=["loo"]), "cannot be ranked by fit"),
        (lambda r: compare_means({"a": r}).best(), "likelihood unchanged"),
        (lambda r: compare_means([r, r]), "mapping"),
        (lambda r: compare_means({"a": r, "b": r.means}), "Cannot use 'b'. It is a Series"),
        (
            lambda r: compare_means({"all": r, "few": align(*(x[:3] for x in population.configural()))}),
            "Only in 'all': 'd'",
        ),
        (
            lambda r: compare_means({"ML": fit_joint(FORMULA, **population.moments())}, factor="g"),
            "Unknown factor 'g'",
        ),
    ],
)
def test_refusals(call, message):
    with pytest.raises(InputError, match=message):
        call(align(*population.configural()))
