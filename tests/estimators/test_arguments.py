"""No argument of the estimators or of `evaluate` is ignored or misread."""

import pickle
import threading
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import get_scorer

import fastmc
from fastmc import CDMC, GS1MC, InputError, Ratings

PAIR = ["user", "item"]


@pytest.mark.parametrize("estimator", [GS1MC, CDMC])
@pytest.mark.parametrize(("dislike", "like"), [("disagree", "agree"), ("no", "yes"), ("no", "Yes"), (-1, 1)])
def test_classes_are_sorted_after_a_fit_to_y(train, held_out, estimator, dislike, like):
    y, y_test = (np.where(table.rating > 3, like, dislike) for table in (train, held_out))
    model = estimator().fit(train[PAIR], y)
    for copy in model, pickle.loads(pickle.dumps(model)), model.fold_in(train[PAIR][:5], y[:5]):
        assert copy.classes_.tolist() == sorted([dislike, like])
        chances = copy.predict_proba(held_out[PAIR])
        assert_array_equal(copy.classes_[chances.argmax(axis=1)], copy.predict(held_out[PAIR]))
        assert_allclose(chances[:, copy.classes_.tolist().index(like)], copy.predict_frame(held_out).p_like)
        assert get_scorer("roc_auc")(copy, held_out[PAIR], y_test) > 0.75


def test_tables_and_files_keep_the_like_last(train, held_out, tmp_path):
    words = np.where(train.rating > 3, "agree", "disagree")
    estimator = GS1MC().fit(train[PAIR], words)
    estimator.save(tmp_path / "model")
    for model in fastmc.load(tmp_path / "model"), estimator.fit(train.assign(rating=words)):
        assert model.classes_.tolist() == ["disagree", "agree"]
        assert_array_equal(model.predict_proba(held_out)[:, 1], model.predict_frame(held_out).p_like)


@pytest.mark.parametrize("container", [list, set, np.array, pd.Series, lambda items: items[0]])
def test_a_mapping_excludes_items_user_by_user(model, container):
    before = model.recommend(["u1", "u2"], n=3)
    after = model.recommend(["u1", "u2"], n=2, exclude={"u1": container([before.item[0]]), "u3": []})
    assert after.item.tolist() == before.item[[1, 2, 3, 4]].tolist()


MISTAKES = {
    "pass a frame": lambda model, _: model.recommend("u1", exclude={"user": ["u1"], "item": ["i1"]}),
    "users must be a list": lambda model, _: model.recommend({"u1": 3}),
    "items must be a list": lambda model, _: model.similar_items({"i1": 3}),
    "n must be": lambda model, _: model.recommend_batches(n=0),
    "allow_unknown must be": lambda model, table: model.predict(table, allow_unknown="no"),
    "history must be": lambda model, _: model.save("model", history="False"),
    "X is missing": lambda model, table: model.fold_in(y=table.rating),
    "progress must be": lambda _, table: GS1MC().fit(table, progress=True),
    "sample_weight must be 2,000": lambda model, table: model.score(table, sample_weight=[1, 2]),
    "none negative": lambda model, table: model.score(table, sample_weight=table.rating - 3),
    "model must be a GS1MC": lambda _, table: fastmc.evaluate("model.fastmc", table),
    "takes no init=": lambda model, table: fastmc.cross_validate(GS1MC(), table, init=model),
    "takes no checkpoint=": lambda _, table: fastmc.cross_validate(GS1MC(), table, checkpoint="run"),
}


@pytest.mark.parametrize("cause", MISTAKES)
def test_a_mistake_is_named(model, held_out, tmp_path, monkeypatch, cause):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=cause):
        MISTAKES[cause](model, held_out)
    assert not list(tmp_path.iterdir())


def test_evaluate_leaves_out_and_counts_training_pairs(model, train, held_out):
    rated_again = train[:300].assign(rating=1)
    mixed = fastmc.evaluate(model, pd.concat([train[300:700], held_out, rated_again]))
    clean = fastmc.evaluate(model, held_out)
    assert (mixed.n_ratings, mixed.n_in_training, clean.n_in_training) == (2000, 700, 0)
    assert mixed.figures == pytest.approx(clean.figures)
    assert "700 more were left out" in repr(mixed)


