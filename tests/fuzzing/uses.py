"""What people do with a loaded model or store, and what must hold of each answer."""

import contextlib
import io
from unittest import mock

import numpy as np

import fastmc
from fastmc.attacks.timed_ratings import timed_frame
from fastmc.cli import app
from fastmc.data.validation import rows_ascend
from fastmc.io.store.index import DIRECTIONS, Address
from fastmc.io.store.opening import index_at
from fastmc.io.store.stored_rows import StoredRows


def attempt(*uses):
    """Each use may be refused by itself."""
    for use in uses:
        with contextlib.suppress(fastmc.InputError):
            use()


def check_probabilities(probabilities):
    assert ((probabilities >= 0) & (probabilities <= 1)).all(), "a probability is NaN or outside [0, 1]"


def check_finite(table):
    assert np.isfinite(table.select_dtypes("number").to_numpy(float)).all(), f"not finite: {list(table)}"


def check_lists(lists, rated):
    """`rated` is a set of pairs of ids."""
    check_finite(lists.drop(columns="because", errors="ignore"))
    check_probabilities(lists.filter(like="p_like").to_numpy())
    listed = list(zip(lists.user, lists.item, strict=True))
    assert len(set(listed)) == len(listed), "an item is listed twice"
    assert rated.isdisjoint(listed), "a rated item is listed"


def pairs_of(table):
    return set(zip(table.user, table.item, strict=True))


def check_answers(model, table):
    """Of a model that has seen the ratings in `table`."""
    if isinstance(model, fastmc.GS1MC):
        check_probabilities(model.predict_proba(table, allow_unknown=True))
    exclude = table if model.model_.history is None else None
    check_lists(model.recommend(n=30, exclude=exclude), pairs_of(table))


def show_info(path):
    with mock.patch("sys.stdout", io.TextIOWrapper(io.BytesIO(), "utf-8")), contextlib.redirect_stderr(io.StringIO()):
        for options in [], ["--json"]:
            try:
                app(["info", str(path), *options])
            except SystemExit as stop:
                assert stop.code in (0, 2), f"info exits with {stop.code}"  # noqa: PT017


def use_model(path, sample):
    model = fastmc.load(path)
    # Swapped ids make a sound model of other ratings. So each row keeps its ratings, under its present id.
    rated = sample.rated.assign(
        user=model.model_.users.ids.ids[sample.user_rows], item=model.model_.items.ids.ids[sample.item_rows]
    )

    def predict():
        frame = model.predict_frame(sample.new, interval=None if model.model_.solver == "map" else 0.9)
        check_finite(frame)
        check_probabilities(frame.filter(like="p_").to_numpy())
        assert len(model.predict(sample.new)) == len(sample.new)

    def evaluate():
        result = fastmc.evaluate(model, sample.new)
        assert np.isfinite(result.get("log_loss", result["ndcg"]))

    def save():
        model.save(path, overwrite=True)
        check_answers(load_own_file(path), rated)

    def fit_again():
        check_answers(model.set_params(max_iter=2).fit(sample.rated, init=model, **sample.attributes), sample.rated)

    attempt(
        lambda: check_answers(model, rated),
        lambda: check_lists(model.recommend_for(sample.new, explain=True), pairs_of(sample.new)),
        lambda: check_lists(model.recommend("stranger"), set()),
        lambda: check_finite(model.similar_items(n=3)),
        lambda: check_answers(model.fold_in(sample.new, **sample.attributes), rated),
        lambda: show_info(path),
        evaluate,
        save,
    )
    if isinstance(model, fastmc.GS1MC):
        attempt(
            lambda: check_lists(model.recommend(n=30, by="like"), pairs_of(rated)),
            lambda: check_finite(model.user_factors_),
            lambda: use_clusters(model) if isinstance(model, fastmc.CDMC) else None,
            predict,
            fit_again,
        )


def load_own_file(path):
    try:
        return fastmc.load(path)
    except fastmc.InputError as error:
        raise AssertionError(f"a file that was just saved is refused: {error}") from error


def use_clusters(model):
    assert "nan" not in model.summary()
    for kind, members in ("user", model.user_clusters_), ("item", model.item_clusters_):
        check_probabilities(members.probability)
        assert model.cluster_sizes(kind)["size"].sum() == len(members)
        check_finite(model.typical_members(kind))
        check_finite(model.coordinates(kind))
    check_finite(model.distinctive_items())
    check_finite(model.main_axes())
    check_probabilities(model.consensus_items().support)
    check_probabilities(model.like_rates().fillna(0).to_numpy())  # a pair of clusters may have no ratings


def use_version(folder, fingerprint):
    """Read a version of an appended store, as a model of it does."""
    index = index_at(Address(str(folder), fingerprint))
    for direction in DIRECTIONS:
        rows = StoredRows.from_index(index, direction)
        assert rows.columns.max() < rows.n_columns, "a column is out of range"
        assert rows.codes.max() < index.n_values, "a code is out of range"
        assert rows_ascend(rows.indptr, rows.columns, slice(None)), "a row is out of order"
        assert rows.n_cells == index.indptr("by_user")[-1], "the directions differ in size"
        rows.take(np.array([0, rows.n_rows - 1]))
    assert not np.isnan(index.times(slice(None))).any(), "a time is NaN"


def use_store(folder):
    ratings = fastmc.open_store(folder)

    def fit():
        model = fastmc.ImplicitRecommender() if ratings.is_implicit else fastmc.GS1MC(max_iter=4)
        model.set_params(n_jobs=1).fit(ratings)
        check_answers(model, ratings.to_frame())
        model.save(folder.with_suffix(".fastmc"))
        assert np.isfinite(fastmc.evaluate(load_own_file(folder.with_suffix(".fastmc")), ratings)["log_loss"])

    def split(by):
        train, test = (part.to_frame() for part in ratings.split(0.3, by=by))
        assert len(pairs_of(train) | pairs_of(test)) == len(ratings), "a pair occurs twice"
        check_finite(train.iloc[:, 2:3])

    attempt(
        lambda: timed_frame(ratings),
        lambda: split("random"),
        lambda: split("time"),
        lambda: check_probabilities(fastmc.AttackDetector(n_jobs=1).fit(ratings).users_.score),
        lambda: show_info(folder),
        fit,
    )
