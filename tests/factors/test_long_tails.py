"""Tables in which most ids have a few ratings, so that the solver fits only their core."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import fastmc
from fastmc import CDMC, GS1MC
from fastmc.data.rows import SparseRows
from fastmc.datasets.generators import Tastes
from fastmc.factors import core
from fastmc.factors.pattern import PATTERN, CorePattern, damping, pattern_covariates
from fastmc.factors.priors.covariates import ACTIVITY, count_groups
from fastmc.runtime.workers import Workers
from tests.helpers import p_like


@pytest.fixture(scope="module", autouse=True)
def small_sample():
    """With this, even a small table has a tail."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(core, "_THIN_SAMPLE", 1500)
        yield


@pytest.fixture(scope="module")
def table():
    return fastmc.generate_ratings(66_000, 20_000, 8_000, long_tailed=True, with_truth=True)


@pytest.fixture(scope="module")
def train(table):
    return table[6_000:].drop(columns="p_like")


@pytest.fixture(scope="module")
def test(table):
    return table[:6_000]


@pytest.fixture(scope="module")
def model(train):
    return GS1MC().fit(train)


def expected_loss(model, test):
    predicted = p_like(model, test, allow_unknown=True)
    return -(test.p_like * np.log(predicted) + (1 - test.p_like) * np.log(1 - predicted)).mean()


