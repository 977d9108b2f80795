import copy
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score

from fastmc import GS1MC, InputError, Ratings, generate_ratings, load, metrics
from support import dense_kernels
from support.polls import made_up_poll
from tests.helpers import frame, loss, p_like


def test_predictions_come_close_to_the_truth():
    data = generate_ratings(200_000, 1000, 800, rank=4, with_truth=True)
    model = GS1MC().fit(data[20_000:])
    test = data[:20_000]
    best = metrics.log_loss(test.rating.to_numpy() == 1, test.p_like.to_numpy())
    assert model.converged_
    assert loss(model, test, 1) < best + 0.025
    assert metrics.calibration_error(test.rating.to_numpy(), p_like(model, test)) < 0.015
    bounds = model.predict_frame(test, interval=0.9)
    assert 0.84 < test.p_like.between(bounds.p_low, bounds.p_high).mean() < 0.96


@pytest.mark.parametrize("rank", [3, 25])
def test_intervals_allow_for_factors_that_sparse_ratings_cannot_show(rank):
    data = generate_ratings(25_000, 2000, 1000, rank=rank, with_truth=True)
    test = data[:5000]
    bounds = GS1MC().fit(data[5000:]).predict_frame(test, interval=0.9)
    assert 0.84 < test.p_like.between(bounds.p_low, bounds.p_high).mean() < 0.96


def test_intervals_widen_where_many_factors_are_barely_found():
    votes, p_agree = made_up_poll(np.random.default_rng(1).normal(size=(500, 20)), 400, slope=0.35, observed=0.4)
    test = votes.sample(3000, random_state=0)
    bounds = GS1MC().fit(votes.drop(test.index)).predict_frame(test, interval=0.9)
    assert 0.84 < pd.Series(p_agree[test.user, test.item]).between(bounds.p_low, bounds.p_high).mean() < 0.96


@pytest.mark.parametrize("seed", range(3))
def test_coin_flips_are_not_taken_for_tastes(seed):
    random = np.random.default_rng(seed)
    users, items = np.nonzero(random.random((200, 800)) < 0.2)
    model = GS1MC().fit(np.column_stack([users, items]), random.random(len(users)) < 0.5)
    assert p_like(model, np.indices((200, 800)).reshape(2, -1).T).std() < 0.035


def test_predict_proba_is_the_formula(model, train):
    fitted = model.model_
    rows = fitted.users.rows_of(train.user.to_numpy(object)), fitted.items.rows_of(train.item.to_numpy(object))
    expected = dense_kernels.probabilities(fitted.users.side, fitted.items.side)[rows]
    assert_allclose(model.predict_proba(train), np.column_stack([1 - expected, expected]), atol=1e-5)


def test_every_kind_of_input_gives_one_model(thumbs):
    data = thumbs.head(20_000)
    pairs = data[["user", "item"]]
    inputs = [
        (Ratings.from_frame(data),),
        (pl.from_pandas(data),),
        (pa.table(data),),
        (data.to_numpy(),),
        (scipy.sparse.coo_array((data.rating, (data.user, data.item))).tocsr(),),
        (pairs, data.rating),
        (pairs.to_numpy(), data.rating.tolist()),
        (pl.from_pandas(pairs), pl.Series(data.rating)),
    ]
    model = GS1MC(max_iter=5).fit(data)
    for arguments in inputs:
        assert_array_equal(p_like(clone(model).fit(*arguments), pairs), p_like(model, pairs))
    for query in data, pairs.iloc[:, ::-1], pairs.to_numpy(), pl.from_pandas(data), pa.table(pairs), pairs.astype(str):
        assert_array_equal(p_like(model, query), p_like(model, pairs))
    ratings = Ratings.from_frame(data)
    assert_array_equal(p_like(model, ratings), p_like(model, ratings.to_frame()))


def test_queries_use_the_column_names_of_the_fit(model, train):
    renamed = train.set_axis(["who", "what", "how"], axis=1)
    assert_array_equal(p_like(GS1MC().fit(renamed), renamed.iloc[:, ::-1]), p_like(model, train))


@pytest.mark.parametrize("labels", [(0, 1), (-1, 1), (False, True), ("dislike", "like"), (0.5, 1.5)])
def test_predict_answers_in_the_callers_labels(train, labels):
    y = np.array(labels)[(train.rating >= 4).astype(int)]
    model = GS1MC().fit(train[["user", "item"]], y)
    predicted = model.predict(train)
    assert predicted.tolist() == [labels[int(p > 0.5)] for p in p_like(model, train)]
    assert type(predicted.tolist()[0]) is type(labels[0])
    assert model.score(train[["user", "item"]], y) == np.mean(predicted == y)


