import itertools
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastmc import UMA, InputError, Ratings, generate_ratings
from fastmc.runtime import memory
from support.dense_uma import centred_matrix, dense_iterations
from tests.attacks.shops import flagged, shop


def dense(data, found, count):
    return list(itertools.islice(dense_iterations(*centred_matrix(data), *found.weights_), count))


def low_rank(found):
    return (found.user_factors_ @ found.item_factors_.T).to_numpy()


@pytest.mark.parametrize("rows", ["user < 25", "item < 25"])
def test_each_iteration_is_the_papers(rows):
    """With so few rows or columns, the subspace is the whole space."""
    data = shop(100, 100).query(rows)
    found = UMA(tau=0.2, alpha=0.01, beta=0.05, tol=0, max_iter=25).fit(data)
    steps = dense(data, found, 25)
    assert_allclose(found.history_.objective, [objective for _, _, objective in steps], rtol=1e-4, atol=1e-3)
    assert_allclose(low_rank(found), steps[-1][0], atol=2e-3)
    assert_allclose(found.attack_part_.toarray(), steps[-1][1], atol=2e-3)
    assert (found.attack_part_.nnz > 0, found.converged_, "NOT converged" in found.summary()) == (True, False, True)


@pytest.mark.parametrize("options", [{"tau": 0.3}, {"tau": 0.2, "alpha": 0, "kappa": 0}], ids=["UMA", "robust PCA"])
def test_the_rank_grows_to_the_optimum(options):
    data, seen = shop(160, 140), []
    found = UMA(**options).fit(data, progress=seen.append)
    x, y, objective = dense(data, found, 300)[-1]
    assert found.converged_
    assert found.objective_ == pytest.approx(objective, rel=1e-4)
    assert found.rank_ == pytest.approx(np.linalg.matrix_rank(x), abs=2)
    assert found.rank_ > 48
    assert_allclose(low_rank(found), x, atol=0.1)
    assert set(np.flatnonzero(np.abs(y).max(axis=1) > 0.02)) <= flagged(found)
    assert len(flagged(found) - set(np.flatnonzero(y.any(axis=1)))) <= 2
    assert [its.number for its in seen] == found.history_.index.tolist() == list(range(1, found.n_iter_ + 1))


@pytest.fixture(scope="module")
def spoiled():
    """Two parties, and one vote that goes against its own."""
    stars = 3 + 2 * np.outer([1, -1] * 100, [1, 1, -1] * 20)
    stars[7, 3] = 5
    return Ratings.from_matrix(stars).to_frame()


@pytest.mark.parametrize(("low", "high"), [(1, 5), (0, 1), (-50, 950)])
def test_a_planted_attack_is_found_in_the_ratings_own_units(spoiled, low, high):
    unit = (high - low) / 4
    found = UMA(tau=0.1, kappa=0, alpha=0, delta=0.01).fit(spoiled.assign(rating=low + unit * (spoiled.rating - 1)))
    assert flagged(found) == {7}
    ((user, item, rating, expected, direction, score),) = found.ratings_.itertuples(index=False)
    assert (user, item, rating, direction) == (7, 3, high, "push")
    assert_allclose([expected, score, found.attack_part_[7, 3]], [low, high - low, high - low], atol=0.1 * unit)
    assert found.users_.reason[7] == f"its rating {high} of item 3 does not fit the low-rank part"
    assert found.items_.index.tolist() == [3]


def test_the_defaults_are_the_papers_until_the_ratings_get_sparse():
    weights = UMA(max_iter=1).fit(shop()).weights_
    assert_allclose(weights[:3], [10 / math.sqrt(600), 10 / 600, 10 / math.sqrt(600)])
    assert weights.delta == pytest.approx(math.sqrt(600 * 400 / 200))
    sparse = generate_ratings(4000, 9000, 9000)
    assert UMA(max_iter=1).fit(sparse).weights_.delta == pytest.approx(math.sqrt(4000 / 7))


def test_where_nobody_can_be_flagged_nobody_is_judged():
    for found in UMA(delta="paper").fit(generate_ratings(4000, 9000, 9000)), UMA().fit(shop(50, 90)):
        assert not found.users_[["judged", "flagged"]].any(axis=None)
        assert "(100.0%) could not be judged" in found.summary()


def test_a_rank_that_outgrows_the_memory_is_refused(monkeypatch):
    ratings, room = Ratings.from_frame(shop()), iter([10**9] * 2)
    monkeypatch.setattr(memory, "_ALWAYS_FITS", 0)
    monkeypatch.setattr(memory, "available_memory", lambda: next(room, 0))
    with pytest.raises(InputError, match=r"UMA at rank \d+, for 1,000 users and items, needs.*Raise delta"):
        UMA().fit(ratings)


@pytest.mark.parametrize(
    "options",
    [
        {"tau": -1},
        {"tau": True},
        {"tol": None},
        {"delta": "auto"},
        {"beta": 0},
        {"tol": np.nan},
        {"max_iter": 0},
        {"alpha": 9, "kappa": 0},
    ],
)
def test_bad_parameters_are_refused(options):
    with pytest.raises(InputError, match=next(iter(options))):
        UMA(**options).fit(shop(50, 90))


def test_progress_must_be_a_function():
    with pytest.raises(InputError, match="progress must be a function"):
        UMA().fit(shop(50, 90), progress=True)
