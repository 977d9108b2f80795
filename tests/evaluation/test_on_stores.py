"""Parts of a store stay there, and give the figures that copies in memory give."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import fastmc
from fastmc import metrics
from fastmc.evaluation.prediction_quality import AucTally
from tests.io.stores import assert_same_ratings

PARTS = {
    "random": lambda ratings: ratings.split(0.3)[0],
    "thin": lambda ratings: ratings.split(0.02)[1],
    "newest": lambda ratings: ratings.split(0.1, by="time")[1],
    "part of a part": lambda ratings: ratings.without(users=["u0", "u99"], items="i0").split(by="time")[0],
}


@pytest.fixture(scope="module")
def both(stars, tmp_path_factory):
    """The same timed ratings in a store, and in memory."""
    table = stars.assign(time=pd.Timestamp("2024-01-01") + pd.to_timedelta(stars.index // 7, "h"))
    return fastmc.prepare(table, tmp_path_factory.mktemp("parts") / "store"), fastmc.Ratings.from_frame(table)


def assert_same_evaluation(actual, expected):
    for name, value in vars(expected).items():
        if isinstance(value, pd.DataFrame):
            pd.testing.assert_frame_equal(getattr(actual, name), value, check_exact=True)
        else:
            np.testing.assert_equal(getattr(actual, name), value, err_msg=name)


@pytest.mark.parametrize("name", PARTS)
def test_a_part_of_a_store_holds_what_a_copy_does(name, both, tmp_path, monkeypatch):
    monkeypatch.setattr("fastmc.data.row_subset.PIECE", 999)
    monkeypatch.setattr("fastmc.data.spilled_rows._MOST_IN_MEMORY", 0)
    stored, loaded = map(PARTS[name], both)
    assert stored.by_user.is_stored
    for same in stored, pickle.loads(pickle.dumps(stored)), fastmc.prepare(stored, tmp_path / "part"):
        assert_same_ratings(same, loaded)

    span = slice(20, 50)
    for rows, expected in (stored.by_user, loaded.by_user), (stored.by_item, loaded.by_item):
        on_worker = pickle.loads(pickle.dumps(rows.opener(span)))()
        assert_array_equal(on_worker.part(span).columns, expected.part(span).columns)
        assert on_worker.n_cells < rows.n_cells
        pairs = np.indices((rows.n_rows + 1, 40)).reshape(2, -1)[:, ::-1]
        assert_array_equal(rows.find(*pairs), expected.find(*pairs))


def test_a_part_does_not_replace_its_own_store(both):
    with pytest.raises(fastmc.InputError, match="input"):
        fastmc.prepare(both[0].split()[0], both[0].by_user.address.folder)


@pytest.mark.parametrize("by", ["random", "time"])
@pytest.mark.parametrize("estimator", [fastmc.GS1MC, fastmc.ImplicitRecommender])
def test_a_model_of_a_part_is_saved_and_gives_the_figures_from_memory(estimator, by, both, tmp_path, monkeypatch):
    (train, test), (loaded_train, loaded_test) = (ratings.without(users="u7").split(0.2, by=by) for ratings in both)
    loaded_model = estimator().fit(loaded_train)
    expected = fastmc.evaluate(loaded_model, loaded_test)
    expected_lists = loaded_model.recommend(explain=True)
    estimator().fit(train).save(tmp_path / "model")
    assert "history_items" not in np.load(tmp_path / "model")

    monkeypatch.setattr("fastmc.ranking.top_n._RATINGS_PER_BATCH", 3000)
    model = fastmc.load(tmp_path / "model")
    assert_same_evaluation(fastmc.evaluate(model, test), expected)
    pd.testing.assert_frame_equal(model.recommend(explain=True), expected_lists)


def test_training_pairs_are_left_out_of_a_stored_test(both):
    model = fastmc.GS1MC(max_iter=2).fit(both[0].split(0.6, by="time")[0])
    stored, loaded = (fastmc.evaluate(model, ratings) for ratings in both)
    assert stored.n_in_training == model.model_.history.n_cells
    assert_same_evaluation(stored, loaded)


def test_folds_of_a_store(both):
    stored, loaded = (fastmc.cross_validate(fastmc.GS1MC(max_iter=2), ratings, 2) for ratings in both)
    pd.testing.assert_frame_equal(stored, loaded, check_exact=True)


@pytest.mark.parametrize(("centre", "spread"), [(0, 2), (-7, 0.3), (0, 0), (0, 12)])
def test_the_auc_of_a_large_test_is_that_of_a_sort(centre, spread):
    random = np.random.default_rng(0)
    p_like = 1 / (1 + np.exp(-random.normal(centre, spread, 300_000)))
    liked = random.random(len(p_like)) < p_like
    tally = AucTally(len(liked))
    for piece in np.array_split(np.arange(len(liked)), 3):
        tally.add(liked[piece], p_like[piece])
    assert tally.auc() == pytest.approx(metrics.auc(liked, p_like), abs=1e-6 / liked.mean() ** 0.5)
