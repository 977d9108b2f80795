"""`fold_in`: close to a refit, however the ratings are batched."""

import copy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastmc
from fastmc import CDMC, GS1MC, InputError
from tests.helpers import folded_in_batches, frame, loss, p_like


@pytest.mark.parametrize("solver", ["variational", "map"])
@pytest.mark.parametrize("kind", ["user", "item"])
def test_folding_in_comes_close_to_a_refit(train, held_out, kind, solver):
    new = train[kind].str.endswith("0")
    test = held_out[held_out[kind].str.endswith("0")]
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
    own = train[train.user == "u1"]
    others = train[train.user != "u1"]
    before = p_like(model, train)
    folded = model.fold_in(own.assign(rating=1))
    # A newcomer with these ratings and the same tightness has the same prior, and must end up in the same place.
    twin = own.assign(user="twin", rating=1)
    alike = copy.deepcopy(model)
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


ESTIMATORS = {"GS1MC": GS1MC(), "map": GS1MC(solver="map"), "CDMC": CDMC(2, 2), "choice": CDMC(2, 2, by="choice")}


@pytest.mark.parametrize("n_calls", [10, 100])
@pytest.mark.parametrize("name", ESTIMATORS)
def test_batching_hardly_matters(train, held_out, name, n_calls):
    older = ESTIMATORS[name].fit(train[:3000])
    at_once = loss(older.fold_in(train[3000:]), held_out)
    assert loss(folded_in_batches(older, train[3000:], n_calls), held_out) == pytest.approx(at_once, abs=0.01)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_sending_rows_again_changes_nothing(train, held_out, name):
    once = ESTIMATORS[name].fit(train[:6000]).fold_in(train[6000:])
    again = once.fold_in(train[6000:]).fold_in(train)
    assert_array_equal(p_like(again, held_out), p_like(once, held_out))


@pytest.mark.parametrize("n_calls", [20, 200])
def test_many_small_calls_move_an_item_as_far_as_one(model, train, n_calls):
    best = train.groupby("item").rating.mean().idxmax()
    asked = pd.DataFrame({"user": train.user.unique(), "item": best})
    dislikes = pd.DataFrame({"user": [f"new{number}" for number in range(200)], "item": best, "rating": 1})
    at_once = p_like(model.fold_in(dislikes), asked).mean()
    assert at_once < p_like(model, asked).mean() - 0.1
    assert p_like(folded_in_batches(model, dislikes, n_calls), asked).mean() == pytest.approx(at_once, abs=0.02)


def test_a_chain_is_the_same_through_files(train, held_out, tmp_path):
    kept = saved = GS1MC().fit(train[:4000])
    for start in range(4000, 4400, 50):
        kept = kept.fold_in(train[start : start + 50])
        saved.fold_in(train[start : start + 50]).save(tmp_path / "model")
        saved = fastmc.load(tmp_path / "model")
    assert_array_equal(p_like(saved, held_out), p_like(kept, held_out))


def is_liked(model, user, item):
    state = model.model_
    rows = (side.rows_of(np.array([name], object)) for side, name in ((state.users, user), (state.items, item)))
    return state.history.codes[state.history.find(*rows)[0]] >= state.scale.first_like


def timed(rating, time):
    return frame(("u1", "new", rating, time), columns=["user", "item", "rating", "time"])


@pytest.mark.parametrize("times", [(1_700_000_000, 1_700_000_001), ("2024-03-01", "2024-03-02"), (7, 8)], ids=str)
def test_the_later_rating_counts_in_whichever_call_it_comes(train, tmp_path, times):
    earlier, later = times
    GS1MC(max_iter=2).fit(pd.concat([train.assign(time=earlier), timed(5, later)])).save(tmp_path / "model")
    model = fastmc.load(tmp_path / "model")
    assert is_liked(model.fold_in(timed(1, earlier)), "u1", "new")
    assert not is_liked(model.fold_in(timed(1, later)), "u1", "new")
    assert not is_liked(model.fold_in(frame(("u1", "new", 1))), "u1", "new")


def test_times_count_between_fold_ins_of_a_model_without_any(model):
    assert is_liked(model.fold_in(timed(5, 20)).fold_in(timed(1, 10)), "u1", "new")


def test_an_older_time_in_a_finer_unit_does_not_win(model):
    with pytest.raises(InputError, match="different units"):
        model.fold_in(timed(5, 1_700_000_500)).fold_in(timed(1, 1_700_000_000_000))


@pytest.mark.parametrize("kind", ["user", "item"])
def test_features_count_whether_they_come_before_or_after_the_ratings(train, kind):
    features = train.groupby(kind).rating.mean().to_frame("mean")
    model = GS1MC().fit(train, **{f"{kind}_features": features})
    pairs = train[train[kind] == train[kind][0]].assign(**{kind: "new"})
    given = {f"{kind}_features": pd.DataFrame({"mean": [5.0]}, ["new"])}
    together = p_like(model.fold_in(pairs[:2], **given), pairs)
    assert together.mean() > p_like(model.fold_in(pairs[:2]), pairs).mean() + 0.05
    assert_allclose(p_like(model.fold_in(pairs[:2]).fold_in(**given), pairs), together, atol=0.02)
    assert_array_equal(p_like(model.fold_in(**{f"{kind}_features": features}), train), p_like(model, train))


@pytest.mark.parametrize(("time", "cause"), [(1_700_000_500, "different units"), ("last week", "times decide")])
def test_times_that_cannot_decide_are_refused(model, time, cause):
    with pytest.raises(InputError, match=cause):
        model.fold_in(timed(5, 1_700_000_000_000)).fold_in(timed(1, time))
