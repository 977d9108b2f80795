"""What the pick model learns, and when it is built."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

import fastmc
from fastmc import GS1MC, ImplicitRecommender, Ratings
from fastmc.picks import holder
from fastmc.picks.examples import Examples
from fastmc.picks.learning import learned_weights
from fastmc.picks.weights import Weights
from fastmc.runtime.workers import Workers
from support import dense_picks
from tests.helpers import frame

NOW = 1_700_000_000
DAY = 86_400


def pick_model(estimator):
    with Workers(1) as workers:
        return estimator.model_.picks.model(workers)


@pytest.fixture
def builds(monkeypatch):
    """The number of picks of each build."""
    sizes = []
    build = holder.build_model

    def counted(events, *arguments):
        sizes.append(events.rows.n_cells)
        return build(events, *arguments)

    monkeypatch.setattr(holder, "build_model", counted)
    return sizes


def walks(length, step_seconds):
    """300 users each go along a ring of 100 items, from their own start."""
    random = np.random.default_rng(0)
    users, steps = np.divmod(np.arange(300 * length), length)
    items = (random.integers(100, size=300)[users] + steps) % 100
    times = NOW + random.integers(300 * DAY, size=300)[users] + step_seconds * steps
    return pd.DataFrame({"user": users, "item": items, "time": times})


def test_scores_and_reasons_are_those_of_dense_numpy(click_model):
    model = pick_model(click_model)
    events = click_model.model_.picks.events
    weights = dense_picks.history_weights(model, events)
    scores = np.where(weights[0] > 0, -np.inf, dense_picks.pick_scores(model, events))

    lists = click_model.recommend(n=5, explain=True)

    assert model.has_order
    assert_allclose(lists.score, -np.sort(-scores)[:, :5].ravel(), rtol=1e-3, atol=1e-6)
    shares = np.einsum("cpj,cjp->pj", weights[:, lists.user], dense_picks.item_matrices(model)[:, :, lists["item"]])
    assert_array_equal(lists.because, np.where(weights[0, lists.user] > 0, shares, -np.inf).argmax(axis=1))


def test_a_list_starts_with_what_comes_next():
    table = walks(6, DAY)
    next_items = (table.groupby("user")["item"].last() + 1) % 100
    assert (ImplicitRecommender().fit(table).recommend(n=1)["item"] == next_items).mean() > 0.95
    assert (ImplicitRecommender().fit(table[["user", "item"]]).recommend(n=1)["item"] == next_items).mean() < 0.7


@pytest.mark.parametrize(("step_seconds", "has_order"), [(20, False), (DAY, True)])
def test_ratings_that_were_entered_in_one_sitting_have_no_order(step_seconds, has_order):
    table = walks(20, step_seconds)
    assert pick_model(GS1MC(max_iter=1).fit(table.assign(rating=table.index % 2))).has_order == has_order


@pytest.mark.parametrize("estimator", [GS1MC(max_iter=2), ImplicitRecommender()])
def test_a_random_part_gets_the_lists_of_a_table_without_times(estimator, tmp_path):
    table = walks(8, DAY).eval("rating = 1 + (user + item) % 5")
    lists = []
    for rows in table, table.drop(columns="time"):
        train, test = Ratings.from_frame(rows, implicit=isinstance(estimator, ImplicitRecommender)).split(0.2)
        estimator.fit(train).save(tmp_path / "model")
        loaded = fastmc.load(tmp_path / "model")
        lists.append(pd.concat([model.recommend(n=3) for model in (estimator, loaded, loaded.fold_in(test))]))
    assert_frame_equal(*lists)


def test_a_test_without_times_gets_the_lists_that_suit_it():
    table = walks(8, DAY)
    for step, ignores_times in (7, False), (0, True):
        is_test = table.index % 8 == step
        result = fastmc.evaluate(ImplicitRecommender().fit(table[~is_test]), table[is_test].drop(columns="time"))
        assert result.ignores_times == ignores_times


@pytest.mark.parametrize("estimator", [GS1MC(max_iter=2), ImplicitRecommender()])
def test_each_fold_in_without_times_is_the_latest(estimator):
    table = walks(4, DAY).eval("rating = 1 + (user + item) % 5")
    untimed = timed = estimator.fit(table)
    for step, item in enumerate((table.item[0] + np.array([20, 60, 40])) % 100):
        untimed = untimed.fold_in(frame((0, item, 5)))
        timed = timed.fold_in(frame((0, item, 5)).assign(time=table.time.max() + step))
        assert_frame_equal(untimed.recommend(0), timed.recommend(0), rtol=1e-3)


def test_a_new_user_gets_what_is_rising():
    random = np.random.default_rng(0)
    days = random.uniform(0, 100, 8000)
    items = (days + random.normal(0, 2, 8000)).astype(int)
    table = pd.DataFrame({"user": random.integers(2000, size=8000), "item": items, "time": NOW + DAY * days})
    table.loc[0, "time"] *= 1000  # one time in milliseconds must not become "now"
    model = ImplicitRecommender().fit(table)
    assert model.recommend([-1], 3)["item"].min() >= 96

    rush = pd.DataFrame({"user": np.arange(100), "item": 50, "time": NOW + DAY * 102.0})
    assert model.fold_in(rush).recommend([-1], 1)["item"].tolist() == [50]


def test_only_lists_pay_for_it_and_threads_build_it_once(train, held_out, tmp_path, builds):
    model = GS1MC(max_iter=2).fit(train)
    model.predict_proba(held_out)
    model.fold_in(held_out[:5]).predict_proba(held_out)
    model.save(tmp_path / "model")
    loaded = fastmc.load(tmp_path / "model")
    assert builds == []

    with ThreadPoolExecutor(4) as pool:
        lists = list(pool.map(lambda _: model.recommend(), range(4)))
    assert builds == [len(train)]
    assert_frame_equal(loaded.recommend(), lists[0])

    fastmc.load(tmp_path / "model").save(tmp_path / "model", lists=True)
    builds.clear()
    assert_frame_equal(fastmc.load(tmp_path / "model").recommend(), lists[0])
    assert builds == []


def test_a_model_is_pickled_before_and_after_its_first_list(train, held_out):
    model = GS1MC(max_iter=2).fit(train).fold_in(held_out[:5])
    before = pickle.dumps(model)
    lists = model.recommend()
    for pickled in before, pickle.dumps(model):
        assert_frame_equal(pickle.loads(pickled).recommend(), lists)


def test_small_fold_ins_patch_it_and_a_large_one_builds_it_anew(train, held_out, tmp_path, builds):
    fans = train.user[train["item"] == "i7"][:60]
    twin = frame(*[(user, "twin", 5) for user in fans])
    early = GS1MC(max_iter=2).fit(train)
    early.recommend()
    at_once = early.fold_in(twin)
    in_steps = early.fold_in(twin[:10]).fold_in(twin[10:])
    assert_array_equal(pick_model(in_steps).spectrum.vectors, pick_model(at_once).spectrum.vectors)
    assert len(pick_model(at_once).graphs[0].columns) > len(pick_model(early).graphs[0].columns)
    assert builds == [len(train)]

    GS1MC(max_iter=2).fit(train).fold_in(twin).save(tmp_path / "late")
    assert_frame_equal(fastmc.load(tmp_path / "late").recommend(), at_once.recommend())
    at_once.fold_in(held_out).recommend()
    assert builds[-1] == len(train) + len(twin) + len(held_out)


def test_an_item_that_is_folded_in_reaches_its_genre(click_model):
    first_fans = pd.DataFrame({"user": 4 * np.arange(20) + 1, "item": 999, "time": NOW + 20 * DAY})
    lists = click_model.fold_in(first_fans).recommend(n=100).query("item == 999")
    assert (lists.groupby(lists.user % 4)["rank"].median() < 15).tolist() == [False, True, False, False]


def test_without_history_no_edge_rests_on_fewer_than_five_users(click_model, clicks, tmp_path):
    click_model.save(tmp_path / "bare", history=False)
    is_picked = (pd.crosstab(clicks.user, clicks["item"]) > 0).to_numpy(int)
    is_rare_pair = is_picked.T @ is_picked < 5
    for graph, bare_graph in zip(
        pick_model(click_model).graphs, pick_model(fastmc.load(tmp_path / "bare")).graphs, strict=True
    ):
        assert dense_picks.dense_graph(graph)[is_rare_pair].any()
        assert not dense_picks.dense_graph(bare_graph)[is_rare_pair].any()
        assert len(bare_graph.columns) > 100


@pytest.mark.parametrize("pairs", [[(0, 0), (1, 1)], [(0, 0), (0, 1), (1, 0)], [(0, 0), (0, 1), (0, 2), (1, 3)]])
@pytest.mark.parametrize("is_timed", [False, True])
def test_tiny_tables_give_whole_lists(pairs, is_timed):
    table = pd.DataFrame(pairs, columns=["user", "item"])
    lists = ImplicitRecommender().fit(table.assign(time=table.index) if is_timed else table).recommend()
    assert len(lists) == 2 * table["item"].nunique() - len(table)
    assert np.isfinite(lists.score).all()


def test_learning_recovers_weights_that_are_far_from_the_start():
    random = np.random.default_rng(0)
    start = Weights.fixed(with_order=False)
    truth = start.linear * random.uniform(0.2, 5, len(start.linear)) + 0.5
    terms = random.lognormal(0, 1, (len(truth), 3000, 20)).astype(np.float32)
    logits = 2 * np.arcsinh(np.tensordot(truth, terms, 1))
    targets = np.eye(20, dtype=np.float32)[(logits + random.gumbel(size=logits.shape)).argmax(axis=1)]
    examples = Examples(terms, np.zeros((2, 3000, 20), np.float32), targets, np.ones(targets.shape, bool))
    assert np.corrcoef(learned_weights(examples, start).linear, truth)[0, 1] > 0.98
