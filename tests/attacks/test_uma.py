import itertools
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastmc import UMA, InputError, Ratings, generate_ratings
from fastmc.runtime import memory
from support.dense_uma import centred_matrix, dense_iterations
from tests.attacks.shops import flagged, shop


def dense_reference(data, uma, count):
    return list(itertools.islice(dense_iterations(*centred_matrix(data), *uma.weights_), count))


def low_rank(uma):
    return (uma.user_factors_ @ uma.item_factors_.T).to_numpy()


@pytest.mark.parametrize("rows", ["user < 25", "item < 25"])
def test_each_iteration_is_the_papers(rows):
    """With so few rows or columns, the subspace is the whole space."""
    data = shop(100, 100).query(rows)
    uma = UMA(tau=0.2, alpha=0.01, beta=0.05, tol=0, max_iter=25).fit(data)
    steps = dense_reference(data, uma, 25)
    assert_allclose(uma.history_.objective, [step.objective for step in steps], rtol=1e-4, atol=1e-3)
    assert_allclose(low_rank(uma), steps[-1].low_rank, atol=2e-3)
    assert_allclose(uma.attack_part_.toarray(), steps[-1].attack, atol=2e-3)
    assert uma.attack_part_.nnz > 0
    assert not uma.converged_
    assert "NOT converged" in uma.summary()


@pytest.mark.parametrize("options", [{"tau": 0.3}, {"tau": 0.2, "alpha": 0, "kappa": 0}], ids=["UMA", "robust PCA"])
def test_the_rank_grows_to_the_optimum(options):
    data = shop(160, 140)
    reported = []
    uma = UMA(**options).fit(data, progress=reported.append)
    x, y, objective = dense_reference(data, uma, 300)[-1]
    assert uma.converged_
    assert uma.objective_ == pytest.approx(objective, rel=1e-4)
    assert uma.rank_ == pytest.approx(np.linalg.matrix_rank(x), abs=2)
    assert uma.rank_ > 48
    assert_allclose(low_rank(uma), x, atol=0.1)
    assert set(np.flatnonzero(np.abs(y).max(axis=1) > 0.02)) <= flagged(uma)
    assert len(flagged(uma) - set(np.flatnonzero(y.any(axis=1)))) <= 2
    assert [step.number for step in reported] == uma.history_.index.tolist() == list(range(1, uma.n_iter_ + 1))


@pytest.fixture(scope="module")
def parties():
    """Two parties, and one vote that goes against its own."""
    stars = 3 + 2 * np.outer([1, -1] * 100, [1, 1, -1] * 20)
    stars[7, 3] = 5
    return Ratings.from_matrix(stars).to_frame()


@pytest.mark.parametrize(("low", "high"), [(1, 5), (0, 1), (-50, 950)])
def test_a_planted_attack_is_found_in_the_ratings_own_units(parties, low, high):
    unit = (high - low) / 4
    uma = UMA(tau=0.1, kappa=0, alpha=0, delta=0.01).fit(parties.assign(rating=low + unit * (parties.rating - 1)))
    assert flagged(uma) == {7}
    ((user, item, rating, expected, direction, score),) = uma.ratings_.itertuples(index=False)
    assert (user, item, rating, direction) == (7, 3, high, "push")
    assert_allclose([expected, score, uma.attack_part_[7, 3]], [low, high - low, high - low], atol=0.1 * unit)
    assert uma.users_.reason[7] == f"its rating {high} of item 3 does not fit the low-rank part"
    assert uma.items_.index.tolist() == [3]


def test_the_defaults_are_the_papers_until_the_ratings_get_sparse():
    weights = UMA(max_iter=1).fit(shop()).weights_
    assert_allclose(weights[:3], [10 / math.sqrt(600), 10 / 600, 10 / math.sqrt(600)])
    assert weights.delta == pytest.approx(math.sqrt(600 * 400 / 200))
    sparse = generate_ratings(4000, 9000, 9000)
    assert UMA(max_iter=1).fit(sparse).weights_.delta == pytest.approx(math.sqrt(4000 / 7))


def test_where_nobody_can_be_flagged_nobody_is_judged():
    for uma in UMA(delta="paper").fit(generate_ratings(4000, 9000, 9000)), UMA().fit(shop(50, 90)):
        assert not uma.users_[["judged", "flagged"]].any(axis=None)
        assert "(100.0%) could not be judged" in uma.summary()


def test_a_rank_that_outgrows_the_memory_is_refused(monkeypatch):
    ratings = Ratings.from_frame(shop())
    free_bytes = iter([10**9] * 2)  # from the third check on, nothing is free
    monkeypatch.setattr(memory, "_ALWAYS_FITS", 0)
    monkeypatch.setattr(memory, "available_memory", lambda: next(free_bytes, 0))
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