@pytest.mark.parametrize(("like", "dislike"), [("ham", "spam"), (1, 6), (0, 1), (2, 1)])
def test_a_model_remembers_the_callers_codes(train, like, dislike):
    coded = train.assign(rating=np.where(train.rating >= 4, like, dislike))
    model = GS1MC().fit(Ratings.from_frame(coded, likes=[like], dislikes=[dislike]))
    assert model.score(coded) == np.mean(model.predict(coded) == coded.rating) > 0.7


def test_predict_answers_in_booleans_for_stars(model, train):
    assert model.predict(train).dtype == bool
    assert model.predict_proba(train[:0]).shape == (0, 2)


def test_the_seed_matters_and_threads_change_no_list(model, train, thumbs):
    assert not np.array_equal(p_like(GS1MC(random_state=1).fit(train), train), p_like(model, train))
    large = GS1MC(max_iter=2, n_jobs=1).fit(thumbs)
    pd.testing.assert_frame_equal(large.recommend(n=3), large.set_params(n_jobs=3).recommend(n=3))


def test_every_query_notices_swapped_columns_unless_the_estimator_allows_strangers(model, train):
    swapped = train.rename(columns={"user": "item", "item": "user"})
    for use in model.predict, model.score:
        with pytest.raises(InputError, match="None of the 120 users"):
            use(swapped)
    assert copy.copy(model).set_params(allow_unknown=True).predict(swapped).shape == (len(train),)


def test_a_failed_fit_leaves_the_old_model(model, train):
    kept = copy.copy(model)
    with pytest.raises(InputError):
        kept.fit(train.assign(rating=1))
    assert kept.model_ is model.model_


def test_max_iter_is_the_default_fit_cut_short(model, train):
    seen = []
    short = GS1MC(max_iter=4).fit(train, progress=seen.append)
    assert [sweep.loss for sweep in seen] == short.loss_curve_ == model.loss_curve_[:4]
    assert (short.n_iter_, short.converged_, model.converged_) == (4, False, True)


@pytest.mark.parametrize("rank", [2, 14, 15, 62, 256])
def test_spare_factors_do_little_harm(model, train, held_out, rank):
    fitted = GS1MC(rank=rank).fit(train)
    assert fitted.user_factors_.shape == (300, 1 + rank)
    assert loss(fitted, held_out) < loss(model, held_out) + 0.01


def test_the_rank_grows_while_every_factor_earns_its_place(model):
    random = np.random.default_rng(0)
    z = random.normal(size=(700, 22)) @ random.normal(size=(22, 600)) / 2
    data = Ratings.from_matrix(random.logistic(size=z.shape) < z).to_frame().sample(frac=1, random_state=0)
    grown, fixed = (GS1MC(rank=rank).fit(data[20_000:]) for rank in (None, 14))
    assert (model.rank_, fixed.rank_, grown.rank_) == (14, 14, 30)
    assert loss(grown, data[:20_000], 1) < loss(fixed, data[:20_000], 1) - 0.05


def test_grades_help_where_they_carry_something_and_do_no_harm_elsewhere(model, train, held_out):
    binary = loss(GS1MC(graded=False).fit(train), held_out)
    assert loss(model, held_out) < binary - 0.003
    random = np.random.default_rng(0)
    liked = train.rating >= 4
    noise = np.where(liked, random.integers(4, 6, len(train)), random.integers(1, 4, len(train)))
    assert loss(GS1MC().fit(train.assign(rating=noise)), held_out) < binary + 0.002


def test_who_rated_what_helps_where_choice_follows_taste_and_does_no_harm_elsewhere(model, train, held_out):
    random = np.random.default_rng(0)
    affinity = random.normal(size=(1500, 2)) @ random.normal(size=(2, 300))
    users, items = np.nonzero(random.random(affinity.shape) < 0.04 * np.exp(affinity.clip(max=2) / 1.5))
    liked = random.logistic(size=len(users)) < affinity[users, items] - 1
    data = pd.DataFrame({"user": users, "item": items, "rating": liked}).sample(frac=1, random_state=0)
    with_it, without = (loss(GS1MC(who_rated_what=use).fit(data[4000:]), data[:4000], 1) for use in (True, False))
    assert with_it < without - 0.01
    assert loss(model, held_out) < loss(GS1MC(who_rated_what=False).fit(train), held_out) + 0.002


def test_separable_votes_settle():
    random = np.random.default_rng(0)
    votes = Ratings.from_matrix(np.outer(random.normal(size=60), random.normal(size=200)) > random.normal(size=200))
    model = GS1MC().fit(votes)
    assert model.converged_
    assert model.score(votes) > 0.97
    assert 0 < p_like(model, votes).min() < p_like(model, votes).max() < 1


