"""CDMC: what it finds in planted and real data, and what it costs."""

import itertools

import numpy as np
import pytest

from bench.speed.processes import fit_memory
from fastmc import CDMC, GS1MC, Ratings, generate_clustered_ratings, generate_ratings
from support.cluster_scores import agreement, genre_clusters, party_share
from support.datasets import held_out_loss, load, reference_split

COUNTS = {"blobs": (6, 6), "subspaces": (5, 1), "none": (1, 1)}


def column_means(scores):
    return " / ".join(f"{mean:.3f}" for mean in scores.mean(axis=0))


@pytest.mark.parametrize(("method", "n_seeds"), [("mixture", 20), ("ssc", 5)], ids=["mixture", "ssc"])
@pytest.mark.parametrize("case", ["blobs", "subspaces"])
def test_planted(report, case, method, n_seeds):
    def score(observed, seed):
        planted = generate_clustered_ratings(case, observed=observed, random_state=seed)
        model = CDMC(*COUNTS[case], method=method).fit(planted.ratings)
        return agreement(model.user_clusters_.cluster, planted.user_clusters)

    scores = np.array([[score(observed, seed) for observed in (0.1, 0.2, 0.4)] for seed in range(n_seeds)])
    figure = f"{case}, {method}: user AMI at 10 / 20 / 40%, five seeds"
    report(figure, column_means(scores[:5]), f"{n_seeds} seeds: {column_means(scores)}")


@pytest.mark.parametrize("case", COUNTS)
def test_counts(report, case):
    models = [CDMC().fit(generate_clustered_ratings(case, random_state=seed).ratings) for seed in range(20)]
    right = np.array([(model.n_user_clusters_, model.n_item_clusters_) for model in models]) == COUNTS[case]
    report(
        f"{case}: right counts of users, items in five seeds", f"{right[:5].sum(axis=0)}", f"in 20: {right.sum(axis=0)}"
    )


def test_senate(report):
    for name, model in ("2 asked", CDMC(2)), ("found", CDMC()), ("the paper's loop", CDMC(2, 2, method="ssc")):
        report(f"Senate, {name}: with their party", f"{party_share(model):.1%}", f"{model.n_user_clusters_} clusters")


@pytest.mark.parametrize("by", ["choice", "opinion"])
def test_genres(report, by):
    scores = []
    for seed in range(5):
        clusters = CDMC(10, 10, by=by, random_state=seed).fit(load("ml-1m")).item_clusters_.cluster
        scores.append(agreement(clusters, genre_clusters(clusters.index, seed)))
    report(f"ml-1m by {by}: AMI with a k-means of genres", f"{np.mean(scores):.3f}", f"at least {min(scores):.3f}")


@pytest.mark.parametrize("varied", ["seeds", "seeds and splits"])
def test_stability(report, varied):
    models = []
    for seed in range(5):
        split = reference_split("ml-100k", 0 if varied == "seeds" else seed)
        models.append(CDMC(10, 10, random_state=seed).fit(split.train))
    scores = []
    for first, second in itertools.combinations(models, 2):
        of_users = agreement(first.user_clusters_.cluster, second.user_clusters_.cluster)
        of_items = agreement(first.item_clusters_.cluster, second.item_clusters_.cluster)
        scores.append((of_users, of_items))
    report(f"ml-100k: AMI across {varied}, users and items", f"{np.mean(scores, axis=0).round(3)}")


def test_log_loss(report):
    split = reference_split("ml-100k")

    def loss_of(model):
        return f"{held_out_loss(model.fit(split.train), split):.4f}"

    detail = f"GS1MC {loss_of(GS1MC())}; without who rated what {loss_of(GS1MC(who_rated_what=False))}"
    report("ml-100k: log-loss", loss_of(CDMC(10, 10)), detail)


@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize("options", [{"n_user_clusters": 10, "n_item_clusters": 10}, {}, {"by": "choice"}], ids=str)
def test_time(race, options, n_jobs):
    ratings = Ratings.from_frame(load("ml-1m"))
    plain = GS1MC(n_jobs=n_jobs)
    clustered = CDMC(**options, n_jobs=n_jobs)
    race(f"ml-1m, {n_jobs} threads: {clustered} over GS1MC", lambda: plain.fit(ratings), lambda: clustered.fit(ratings))


def test_size(race, report, tmp_path):
    small = generate_ratings(1_000_000, 7000, 1100)
    large = load("generated-10m")
    model = CDMC(10, 10)
    race("CDMC: 10 million ratings over 1 million", lambda: model.fit(small), lambda: model.fit(large), rounds=3)

    def peak_megabytes(ratings):
        memory = fit_memory(CDMC(10, 10), ratings, tmp_path)
        return (memory.peak - memory.before) / 1e6

    small_peak = peak_megabytes(small)
    large_peak = peak_megabytes(large)
    detail = f"{small_peak:.0f} and {large_peak:.0f} MB"
    report("CDMC: the same for peak memory", f"{large_peak / small_peak:.1f}×", detail)
