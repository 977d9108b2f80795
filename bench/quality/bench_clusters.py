"""CDMC: what it finds in planted and real data, and what it costs."""

import itertools

import numpy as np
import pytest

from bench.speed.processes import fit_memory
from fastmc import CDMC, GS1MC, Ratings, generate_clustered_ratings, generate_ratings
from support.cluster_scores import agreement, genre_clusters, party_share
from support.datasets import held_out_loss, load, reference_split

COUNTS = {"blobs": (6, 6), "subspaces": (5, 1), "none": (1, 1)}


@pytest.mark.parametrize(("method", "n_seeds"), [("mixture", 20), ("ssc", 5)], ids=["mixture", "ssc"])
@pytest.mark.parametrize("case", ["blobs", "subspaces"])
def test_planted(report, case, method, n_seeds):
    def score(observed, seed):
        planted = generate_clustered_ratings(case, observed=observed, random_state=seed)
        model = CDMC(*COUNTS[case], method=method).fit(planted.ratings)
        return agreement(model.user_clusters_.cluster, planted.user_clusters)

    scores = np.array([[score(observed, seed) for observed in (0.1, 0.2, 0.4)] for seed in range(n_seeds)])
    first, whole = (" / ".join(f"{mean:.3f}" for mean in its.mean(axis=0)) for its in (scores[:5], scores))
    report(f"{case}, {method}: user AMI at 10 / 20 / 40%, five seeds", first, f"{n_seeds} seeds: {whole}")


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
    found = [CDMC(10, 10, by=by, random_state=seed).fit(load("ml-1m")).item_clusters_.cluster for seed in range(5)]
    scores = [agreement(its, genre_clusters(its.index, seed)) for seed, its in enumerate(found)]
    report(f"ml-1m by {by}: AMI with a k-means of genres", f"{np.mean(scores):.3f}", f"at least {min(scores):.3f}")


def test_movielens(report):
    splits = [reference_split("ml-100k", seed) for seed in range(5)]
    for name, its in ("seeds", splits[:1] * 5), ("seeds and splits", splits):
        models = [CDMC(10, 10, random_state=seed).fit(split.train) for seed, split in enumerate(its)]
        scores = [
            (
                agreement(a.user_clusters_.cluster, b.user_clusters_.cluster),
                agreement(a.item_clusters_.cluster, b.item_clusters_.cluster),
            )
            for a, b in itertools.combinations(models, 2)
        ]
        report(f"ml-100k: AMI across {name}, users and items", f"{np.mean(scores, axis=0).round(3)}")
    rivals = (GS1MC(who_rated_what=wanted).fit(splits[0].train) for wanted in (True, False))
    ours, *theirs = (f"{held_out_loss(model, splits[0]):.4f}" for model in (models[0], *rivals))
    report("ml-100k: log-loss", ours, "GS1MC {}; without who rated what {}".format(*theirs))


@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize("options", [{"n_user_clusters": 10, "n_item_clusters": 10}, {}, {"by": "choice"}], ids=str)
def test_time(race, options, n_jobs):
    ratings, plain, ours = Ratings.from_frame(load("ml-1m")), GS1MC(n_jobs=n_jobs), CDMC(**options, n_jobs=n_jobs)
    race(f"ml-1m, {n_jobs} threads: {ours} over GS1MC", lambda: plain.fit(ratings), lambda: ours.fit(ratings))


def test_size(race, report, tmp_path):
    small, large, model = generate_ratings(1_000_000, 7000, 1100), load("generated-10m"), CDMC(10, 10)
    race("CDMC: 10 million ratings over 1 million", lambda: model.fit(small), lambda: model.fit(large), rounds=3)
    memories = [fit_memory(CDMC(10, 10), ratings, tmp_path) for ratings in (small, large)]
    peaks = [(its.peak - its.before) / 1e6 for its in memories]
    report("CDMC: the same for peak memory", f"{peaks[1] / peaks[0]:.1f}×", "{:.0f} and {:.0f} MB".format(*peaks))
