"""`fit(init=)` ends where a cold fit does, whatever it starts from."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fastmc
from fastmc import CDMC, GS1MC, InputError
from tests.helpers import loss, p_like


def test_a_warm_start_matches_by_id(model, train, held_out):
    yesterday = GS1MC().fit(train[(train.user != "u0") & (train.item != "i0")])
    before = p_like(yesterday, train)
    today = GS1MC().fit(train, init=yesterday)
    assert today.n_iter_ == 2
    assert loss(today, held_out) < loss(model, held_out) + 0.002
    assert_array_equal(p_like(yesterday, train), before)


@pytest.mark.parametrize(
    "older", [{"max_iter": 1}, {"rank": 1}, {"rank": 20}, {"graded": False}, {"who_rated_what": False}], ids=str
)
def test_a_warm_start_from_far_away_goes_all_the_way(model, train, held_out, older):
    warm = GS1MC(rank=14).fit(train, init=GS1MC(**older).fit(train))
    assert warm.rank_ == 14
    assert loss(warm, held_out) < loss(model, held_out) + 0.003


def test_factors_switched_off_early_in_a_chain_return(thumbs):
    train = thumbs[30_000:]
    test = thumbs[:30_000]
    model = GS1MC()
    for night in range(40, -1, -1):
        model.fit(train[: int(len(train) / 1.05**night)], init=model if night < 40 else None)
    assert loss(model, test, 1) < loss(GS1MC().fit(train), test, 1) + 0.002


def test_small_changes_add_up_to_a_thorough_fit(train, tmp_path):
    model = GS1MC().fit(train[: int(0.88 * len(train))])
    n_sweeps = []
    for share in 0.92, 0.96, 1:
        model.save(tmp_path / "model")
        model = GS1MC().fit(train[: int(share * len(train))], init=fastmc.load(tmp_path / "model"))
        n_sweeps.append(model.n_iter_)
    assert max(n_sweeps[:2]) < 5 <= n_sweeps[2]


def folded_from_a_tenth(train):
    return GS1MC().fit(train[:800]).fold_in(train[800:])


def with_long_vectors(train):
    """As a few fold-ins of release 0.3.0 left a model."""
    model = GS1MC().fit(train)
    model.model_.known_pattern.items[:] = 30 * model.model_.known_pattern.items[:, :1]
    return model


STARTS = {
    "a tenth": lambda train: GS1MC().fit(train[:800]),
    "folded": folded_from_a_tenth,
    "reversed": lambda train: GS1MC().fit(train.assign(rating=6 - train.rating)),
    "shuffled": lambda train: GS1MC().fit(train.assign(rating=train.rating.to_numpy()[::-1])),
    "long vectors": with_long_vectors,
    "clusters": lambda train: CDMC(2, 2).fit(train[:3000]),
}


@pytest.mark.parametrize("start", STARTS)
def test_any_start_ends_where_a_cold_fit_does(model, train, held_out, start):
    warm = fastmc.evaluate(GS1MC().fit(train, init=STARTS[start](train)), held_out)
    cold = fastmc.evaluate(model, held_out)
    assert warm["log_loss"] < cold["log_loss"] + 0.003
    assert warm["ndcg"] > cold["ndcg"] - 0.015


def test_clusters_of_a_far_off_model_do_not_fix_their_number():
    ratings = fastmc.generate_clustered_ratings("blobs", 400, 200).ratings
    older = CDMC(2, 2).fit(ratings.sample(frac=0.3, random_state=0))
    assert CDMC().fit(ratings, init=older).n_user_clusters_ == CDMC().fit(ratings).n_user_clusters_ > 2


SMALLER = {
    "250 of its 300 users": lambda train: train[train.user.str[1:].astype(int) < 50],
    "70 of its 120 items": lambda train: train[train.item.str[1:].astype(int) < 50],
    "at least .* ratings": lambda train: train[:1500],
}


@pytest.mark.parametrize("lost", SMALLER)
def test_a_fit_that_drops_most_of_the_older_model_is_refused(model, train, lost):
    today = SMALLER[lost](train)
    with pytest.raises(InputError, match=f"would lose {lost}.*allow_shrink=True"):
        GS1MC().fit(today, init=model)
    assert GS1MC().fit(today, init=model, allow_shrink=True).model_.history.n_cells == len(today)


@pytest.mark.parametrize("command", ["fit today.csv --out", "cluster today.csv --model-out"])
def test_the_command_keeps_the_model_that_it_would_cut(run, train, command):
    train[train.user.isin(["u1", "u2", "u3"])].to_csv("today.csv", index=False)
    _, error = run(f"{command} model.fastmc --init model.fastmc", status=2)
    assert "--allow-shrink" in error
    assert len(fastmc.load("model.fastmc").user_factors_) == 300
    run(f"{command} model.fastmc --init model.fastmc --allow-shrink")
    assert len(fastmc.load("model.fastmc").user_factors_) == 3


@pytest.mark.parametrize("parameters", [{"scale": (0, 10)}, {"like_at": 2}, {"like_at": "mean"}], ids=str)
def test_a_scale_or_rule_that_contradicts_init_is_refused(train, parameters):
    older = GS1MC(like_at=5, max_iter=1).fit(train)
    with pytest.raises(InputError, match="contradicts init"):
        GS1MC(**parameters).fit(train, init=older)


def test_a_scale_and_rule_that_agree_with_init_pass(model, train):
    assert GS1MC(scale=(1, 5), like_at="mean").fit(train, init=model).scale_ == model.scale_
    with pytest.raises(InputError, match='like_at must be a number or "mean"'):
        GS1MC(like_at="4").fit(train, init=model)


def test_a_rule_at_the_mean_carries_over_while_the_mean_moves(train):
    sliders = train.assign(rating=train.rating + np.random.default_rng(0).random(len(train)))
    estimator = GS1MC(like_at="mean", scale=(1, 6), max_iter=2)
    threshold = estimator.fit(sliders[:4000]).scale_.like_at
    assert estimator.fit(sliders, init=estimator).scale_.like_at == threshold
