import itertools

import numpy as np
import pytest

from stanmi.executors import Workers
from stanmi.linking import objectives, search
from stanmi.linking.losses import Loss
from stanmi.linking.newton import minimise
from stanmi.linking.objectives import Common, Pairwise
from stanmi.linking.search import lowest, tracked
from tests.linking.population import rho


def slow_value(objective, point, power):
    groups, items = objective.weights.shape
    values, w = objective.values[..., 0], objective.weights
    if objective.slopes is None:
        cells = values / np.exp([-point.sum(), *point])[:, None]
    else:
        cells = values - np.array([0, *point[: groups - 1]])[:, None] * objective.slopes[..., 0]
    if isinstance(objective, Common):
        return np.sum(w * rho(cells - point[groups - 1 :], power, 0.01))
    return sum(
        w[g, i] * w[h, i] * rho(cells[g, i] - cells[h, i], power, 0.01)
        for g, h in itertools.permutations(range(groups), 2)
        for i in range(items)
    )


def dense(objective, matrix):
    if isinstance(objective, Pairwise):
        return matrix
    between = matrix[:-1, :-1]
    return np.block([[np.diag(matrix[:-1, -1]), between], [between.T, np.diag(matrix[-1, :-1])]])


@pytest.mark.parametrize("shape", [(2, 1), (2, 6), (4, 3), (7, 2)])
def test_a_haberman_step_solves_the_whole_system(shape):
    rng = np.random.default_rng(0)
    values, slopes, weights = rng.uniform(0.5, 1, (3, *shape, 1))
    objective, size = Common(values, slopes, weights[..., 0]), sum(shape) - 1
    _, [gradient], _, [bound] = objective.local(rng.normal(size=(1, size)), Loss(0.5, 0.01))
    np.testing.assert_allclose(dense(objective, bound) @ objective.solve(bound, gradient), gradient)
    np.testing.assert_array_equal(dense(objective, objective.identity()), np.eye(size))
    least = np.linalg.eigvalsh(dense(objective, bound))[0]
    assert objective.solve(bound - 1.01 * least * objective.identity(), gradient) is None


@pytest.mark.parametrize("power", [0, 0.25, 0.5, 1, 2])
@pytest.mark.parametrize(("kind", "linear"), [(Pairwise, False), (Pairwise, True), (Common, True)])
def test_value_and_derivatives_equal_the_slow_version(kind, linear, power):
    rng = np.random.default_rng(0)
    values, slopes, weights = rng.uniform(0.5, 1, (3, 4, 3, 1))
    weights[2, 1] = 0
    objective, loss = kind(values, slopes if linear else None, weights[..., 0]), Loss(power, 0.01)
    point = rng.normal(0, 0.2, 6 if kind is Common else 3)
    here, nudges = objective.local(point[None], loss), 1e-6 * np.eye(len(point))
    above, below = objective.local(point + nudges, loss), objective.local(point - nudges, loss)

    assert here.value[0] == pytest.approx(slow_value(objective, point, power), rel=1e-12)
    np.testing.assert_allclose(here.gradient[0], (above.value - below.value) / 2e-6, atol=1e-6)
    np.testing.assert_allclose(
        dense(objective, here.hessian[0]), (above.gradient - below.gradient) / 2e-6, atol=1e-5
    )
    assert np.linalg.eigvalsh(dense(objective, here.bound[0])).min() > 0


@pytest.mark.parametrize(("kind", "starts"), [(Pairwise, 20), (Common, 100)])
def test_search_is_as_low_as_many_random_starts_where_annealing_alone_is_not(kind, starts):
    rng, loss, annealing_lost = np.random.default_rng(3), Loss(0.5, 0.001), 0
    for _ in range(15):
        slopes = rng.uniform(0.4, 1, (5, 5, 1))
        values = rng.normal(size=(5, 1, 1)) * slopes + (rng.random((5, 5, 1)) < 0.5) * rng.normal(
            size=(5, 5, 1)
        )
        objective = kind(values, slopes, np.ones((5, 5)))
        found = lowest(objective, loss, starts)
        scattered = objective.shifts(found.points) + rng.normal(0, 0.7, (5, 200))
        assert (
            found.values[0]
            <= minimise(objective, objective.points(scattered, loss), [loss]).values.min() + 1e-8
        )
        annealing_lost += lowest(objective, loss, 1).values[0] > found.values[0] + 1e-6
    assert annealing_lost


@pytest.mark.parametrize("kind", [Pairwise, Common])
def test_draws_that_change_minimum_are_marked_and_others_are_not(kind):
    rng, loss = np.random.default_rng(0), Loss(0.5, 0.001)
    noise = rng.normal(0, 0.02, (2, 6, 300))

    def track(second_group):
        objective = kind(
            noise + np.array([np.zeros(6), second_group])[..., None], np.ones((2, 6, 300)), np.ones((2, 6))
        )
        with Workers(None) as workers:
            tracks = tracked(objective, loss, 20, workers)
        return objective.shifts(tracks.lowest.points)[1], tracks.jumped[1]

    shifts, jumped = track([0, 0, 0, 1, 1, 1])
    assert 0.3 < np.mean(shifts > 0.5) < 0.7
    assert (jumped == (shifts > 0.5)).all() or (jumped == (shifts < 0.5)).all()
    shifts, jumped = track([0, 0, 0, 0, 0, 1])
    assert np.abs(shifts).max() < 0.1
    assert not jumped.any()


def test_some_of_many_anchors_find_the_minima_that_all_do(monkeypatch):
    rng, loss = np.random.default_rng(0), Loss(0.5, 0.001)
    values = 0.6 * (rng.random((5, 80, 1)) < 0.45) + rng.normal(0, 0.08, (5, 80, 30))
    objective = Pairwise(values, np.ones(values.shape), np.ones((5, 80)))
    with Workers(None) as workers:
        some = tracked(objective, loss, 20, workers).lowest
        monkeypatch.setattr(search, "MOST_ANCHORS", 80)
        np.testing.assert_allclose(some.values, tracked(objective, loss, 20, workers).lowest.values, 1e-6)


def test_some_of_many_cells_start_the_common_values_as_well_as_all(monkeypatch):
    rng, loss = np.random.default_rng(0), Loss(0.5, 0.001)
    values = 0.6 * (rng.random((80, 6, 1)) < 0.4) + rng.normal(0, 0.05, (80, 6, 1))
    objective = Common(values, np.ones(values.shape), 1.0 * (rng.random((80, 6)) < 0.9))
    some = lowest(objective, loss, 100).values
    monkeypatch.setattr(objectives, "MOST_CENTRES", 80)
    np.testing.assert_allclose(some, lowest(objective, loss, 100).values, 1e-9)
