import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import fastmc
from fastmc import GS1MC, InputError
from fastmc.data.rows import SparseRows
from fastmc.factors import ideal_points
from fastmc.kernels.factors.likelihood_terms import like_evidence
from fastmc.runtime.workers import Workers
from support.polls import made_up_answers, made_up_poll
from tests.helpers import frame

POSITIONS = np.random.default_rng(0).standard_normal((150, 1))


def fitted(ratings, **options):
    return GS1MC(max_iter=1, **options).fit(ratings)


@pytest.fixture(scope="module")
def votes():
    return made_up_poll(POSITIONS, 60, passing=0.1)[0]


def test_abilities_and_difficulties_have_honest_errors():
    answers, abilities, difficulties, slopes = made_up_answers(1000, 200, observed=0.15)
    model = fitted(answers)
    users = model.scores("user")
    items = model.scores("item")
    assert 0.92 < (abs(users.score - abilities) < 1.96 * users.score_se).mean() < 0.97
    assert 0.9 < (abs(items.score - difficulties) < 1.96 * items.score_se).mean() < 0.98
    assert 0.85 < (abs(items.slope - slopes) < 1.96 * items.slope_se).mean() < 0.98


def test_a_named_user_sets_the_sign(votes):
    model = fitted(votes)
    assert (model.scores("item").slope > 0).mean() >= 0.5
    for sign, user in (1, POSITIONS.argmax()), (-1, POSITIONS.argmin()):
        assert sign * np.corrcoef(model.scores(high_user=user).score, POSITIONS[:, 0])[0, 1] > 0.9
    right, left = (model.scores("item", high_user=user) for user in (POSITIONS.argmax(), POSITIONS.argmin()))
    assert_allclose(right, left * [-1, 1, -1, 1])
    with pytest.raises(InputError, match="nobody"):
        model.scores(high_user="nobody")


def test_passes_do_not_count(votes):
    scores = fitted(pd.concat([votes, frame((999, 0, 0))])).scores()
    assert scores.loc[999].tolist() == [0, 1]
    without_passes = fitted(votes.query("rating != 0")).scores()
    assert_allclose(scores.loc[without_passes.index], without_passes, atol=0.01)


def test_stores_threads_and_files_give_the_same_scores(votes, tmp_path):
    model = fitted(votes, n_jobs=1)
    assert_frame_equal(fitted(fastmc.prepare(votes, tmp_path / "store"), n_jobs=3).scores(), model.scores())
    model.save(tmp_path / "model")
    assert_frame_equal(fastmc.load(tmp_path / "model").scores("item"), model.scores("item"))
    model.save(tmp_path / "model", history=False)
    with pytest.raises(InputError, match="history=False"):
        fastmc.load(tmp_path / "model").scores()


@given(st.lists(st.tuples(st.integers(0, 8), st.integers(0, 5), st.integers(-1, 1)), max_size=30))
def test_tiny_tables_have_finite_scores(rows):
    model = fitted(frame(*rows, (0, 9, -1), (1, 8, 1)))
    for kind in "user", "item":
        assert np.isfinite(model.scores(kind)).all(axis=None)
        assert (model.scores(kind).score_se > 0).all()


def test_the_command_writes_both_tables(run, votes):
    votes.to_csv("votes.csv", index=False)
    for _ in range(2):  # the second run replaces the files
        run("scores votes.csv --out users.csv --items-out items.parquet --high-user 3")
    model = fitted(votes)
    assert_frame_equal(pd.read_csv("users.csv", index_col="user"), model.scores(high_user=3))
    assert_frame_equal(pd.read_parquet("items.parquet").set_index("item"), model.scores("item", high_user=3))
    assert len(json.loads(run("scores votes.csv --json")[0])["rows"]) == 150


def test_the_kernels_equal_dense_numpy():
    random = np.random.default_rng(0)
    is_rated = random.random((40, 21)) < 0.8
    liked = random.integers(2, size=is_rated.shape, dtype=np.uint8)
    users = random.uniform([-2, 0.1], [2, 0.6], (40, 2)).astype(np.float32, order="C")
    items = random.uniform([-2, -2, 0.2, -0.1, 0.2], [2, 2, 0.5, 0.1, 0.5], (21, 5)).astype(np.float32, order="C")
    with Workers(1) as workers:
        cells = (index.astype(np.uint32) for index in np.nonzero(is_rated))
        by_user = SparseRows.from_cells(*cells, liked[is_rated], is_rated.shape, workers)
        by_item = by_user.transposed(workers)
        products = ideal_points._products(by_item, users[:, 0].astype(float), workers)
    assert_allclose(products.T, [users[:, 0] @ is_rated, users[:, 0] @ (is_rated * liked)], atol=1e-4)

    nodes, weights = np.polynomial.hermite_e.hermegauss(3)
    x = users[:, :1] + nodes[:, None, None] * users[:, 1:]
    alpha, beta, aa, ab, bb = items.T
    r, w = like_evidence(alpha + beta * x, aa + 2 * x * ab + x * x * bb, liked)

    def mean(terms):
        return np.average(terms, axis=0, weights=weights) * is_rated

    user_sums = np.zeros((40, 2))
    ideal_points._add_sums(by_user, users, user_sums, items, of_items=False)
    expected = [mean(r * beta - w * (ab + x * bb)), mean(w * beta**2)]
    assert_allclose(user_sums.T, np.sum(expected, axis=2), atol=1e-3)

    item_sums = np.zeros((21, 8))
    ideal_points._add_sums(by_item, items, item_sums, users, of_items=True)
    missing = [mean(f * g) - mean(f) * mean(g) for f, g in ((r, r), (r, r * x), (r * x, r * x))]
    expected = [mean(r), mean(r * x), mean(w), mean(w * x), mean(w * x * x), *missing]
    assert_allclose(item_sums.T, np.sum(expected, axis=1), atol=1e-3)
