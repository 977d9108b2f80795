"""A file without history: what it still does, and what cannot be rebuilt from it."""

import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import FastICA

import fastmc
from fastmc import CDMC, GS1MC, InputError
from fastmc.factors.pattern import damping, pattern_covariates
from tests.helpers import frame, loss, p_like

N_ITEMS = 900


@pytest.fixture
def bare(model, tmp_path):
    model.save(tmp_path / "bare", history=False)
    return fastmc.load(tmp_path / "bare")


def long_tail(n_users):
    """Who rated what, as a dense matrix. A few users rate very much, and most items have few raters."""
    random = np.random.default_rng(0)
    activity = np.where(np.arange(n_users) < 3, 8, 1) * random.uniform(0.7, 1.4, n_users)
    is_rated = random.random((n_users, N_ITEMS)) < activity[:, None] * 3 / (np.arange(N_ITEMS) + 30) ** 0.85
    return is_rated[:, is_rated.any(axis=0)]


def as_table(is_rated):
    users, items = np.nonzero(is_rated)
    return pd.DataFrame({"user": users, "item": items, "rating": np.random.default_rng(1).integers(2, size=len(users))})


def best_overlap(guesses, is_rated):
    """The largest share of any user's items that the top of any guess holds. A guess is a score for each item."""
    sizes = is_rated.sum(axis=1)
    hits = (np.cumsum(is_rated[:, order], axis=1)[np.arange(len(sizes)), sizes - 1] for order in np.argsort(-guesses))
    return max((count / sizes).max() for count in hits)


def from_rarest_items(vectors, strengths, counts):
    """An item's vector is the sum of its raters', so it points to what else they rated."""
    weighted = vectors * strengths
    rarest = np.argsort(np.where(weighted.any(axis=1), counts, np.inf))[:100]
    return weighted[rarest] @ weighted.T / damping(counts).T


def from_independent_components(vectors, _, counts):
    """Rows of the pattern are sparse, so ICA finds those that lie in the span of the vectors."""
    axes, sizes, _ = np.linalg.svd(vectors.astype(float), full_matrices=False)
    sources = FastICA(random_state=0, max_iter=50).fit_transform(axes[:, sizes > 0.05]).T
    return sources * np.sign((sources**3).sum(axis=1, keepdims=True)) / damping(counts).T


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("attack", [from_rarest_items, from_independent_components])
@pytest.mark.parametrize("n_users", [50, 200])
@pytest.mark.parametrize("is_folded", [False, True])
def test_no_row_can_be_rebuilt_from_the_items_vectors(tmp_path, attack, n_users, is_folded):
    is_rated = long_tail(n_users)
    model = GS1MC(max_iter=5).fit(as_table(is_rated))
    if is_folded:
        model = model.fold_in(frame((n_users, 0, 1)))
    overlaps = {}
    for history in True, False:
        model.save(tmp_path / "model", history=history)
        with np.load(tmp_path / "model") as file:
            guesses = attack(file["item_pattern"], file["pattern_strengths"], is_rated.sum(axis=0))
            if not history:
                strengths = np.sqrt(file["pick_eigenvalues"])
                vectors = file["pick_vectors"] / (strengths + 1e-9)
                guesses = np.vstack([guesses, attack(vectors, strengths, is_rated.sum(axis=0))])
        overlaps[history] = best_overlap(guesses, is_rated)
    assert overlaps[True] > 0.9
    assert overlaps[False] < 0.8


def test_no_user_can_be_recognised_by_a_prior_mean(tmp_path):
    """A prior mean is a known function of the rated items, so it confirms a right guess at them."""
    # Coin flips would leave only the bias, and one number in a hundred matches any guess by chance.
    model = GS1MC().fit(as_table(long_tail(400)).eval("rating = (user + item) % 2"))
    state = model.model_
    counts = state.users.counts[:-1]
    from_pattern = pattern_covariates(state.known_pattern.users) @ state.users.side.effects["pattern"].coefficients
    from_activity = state.users.side.effects["activity"].coefficients[np.searchsorted(state.users.count_edges, counts)]
    free = state.users.side.free
    n_confirmed = {}
    for history in True, False:
        model.save(tmp_path / "model", history=history)
        with np.load(tmp_path / "model") as file:
            gaps = np.abs(file["user_prior_means"][:-1] - from_pattern - from_activity)[:, free]
        n_confirmed[history] = np.count_nonzero(gaps.max(axis=1) < 1e-4)
    assert n_confirmed == {True: 400, False: 0}


def test_the_file_holds_no_history_times_or_features_of_rated_users(train, tmp_path):
    ages = pd.DataFrame({"age": np.arange(300)}, [f"u{user}" for user in range(300)])
    GS1MC().fit(train.assign(time=train.index), user_features=ages).save(tmp_path / "bare", history=False)
    assert not [name for name in zipfile.ZipFile(tmp_path / "bare").namelist() if "history" in name]
    with np.load(tmp_path / "bare") as file:
        assert not np.ptp(file["user_attribute_parts"], axis=0).any()
        assert not np.ptp(file["user_tightness"])


