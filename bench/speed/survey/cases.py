"""Every public function, method and command, and what each is compared with."""

import copy
from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np

import fastmc
from bench.speed.processes import DEPENDENCIES, command, python
from bench.speed.shapes import SHAPES
from bench.speed.survey import recipes
from bench.speed.survey.input_kinds import INPUT_KINDS
from fastmc import metrics, report
from support import datasets

# At 100 million ratings, the others would need over 24 GB or take many minutes.
BELOW_100M = [name for name in SHAPES if name != "100m-ratings"]
SMALL = ["1k-ratings"]
ORDINARY = ["ordinary"]
PEER_SHAPES = {"LightFM": BELOW_100M, "myFM": SMALL}

READING = {"reading": recipes.reading}
READING_TEST = {"reading": recipes.reading_test}
IMPORTING = {"importing": lambda: python("-c", DEPENDENCIES)}
FITTING = {"LIBMF": recipes.libmf, "LightFM": recipes.lightfm, "myFM": recipes.myfm}
PREDICTING = {"LIBMF": lambda libmf: libmf.predict(), "LightFM": lambda lightfm: lightfm.predict()}
LISTING = {"implicit": lambda implicit, users, users_rated: implicit.model.recommend(users.rows, users_rated)}
FOLDING = {
    "implicit": lambda implicit, newcomers_likes: implicit.model.recalculate_user(
        np.arange(newcomers_likes.shape[0]), newcomers_likes
    )
}


class Case(NamedTuple):
    ours: Callable
    peers: dict[str, Callable] = READING
    shapes: Collection[str] = SHAPES
    rounds: int = 1  # at least
    is_fit: bool = False  # each side returns a model, whose held-out log-loss is shown
    warm_up: bool = True  # on a tiny table


def without_cache(model):
    """The model, changed so that the time to pack its items counts again."""
    model.model_ = copy.copy(model.model_)
    return model