def whole_fit(*arguments, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(core, "_MAX_SHARE_OF_WORK", 0)
        return GS1MC().fit(*arguments, **options)


@given(st.integers(0, 2**32 - 1), st.integers(1, 12), st.integers(1, 12))
def test_a_cut_equals_the_dense_one(seed, n_rows, n_columns):
    random = np.random.default_rng(seed)
    dense = random.integers(0, 3, (n_rows, n_columns), np.uint8)
    rows, columns = (numbers.astype(np.uint32) for numbers in np.nonzero(dense))
    ratings = SparseRows.from_cells(rows, columns, dense[rows, columns], dense.shape, Workers(1))
    kept_rows, kept_columns = (np.flatnonzero(random.random(size) < 0.6) for size in dense.shape)
    cuts = core.cut_out_core(ratings, ratings.transposed(Workers(1)), core.Core(kept_rows, kept_columns), Workers(1))
    expected = dense[np.ix_(kept_rows, kept_columns)]
    for cut, table in zip(cuts, (expected, expected.T), strict=True):
        result = np.zeros((cut.n_rows, cut.n_columns), np.uint8)
        result[cut.row_numbers(), cut.columns] = cut.codes
        assert_array_equal(result, table)


def test_the_core_holds_the_busy_rows_and_a_sample():
    counts = np.tile([1, 2, 1, 1, 3, 1, 1, 1, 2, 20], 2000)
    found = core.find_core(counts, counts)
    assert np.count_nonzero(counts[found.users] == 20) == 2000
    assert len(found.users) == 2000 + 1500
    assert core.find_core(np.full(20_000, 5), np.full(50, 2000)) is None  # no row is busier than another
    assert core.find_core(counts + 9, counts + 9) is None


def test_the_core_predicts_as_well_as_the_whole_table(model, train, test):
    assert isinstance(model.model_.known_pattern, CorePattern)
    assert expected_loss(model, test) < expected_loss(whole_fit(train), test) + 0.003


def test_the_prior_means_of_the_tail_equal_the_dense_formula(model):
    state = model.model_
    known = state.known_pattern
    rows = np.setdiff1d(np.arange(len(state.users)), known.core.users)[:300]
    ratings = state.history.take(rows)
    rated = np.zeros((len(rows), len(state.items)), np.float32)
    rated[ratings.row_numbers(), ratings.columns] = 1
    items = known.pattern.items * damping(state.items.counts[known.core.items])
    vectors = damping(ratings.counts) * rated[:, known.core.items] @ items / known.pattern.strengths
    side = state.users.side
    deciles = count_groups(ratings.counts, state.users.count_edges).columns
    expected = pattern_covariates(vectors) @ side.effects[PATTERN].coefficients
    expected += side.effects[ACTIVITY].coefficients[deciles]
    assert_allclose(side.prior_means[rows][:, side.free], expected[:, side.free], atol=1e-4)


def test_threads_stores_and_checkpoints_give_the_same_model(model, train, test, tmp_path):
    train.to_parquet(tmp_path / "ratings.parquet")
    store = fastmc.prepare(tmp_path / "ratings.parquet", tmp_path / "store")
    GS1MC(max_iter=3).fit(train, checkpoint=tmp_path / "run")
    others = GS1MC(n_jobs=1).fit(train), GS1MC().fit(store), GS1MC().fit(train, checkpoint=tmp_path / "run")
    for other in others:
        assert_array_equal(p_like(other, test), p_like(model, test))


def test_a_checkpoint_of_all_rows_goes_on_with_all_rows(train, test, tmp_path):
    def stop_at_three(sweep):
        if sweep.number == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        whole_fit(train, checkpoint=tmp_path, progress=stop_at_three)
    assert_array_equal(p_like(GS1MC().fit(train, checkpoint=tmp_path), test), p_like(whole_fit(train), test))


@pytest.mark.parametrize("history", [True, False])
def test_a_saved_model_predicts_and_folds_in(model, train, test, history, tmp_path):
    model.save(tmp_path / "model", history=history)
    loaded = fastmc.load(tmp_path / "model")
    assert_array_equal(p_like(loaded, test), p_like(model, test))
    new_users = train[train.user % 10 == 0].assign(user=lambda rows: -1 - rows.user)
    their_test = test[test.user % 10 == 0]
    renamed = their_test.assign(user=-1 - their_test.user)
    assert expected_loss(loaded.fold_in(new_users), renamed) < expected_loss(model, renamed) - 0.01


def test_later_ratings_count_by_fold_in_and_by_warm_start(model, train, test):
    earlier = GS1MC().fit(train[4_000:])
    warm = GS1MC().fit(train, init=earlier)
    assert warm.n_iter_ < model.n_iter_
    for later in warm, earlier.fold_in(train[:4_000]):
        assert expected_loss(later, test) < min(expected_loss(earlier, test), expected_loss(model, test) + 0.002)


def test_groups_that_lie_mostly_in_the_tail_are_learned(table):
    random = np.random.default_rng(0)
    authors = pd.Series(random.integers(600, size=8_000))
    truth = 1 / (1 + np.exp(-random.normal(0, 1.5, 600)[authors[table.item]]))
    table = table.assign(p_like=truth, rating=(random.random(len(table)) < truth).astype(int))
    train = table[6_000:].drop(columns="p_like")
    model = GS1MC().fit(train, item_groups=authors)
    whole = whole_fit(train, item_groups=authors)
    assert expected_loss(model, table[:6_000]) < expected_loss(whole, table[:6_000]) + 0.004


@pytest.mark.parametrize("shape", [(15_000, 12_000), (300, 20_000), (10_000, 60)], ids=["both thin", "items", "users"])
def test_tables_without_busy_rows_on_a_side(shape):
    random = np.random.default_rng(0)
    users, items = (random.integers(size, size=46_000) for size in shape)
    truth = Tastes(*shape, 2, random).p_like(users, items)
    table = pd.DataFrame({"user": users, "item": items, "rating": random.random(len(truth)) < truth, "p_like": truth})
    table = table.drop_duplicates(["user", "item"])
    train = table[6_000:].drop(columns="p_like")
    assert expected_loss(GS1MC().fit(train), table[:6_000]) < expected_loss(whole_fit(train), table[:6_000]) + 0.002


def test_grades_help(table, test):
    random = np.random.default_rng(0)
    logits = np.log(table.p_like / (1 - table.p_like)) + random.logistic(size=len(table))
    train = table.assign(rating=1 + np.searchsorted([-2.5, -1.2, 0, 1.5], logits))[6_000:].drop(columns="p_like")
    assert expected_loss(GS1MC().fit(train), test) < expected_loss(GS1MC(graded=False).fit(train), test) - 0.001


@pytest.mark.parametrize("by", ["opinion", "choice"])
def test_every_row_gets_a_cluster(train, by):
    model = CDMC(3, 3, by=by).fit(train)
    assert len(model.user_clusters_) == train.user.nunique()
    assert model.user_clusters_.cluster.value_counts(normalize=True).min() > 0.05