def test_users_folded_into_such_a_model_are_kept_out_of_its_next_file(bare, tmp_path):
    bare.fold_in(frame(("new", "i1", 5), ("new", "rare", 1))).save(tmp_path / "next")
    with np.load(tmp_path / "next") as file:
        assert not file["item_pattern"][-1].any()
        assert_array_equal(file["user_prior_means"][-2], file["user_factors"][-2, 0])


@pytest.mark.parametrize("has_history", [True, False])
def test_the_file_does_not_show_what_was_folded_in(model, bare, train, tmp_path, has_history):
    newcomer = train[train.user == "u1"].assign(user="new")
    folded = (model if has_history else bare).fold_in(newcomer)
    folded.save(tmp_path / "next", history=False)
    with np.load(tmp_path / "bare") as before, np.load(tmp_path / "next") as after:
        assert after.files == before.files  # it has no second set of counts or vectors to subtract
        assert_array_equal(after["pick_counts"], after["item_counts"][:-1])
    loaded = fastmc.load(tmp_path / "next")
    assert_array_equal(p_like(loaded, newcomer), p_like(folded, newcomer))
    assert len(loaded.recommend("new", exclude=newcomer).merge(model.recommend("u1"), on="item")) >= 8


def test_a_chain_of_such_files_does_not_diverge(train, held_out, tmp_path):
    number = train.user.str[1:].astype(int)
    GS1MC().fit(train[number < 100]).save(tmp_path / "model", history=False)
    at_once = fastmc.load(tmp_path / "model").fold_in(train[number >= 100])
    for _, batch in train[number >= 100].groupby(number // 5):
        fastmc.load(tmp_path / "model").fold_in(batch).save(tmp_path / "model")
    assert loss(fastmc.load(tmp_path / "model"), held_out) < loss(at_once, held_out) + 0.01


def test_it_predicts_recommends_and_learns_on(model, bare, train, held_out):
    assert_array_equal(p_like(bare, held_out), p_like(model, held_out))
    assert len(bare.recommend(exclude=train).merge(model.recommend(), on=["user", "item"])) > 0.9 * 3000
    assert set(bare.recommend("new").item) == set(model.recommend("new").item)
    assert loss(GS1MC().fit(train, init=bare), held_out) < loss(model, held_out) + 0.002
    twin = train[train.user == "u1"].assign(user="twin")
    assert_allclose(p_like(bare.fold_in(twin), twin), p_like(model.fold_in(twin), twin), atol=0.04)
    with pytest.raises(InputError, match="only new users"):
        bare.fold_in(held_out)
    result = fastmc.evaluate(bare, held_out)
    assert (result["accuracy"], result.n_in_training) == (model.score(held_out), None)
    assert np.isnan([result["ndcg"], *result.baseline.values()]).all()


def test_clusters_stay(train, tmp_path):
    groups = CDMC(2, 2).fit(train)
    groups.save(tmp_path / "bare", history=False)
    bare = fastmc.load(tmp_path / "bare")
    pd.testing.assert_frame_equal(bare.user_clusters_, groups.user_clusters_)
    pd.testing.assert_frame_equal(bare.coordinates(), groups.coordinates())


INCOMPLETE = {
    "nothing": lambda train: None,
    "items": lambda train: ["i1"],
    "no rows": lambda train: train[:0],
    "a few rows": lambda train: train[:100],
    "all but one": lambda train: train[1:],
    "one twice": lambda train: pd.concat([train[1:], train[train.user == train.user[0]][1:]]),
    "one unknown": lambda train: train.assign(item=train.item.where(train.index > 0, "new")),
}


@pytest.mark.parametrize("case", INCOMPLETE)
def test_lists_need_all_the_rated_pairs(bare, train, case):
    for users in None, train.user[0]:
        with pytest.raises(InputError, match=r"history=False.*exclude="):
            bare.recommend_batches(users, exclude=INCOMPLETE[case](train))


def test_as_many_pairs_of_other_items_do_not_pass(bare, train):
    shifted = train.assign(item="i" + ((train.item.str[1:].astype(int) + 1) % 120).astype(str))
    with pytest.raises(InputError, match=r'item "i\d+" has \d+ ratings'):
        bare.recommend(exclude=shifted)


def test_the_pairs_of_the_users_asked_for_are_enough(bare, train):
    own = train[train.user == "u1"]
    lists = bare.recommend(["u1", "new"], n=120, exclude={"u1": own.item})
    assert set(lists.item[lists.user == "u1"]) == set(train.item) - set(own.item)
