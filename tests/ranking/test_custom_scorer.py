"""A scorer from outside the package works in `recommend` and in `evaluate`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastmc import InputError, evaluate, load
from fastmc.ranking.scorer import Scorer, ScoreRule
from tests.helpers import p_like


class EmbeddingScorer(Scorer):
    """A user is the sum of the items that the user has rated."""

    def __init__(self, embeddings):
        self.embeddings = embeddings

    def item_vectors(self, rows):
        return self.embeddings[rows]

    def query_vectors(self, queries, workers):
        seen = queries.seen.to_sparse_rows()
        vectors = np.zeros((seen.n_rows, self.embeddings.shape[1]))
        np.add.at(vectors, seen.row_numbers(), self.embeddings[seen.columns])
        return vectors


@pytest.fixture
def scorer():
    return EmbeddingScorer(np.random.default_rng(0).random((120, 5)))


def dense_scores(model, train, scorer):
    """A frame of users by items, with -inf where the item is rated."""
    users = model.user_factors_.index
    items = model.item_factors_.index
    rated = pd.crosstab(train.user, train.item).loc[users, items].to_numpy()
    scores = rated @ scorer.embeddings @ scorer.embeddings.T
    if scorer.rule == ScoreRule.DOT_TIMES_LIKE:
        all_pairs = pd.MultiIndex.from_product([users, items]).to_frame()
        scores *= p_like(model, all_pairs).reshape(scores.shape)
    return pd.DataFrame(np.where(rated, -np.inf, scores), users, items)


@pytest.mark.parametrize("rule", [ScoreRule.DOT, ScoreRule.DOT_TIMES_LIKE])
def test_its_lists_are_those_of_dense_numpy(model, train, scorer, rule):
    scorer.rule = rule
    scores = dense_scores(model, train, scorer)
    best = np.argsort(-scores.to_numpy(), axis=1)[:, :4]

    lists = model.recommend(n=4, by=scorer)

    assert_array_equal(lists.item, scores.columns[best.ravel()])
    assert_allclose(lists.score, np.take_along_axis(scores.to_numpy(), best, axis=1).ravel(), rtol=1e-5)
    assert_array_equal(lists.p_like, p_like(model, lists))


def test_its_figures_are_those_of_dense_numpy(model, train, held_out, scorer):
    scores = dense_scores(model, train, scorer)
    recalls = []
    for user, likes in held_out[held_out.rating >= 4].groupby("user").item:
        recalls.append(likes.isin(scores.loc[user].nlargest(10).index).mean())

    result = evaluate(model, held_out, by=scorer)

    assert result["recall"] == pytest.approx(np.mean(recalls))
    assert result["log_loss"] == evaluate(model, held_out)["log_loss"]


def test_it_works_with_candidates_exclusions_and_unknown_users(model, train, scorer):
    ranked = dense_scores(model, train, scorer).loc["u1"].nlargest(6).index
    lists = model.recommend(["new", "u1"], 2, by=scorer, candidates=ranked[1:], exclude={"u1": [ranked[2]]})
    assert lists.score[:2].tolist() == [0, 0]
    assert lists.item[2:].tolist() == [ranked[1], ranked[3]]


def test_without_a_history_it_sees_the_excluded_pairs(model, train, scorer, tmp_path):
    model.save(tmp_path / "model", history=False)
    lists = load(tmp_path / "model").recommend(by=scorer, exclude=train)
    pd.testing.assert_frame_equal(lists, model.recommend(by=scorer))


def test_a_change_to_it_takes_effect(model, scorer):
    before = model.recommend("u1", by=scorer)
    scorer.embeddings = 2 * scorer.embeddings
    assert_allclose(model.recommend("u1", by=scorer).score, 4 * before.score)


@pytest.mark.parametrize("method", ["item_vectors", "query_vectors"])
def test_vectors_of_the_wrong_shape_are_refused(model, scorer, method):
    setattr(scorer, method, lambda *_: np.ones((1, 7)))
    with pytest.raises(InputError, match=f"{method} must return the shape"):
        model.recommend(by=scorer)