def test_evaluate_refuses_mostly_training_pairs(model, train, held_out, tmp_path):
    with pytest.raises(InputError, match="trained on 2,001 of these 4,001"):
        fastmc.evaluate(model, pd.concat([train[:2001], held_out]))
    with pytest.raises(InputError, match="trained on 2,000 of these 2,000"):
        fastmc.evaluate(model.fold_in(held_out), held_out)
    model.save(tmp_path / "bare", history=False)
    with pytest.raises(InputError, match="not held out"):
        fastmc.evaluate(fastmc.load(tmp_path / "bare"), train)
    assert model.score(train) > model.score(held_out)


def test_the_command_tells_of_training_pairs(run, train, held_out):
    pd.concat([train[:10], held_out]).to_csv("test.csv", index=False)
    out, _ = run("evaluate test.csv --model model.fastmc")
    assert "10 ratings are left out" in out
    assert "2,000 held-out ratings" in out


ON_ONE_THREAD = {
    "cross_validate": lambda ratings: fastmc.cross_validate(GS1MC(n_jobs=1, max_iter=1), ratings, 2),
    "split": lambda ratings: ratings.split(n_jobs=1),
    "folds": lambda ratings: list(ratings.folds(2, n_jobs=1)),
    "without": lambda ratings: ratings.without(users=ratings.users.ids[:1], n_jobs=1),
    "as made": lambda ratings: Ratings.from_frame(ratings.to_frame(), n_jobs=1).split()[0].split(0.1),
}


@pytest.mark.parametrize("job", ON_ONE_THREAD)
def test_one_job_starts_no_thread(thumbs, monkeypatch, job):
    ratings = Ratings.from_frame(thumbs, n_jobs=2)
    started = []
    start = threading.Thread.start
    monkeypatch.setattr(threading.Thread, "start", lambda thread: started.append(thread) or start(thread))
    ON_ONE_THREAD[job](ratings)
    assert not started
    ratings.split()
    assert started


@pytest.mark.parametrize("source", ["frame", "file", "store"])
def test_a_model_remembers_its_rating_and_time_columns(train, held_out, tmp_path, source):
    def with_decoys(table, time):
        return table.assign(quality=table.rating, rating=6 - table.rating, edited_on=time, time=-time)

    table = with_decoys(train, 100)
    table.to_csv(tmp_path / "ratings.csv", index=False)
    read = {
        "frame": partial(Ratings.from_frame, table),
        "file": partial(fastmc.read_ratings, tmp_path / "ratings.csv"),
        "store": partial(fastmc.prepare, tmp_path / "ratings.csv", tmp_path / "store"),
    }
    GS1MC().fit(read[source](rating="quality", time="edited_on")).save(tmp_path / "model")
    model = fastmc.load(tmp_path / "model")
    accuracy = model.score(held_out)
    assert model.score(with_decoys(held_out, 100)) == accuracy > 0.65
    again = GS1MC().fit(fastmc.read_ratings(tmp_path / "ratings.csv", model=model), init=model)
    assert again.score(with_decoys(held_out, 100)) == pytest.approx(accuracy, abs=0.01)
    older_ratings = with_decoys(train.assign(rating=1), 50)
    assert model.fold_in(older_ratings).score(held_out) == accuracy


@pytest.mark.parametrize("likes", [[True] * 3, ["like"] * 3, [True, False, True], np.array([True, "yes", 5], object)])
def test_a_like_is_not_read_as_one_star(model, held_out, likes):
    for use in model.fold_in, model.score, partial(fastmc.evaluate, model):
        with pytest.raises(InputError, match="is a like or a dislike, but the earlier ratings were numbers"):
            use(held_out[PAIR][:3], likes)


def test_ratings_of_likes_do_not_pass_for_a_scale_that_has_0_and_1(train, held_out):
    model = GS1MC(max_iter=1).fit(train.assign(rating=train.rating - 1))
    with pytest.raises(InputError, match="These ratings are likes and dislikes"):
        model.score(Ratings.from_frame(held_out.assign(rating=held_out.rating > 3)))
