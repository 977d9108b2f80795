"""Fold-in and warm starts."""

import copy

import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastmc import GS1MC, InputError
from tests.helpers import frame, loss, p_like


@pytest.mark.parametrize("solver", ["variational", "map"])
@pytest.mark.parametrize("kind", ["user", "item"])
def test_folding_in_comes_close_to_a_refit(train, held_out, kind, solver):
    new, test = train[kind].str.endswith("0"), held_out[held_out[kind].str.endswith("0")]
    before = GS1MC(solver=solver).fit(train[~new])
    assert loss(before.fold_in(train[new]), test) < loss(GS1MC(solver=solver).fit(train), test) + 0.01
    assert before.predict_frame(test)[f"unseen_{kind}"].all()


def test_known_users_keep_their_earlier_ratings(model, train, held_out):
    folded = GS1MC().fit(train[:6000]).fold_in(train[6000:8000]).fold_in(train[8000:])
    assert loss(folded, held_out) < loss(model, held_out) + 0.01
    assert folded.recommend(n=200).merge(train).empty
    assert len(folded.recommend(n=200)) == 300 * 120 - len(train)
    assert_array_equal(folded.model_.items.counts, model.model_.items.counts)


def test_a_new_rating_replaces_the_old_one(model, train):
    own, others = train[train.user == "u1"], train[train.user != "u1"]
    before = p_like(model, train)
    folded = model.fold_in(own.assign(rating=1))
    # A newcomer with these ratings and the same tightness has the same prior, and must end up in the same place.
    twin, alike = own.assign(user="twin", rating=1), copy.deepcopy(model)
    users = alike.model_.users
    users.side.tightness[-1] = users.side.tightness[:-1][users.ids.ids == "u1"][0]
    assert_allclose(p_like(folded, own), p_like(alike.fold_in(twin), twin), atol=0.002)
    assert p_like(folded, own).mean() < p_like(model, own).mean() - 0.2
    assert folded.model_.history.n_cells == len(train)
    assert_array_equal(p_like(folded, others), p_like(model, others))
    assert_array_equal(p_like(model, train), before)


def test_new_ids_may_be_of_another_kind():
    model = GS1MC().fit(frame((1, 1, 0), (2, 1, 1), (2, 2, 1)))
    folded = model.fold_in(frame(("ann", "2", 1), ("1", "2", 0), ("5", "1", 0)))
    assert folded.user_factors_.index.tolist() == [1, 2, 5, "ann"]
    assert folded.recommend(["ann", 1, 5]).iloc[:, :2].to_numpy().tolist() == [["ann", 1], [5, 2]]


def test_ratings_that_match_nothing_are_a_mistake(model, train):
    strangers = train.assign(user="x" + train.user, item="x" + train.item)
    with pytest.raises(InputError, match="None of the 120 items"):
        model.fold_in(strangers)
    with pytest.raises(InputError, match="None of the 300 users"):
        GS1MC().fit(strangers, init=model)
    with pytest.raises(InputError, match="init was fitted with"):
        GS1MC(solver="map").fit(train, init=model)
    with pytest.raises(InputError, match=r"fastmc\.load"):
        GS1MC().fit(train, init="yesterday.fastmc")


def test_a_warm_start_matches_by_id(model, train, held_out):
    yesterday = GS1MC().fit(train[(train.user != "u0") & (train.item != "i0")])
    before = p_like(yesterday, train)
    today = GS1MC().fit(train, init=yesterday)
    assert 3 * today.n_iter_ <= model.n_iter_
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
    train, test = thumbs[30_000:], thumbs[:30_000]
    model = GS1MC()
    for night in range(40, -1, -1):
        model.fit(train[: int(len(train) / 1.05**night)], init=model if night < 40 else None)
    assert loss(model, test, 1) < loss(GS1MC().fit(train), test, 1) + 0.002