@given(
    st.lists(st.tuples(st.integers(0, 3), st.integers(0, 5), st.integers(1, 5)), max_size=20),
    st.sampled_from([1, 3, 14, 40]),
    st.sampled_from(["variational", "map"]),
)
def test_tiny_data_gives_sensible_probabilities(rows, rank, solver):
    data = frame(*rows, (0, 0, 1), (0, 1, 5))
    model = GS1MC(rank=rank, solver=solver, scale=(1, 5)).fit(data)
    everything = np.indices((5, 7)).reshape(2, -1).T
    for fitted in model, model.fold_in(frame((9, 0, 5), (0, 9, 1))), clone(model).fit(data, init=model):
        assert (np.abs(p_like(fitted, everything) - 0.5) < 0.49).all()
        assert np.isfinite(fitted.recommend([0, 77]).score).all()
        assert np.isfinite(fitted.similar_items().score).all()


def test_a_row_of_only_likes(train):
    fan = frame(*[("fan", f"i{item}", 5) for item in range(100)])
    assert 0.8 < p_like(GS1MC().fit(pd.concat([train, fan])), [("fan", f"i{k}") for k in range(100, 120)]).mean() < 1


def test_strangers_are_predicted_from_the_prior(model, train):
    rates = (train.rating >= 4).groupby(train.item).mean()
    stranger = model.predict_frame([("new", item) for item in rates.index], interval=0.9)
    known = model.predict_frame([("u1", item) for item in rates.index], interval=0.9)
    assert np.abs(stranger.p_like - rates.to_numpy()).mean() < 0.04
    assert stranger.unseen_user.all()
    assert (stranger.logit_std**2 - known.logit_std**2).mean() > 0.5  # both include the factors that the fit missed
    assert p_like(model, [("new", "new")])[0] == pytest.approx(rates.mean(), abs=0.05)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"rank": 0}, "rank must be a whole number from 1 to 256"),
        ({"rank": 2.5}, "whole number"),
        ({"solver": "sgd"}, "solver must be"),
        ({"penalty": 2}, 'penalty is for solver="map"'),
        ({"solver": "map", "penalty": 0}, "penalty must be"),
        ({"max_iter": 0}, "max_iter"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"random_state": -1}, "random_state"),
        ({"graded": "no"}, "graded must be"),
        ({"scale": 5}, "scale must be"),
    ],
)
def test_bad_parameters(train, parameters, message):
    with pytest.raises(InputError, match=message):
        GS1MC(**parameters).fit(train)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("ratings.csv",), "read_ratings"),
        ((np.ones((9, 9)),), "from_matrix"),
        ((np.ones((9, 2)),), "no rating column"),
        ((np.ones((9, 2)), [0, 1]), "9 pairs but 2 ratings"),
        ((frame(),), "no ratings"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(InputError, match=message):
        GS1MC().fit(*arguments)


def test_scikit_learn(train):
    X = train[["user", "item"]]
    y = train.rating >= 4
    folds = KFold(3, shuffle=True, random_state=0)
    with pytest.raises(NotFittedError):
        clone(GS1MC().fit(X, y)).predict(X)
    assert cross_val_score(GS1MC(), train, cv=folds).min() > 0.67
    first, test = next(folds.split(X))
    expected = metrics.auc(y[test].to_numpy(), p_like(GS1MC().fit(X.iloc[first], y[first]), X.iloc[test]))
    assert cross_val_score(GS1MC(), X.to_numpy(), y, cv=folds, scoring="roc_auc")[0] == pytest.approx(expected)
    search = GridSearchCV(GS1MC(), {"rank": [1, 2]}, cv=folds, scoring="neg_log_loss").fit(X, y)
    assert search.best_params_ == {"rank": 2}
    assert_array_equal(pickle.loads(pickle.dumps(search)).predict_proba(X), search.predict_proba(X))


def test_expected_ratings_follow_the_grades(model, train, held_out, tmp_path):
    expected = model.predict_frame(held_out).expected_rating
    item_means = held_out["item"].map(train.groupby("item").rating.mean())
    assert np.std(expected - held_out.rating) < 0.9 * np.std(item_means - held_out.rating)
    assert expected.mean() == pytest.approx(held_out.rating.mean(), abs=0.06)
    assert expected.between(1, 5).all()
    model.save(tmp_path / "bare", history=False)
    assert load(tmp_path / "bare").predict_frame(held_out).expected_rating.equals(expected)
    thumbs = train.assign(rating=train.rating > 3)
    assert "expected_rating" not in GS1MC(max_iter=1).fit(thumbs).predict_frame(held_out)