DATA = {
    "Ratings.from_frame": Case(recipes.ratings),
    "Ratings.from_matrix": Case(lambda matrix: fastmc.Ratings.from_matrix(matrix), shapes=BELOW_100M),
    "Ratings.summary": Case(lambda ratings: ratings.summary()),
    "Ratings.to_frame": Case(lambda ratings: ratings.to_frame()),
    "Ratings.split": Case(lambda ratings: ratings.split()),
    "Ratings.folds": Case(lambda ratings: next(ratings.folds())),
    "Ratings.without": Case(lambda ratings, users: ratings.without(users=users.ids[:10])),
    "read_ratings": Case(lambda train_file, threads: fastmc.read_ratings(train_file, n_jobs=threads)),
    "prepare": Case(recipes.store),
    "open_store": Case(lambda store: fastmc.open_store(store)),
    "generate_ratings": Case(lambda shape: fastmc.generate_ratings(*shape[:3]), shapes=ORDINARY),
    "generate_clustered_ratings": Case(
        lambda shape: fastmc.generate_clustered_ratings("blobs", shape.n_ratings // 100, 500), shapes=ORDINARY
    ),
    "generate_subspace_points": Case(
        lambda shape: fastmc.generate_subspace_points(shape.n_ratings // 16), shapes=ORDINARY
    ),
    "load_movielens": Case(
        lambda: datasets.data_folder() and fastmc.datasets.load_movielens(),
        {"pandas": lambda: datasets.load.__wrapped__("ml-100k")},
        ORDINARY,
    ),
}

PREDICTIONS = {
    "GS1MC.fit": Case(recipes.model, FITTING, is_fit=True),
    "GS1MC.predict_proba": Case(recipes.p_like, PREDICTING),
    "GS1MC.predict": Case(lambda model, test: model.predict(test), PREDICTING),
    "GS1MC.predict_frame": Case(lambda model, test: model.predict_frame(test), PREDICTING),
    "GS1MC.predict_frame-interval": Case(lambda model, test: model.predict_frame(test, interval=0.9), PREDICTING),
    "GS1MC.predict_to_parquet": Case(
        lambda model, test_file, folder: model.predict_to_parquet(folder / "scores", test_file), READING_TEST
    ),
    "GS1MC.score": Case(lambda model, test: model.score(test), PREDICTING),
    "GS1MC.recommend": Case(lambda model, users: without_cache(model).recommend(users.ids), LISTING),
    "GS1MC.recommend_batches": Case(
        lambda model, users: list(without_cache(model).recommend_batches(users.ids)), LISTING
    ),
    "GS1MC.recommend_to_parquet": Case(
        lambda model, users, folder: without_cache(model).recommend_to_parquet(folder / "lists", users.ids), LISTING
    ),
    "GS1MC.similar_items": Case(
        lambda model, items: without_cache(model).similar_items(items.ids),
        {"implicit": lambda implicit, items: implicit.model.similar_items(items.rows)},
    ),
    "GS1MC.fold_in": Case(lambda model, newcomers: model.fold_in(newcomers), FOLDING),
    "GS1MC.factors": Case(lambda model: (model.user_factors_, model.item_factors_)),
    "GS1MC.save": Case(recipes.model_file),
    "load": Case(lambda model_file: fastmc.load(model_file)),
    "evaluate": Case(recipes.evaluation, READING_TEST),
    "Evaluation.to_frame": Case(lambda evaluation: evaluation.to_frame(), READING_TEST, ORDINARY),
    "cross_validate-2-folds": Case(
        lambda ratings, threads: fastmc.cross_validate(recipes.estimator(threads), ratings, 2), shapes=BELOW_100M
    ),
}

ONE_AT_A_TIME = {
    "predict_proba": (
        lambda model, pair: model.predict_proba(pair),
        {
            "LIBMF": lambda libmf, pair_rows: libmf.model.predict(pair_rows.T),
            "LightFM": lambda lightfm, pair_rows: lightfm.model.predict(*pair_rows),
        },
    ),
    "recommend": (
        lambda model, users: model.recommend(users.ids[0]),
        {"implicit": lambda implicit, users, user_rated: implicit.model.recommend(users.rows[0], user_rated)},
    ),
    "similar_items": (
        lambda model, items: model.similar_items(items.ids[0]),
        {"implicit": lambda implicit, items: implicit.model.similar_items(items.rows[0])},
    ),
    "fold_in": (
        lambda model, newcomer: model.fold_in(newcomer),
        {"implicit": lambda implicit, newcomer_likes: implicit.model.recalculate_user(0, newcomer_likes)},
    ),
}

CLUSTERS = {
    "CDMC.fit": Case(recipes.groups, {"LIBMF": recipes.libmf}, is_fit=True),
    "CDMC.fold_in": Case(lambda groups, newcomers: groups.fold_in(newcomers), FOLDING),
    "CDMC.clusters": Case(lambda groups: (groups.user_clusters_, groups.item_clusters_)),
    "CDMC.cluster_sizes": Case(lambda groups: groups.cluster_sizes()),
    "CDMC.coordinates": Case(lambda groups: groups.coordinates()),
    "CDMC.distinctive_items": Case(lambda groups: groups.distinctive_items()),
    "CDMC.like_rates": Case(lambda groups: groups.like_rates()),
    "CDMC.typical_members": Case(lambda groups: groups.typical_members()),
    "CDMC.summary": Case(lambda groups: groups.summary()),
    # bench_subspaces.py compares it with SPAMS.
    "SparseSubspaceClustering.fit": Case(
        lambda points, threads: fastmc.SparseSubspaceClustering(n_jobs=threads).fit(points), shapes=ORDINARY
    ),
}

ATTACKS = {
    "AttackDetector.fit": Case(recipes.detector),
    "AttackDetector.summary": Case(lambda detector: detector.summary()),
    "UMA.fit-5-iterations": Case(
        lambda ratings, threads: fastmc.UMA(max_iter=5, n_jobs=threads).fit(ratings), shapes=BELOW_100M
    ),
    "simulate_attack": Case(recipes.attack, shapes=BELOW_100M),
    "Attack.trivial_scores": Case(lambda attack: attack.trivial_scores(), shapes=BELOW_100M),
    "Attack.score": Case(lambda attack, detector_of_attack: attack.score(detector_of_attack), shapes=SMALL + ORDINARY),
}

METRICS = {
    "accuracy": lambda liked, p_like: metrics.accuracy(liked, p_like),
    "log_loss": lambda liked, p_like: metrics.log_loss(liked, p_like),
    "losses": lambda liked, p_like: metrics.losses(liked, p_like),
    "auc": lambda liked, p_like: metrics.auc(liked, p_like),
    "calibration_error": lambda liked, p_like: metrics.calibration_error(liked, p_like),
    "calibration_bins": lambda liked, p_like: metrics.calibration_bins(liked, p_like),
    "ndcg": lambda hits: metrics.ndcg(*hits),
    "recall": lambda hits: metrics.recall(*hits),
}

REPORTS = {
    "evaluation_page": Case(recipes.page),
    "cluster_page": Case(lambda groups, ratings: report.cluster_page(groups, ratings)),
    "detection_page": Case(lambda detector, ratings: report.detection_page(detector, ratings)),
    "Page.save": Case(lambda page, folder: page.save(folder / "page.html"), shapes=ORDINARY),
    "learning_curve": Case(lambda model: report.learning_curve(model), shapes=ORDINARY),
    "calibration_curve": Case(lambda evaluation: report.calibration_curve(evaluation), shapes=ORDINARY),
    "accuracy_by_activity": Case(lambda evaluation: report.accuracy_by_activity(evaluation), shapes=ORDINARY),
    "cluster_map": Case(lambda groups: report.cluster_map(groups)),
    "ordered_matrix": Case(lambda groups: report.ordered_matrix(groups)),
    "suspect_scores": Case(lambda detector: report.suspect_scores(detector)),
    "suspect_evidence": Case(lambda detector: report.suspect_evidence(detector)),
    "target_shifts": Case(lambda detector: report.target_shifts(detector)),
}


def on_ratings(name, out=None, shapes=SHAPES):
    def run(train_file, folder, threads):
        output = [] if out is None else ["--out", folder / out]
        command(name, train_file, "--threads", threads, *output)

    return Case(run, {"reading": recipes.reading_process}, shapes)


def predict_command(model_file, test_file, folder, threads):
    command("predict", model_file, test_file, "--out", folder / "scores.parquet", "--threads", threads)


def recommend_command(model_file, users, numbered, folder, threads):
    """For all users if most are affordable, or else for as many as one argument has room for."""
    options = []
    if len(users.ids) < 0.5 * numbered.shape[0]:
        options = ["--users", ",".join(map(str, users.ids[:5000]))]
    command("recommend", model_file, *options, "--out", folder / "lists.parquet", "--threads", threads)


COMMANDS = {
    "info": on_ratings("info"),
    "prepare": on_ratings("prepare", "another-store"),
    "fit": on_ratings("fit", "another.fastmc"),
    "evaluate": on_ratings("evaluate"),
    "predict": Case(predict_command, {"reading": recipes.reading_test_process}),
    "recommend": Case(recommend_command, {"reading": recipes.reading_process}),
    "cluster": on_ratings("cluster", "clusters.parquet", BELOW_100M),
    "detect": on_ratings("detect", "suspects.parquet", BELOW_100M),
    "simulate": on_ratings("simulate", shapes=BELOW_100M),
    "demo": Case(lambda threads: command("demo", "--threads", threads), IMPORTING, ORDINARY),
    "doctor": Case(lambda: command("doctor"), IMPORTING, ORDINARY),
}


def at_rank(rank):
    def ours(train, threads):
        return recipes.estimator(threads, rank=rank).fit(train)

    def libmf(unfitted_libmf, threads):
        return unfitted_libmf.fitted(rank, *recipes.LIBMF_SETTINGS[1:], threads)

    return Case(ours, {"LIBMF": libmf}, ORDINARY, is_fit=True)


def cases_of_input(kind):
    """Fitting and predicting from one kind of input. The time to read a file counts."""

    def source(part):
        def written(split, folder):
            subfolder = folder / f"{kind}-{part}"
            subfolder.mkdir(exist_ok=True)
            return INPUT_KINDS[kind](getattr(split, part), subfolder)

        return written

    train_source = source("train")
    test_source = source("test")

    def fit(threads, arguments=train_source):
        return recipes.estimator(threads).fit(*arguments())

    def predict(model=fit, arguments=test_source):
        model.predict_proba(arguments()[0])

    return {
        f"from-{kind}-fit": Case(fit, {"LIBMF": recipes.libmf}, SMALL + ORDINARY),
        f"from-{kind}-predict": Case(predict, {"LIBMF": PREDICTING["LIBMF"]}, SMALL + ORDINARY),
    }


# A name begins with the function's or the method's, or with the kind of case.
CASES = {
    **DATA,
    **PREDICTIONS,
    **{f"single-{name}": Case(ours, peers, rounds=3) for name, (ours, peers) in ONE_AT_A_TIME.items()},
    **{name: Case(step, READING_TEST, ORDINARY) for name, step in METRICS.items()},
    **CLUSTERS,
    **ATTACKS,
    **REPORTS,
    **{f"rank-{rank}": at_rank(rank) for rank in (4, 8, 16, 32, 64, 128)},
    **{name: case for kind in INPUT_KINDS for name, case in cases_of_input(kind).items()},
    **{f"command-{name}": case._replace(warm_up=False) for name, case in COMMANDS.items()},
}
