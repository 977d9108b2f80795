"""CDMC: what it finds in planted and real data, and what it costs."""

import itertools

import numpy as np
import pytest

from bench.speed.processes import fit_memory
from fastmc import CDMC, GS1MC, Ratings, generate_clustered_ratings, generate_ratings
from support.cluster_scores import (
    agreement,
    cluster_accuracy,
    genre_clusters,
    groups_of_disturbed,
    hide_votes,
    partition_gain,
    party_share,
    senators,
)
from support.datasets import held_out_loss, load, poll_votes, reference_split
from support.polls import made_up_answers, made_up_choices

POLLS = "biodiversity", "bowling-green", "brexit", "football", "ubi"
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


@pytest.mark.parametrize("congress", [88, 105, 116])
def test_parties_and_ideal_points(report, congress):
    model = CDMC()
    members = senators(model, congress).join(model.scores(), on="icpsr")
    score = agreement(members.cluster, members.party_code)
    report(f"Senate {congress}: AMI with party", f"{score:.2f}", f"{model.n_user_clusters_} clusters")
    overall, democrats, republicans = (
        abs(part.score.corr(part.nominate_dim1))
        for part in (members, members.query("party_code == 100"), members.query("party_code == 200"))
    )
    detail = f"Democrats {democrats:.2f}, Republicans {republicans:.2f}"
    report(f"Senate {congress}: correlation of the scores with DW-NOMINATE", f"{overall:.3f}", detail)


@pytest.mark.parametrize("count", [None, 2])
def test_polls(report, count):
    def gain(name, seed):
        train, test = hide_votes(poll_votes(name), seed)
        return 100 * partition_gain(CDMC(count).fit(train).user_clusters_.cluster, train, test)

    gains = np.array([[gain(name, seed) for name in POLLS] for seed in range(3)])
    report(f"polls, {count or 'found'} groups: held-out log-loss saved", f"{gains.mean():.1f}%", column_means(gains))


@pytest.mark.parametrize("name", POLLS)
def test_stability_of_polls(report, name):
    votes = poll_votes(name)
    labels = CDMC().fit(votes).user_clusters_.cluster
    scores = np.array(
        [[agreement(labels, groups_of_disturbed(votes, share, seed)) for share in (0, 0.02)] for seed in range(5)]
    )
    detail = f"{labels.nunique()} groups, the smallest {labels.value_counts(normalize=True).min():.1%}"
    report(f"{name}: AMI with other ids / with 2% of the votes dropped too", column_means(scores), detail)


@pytest.mark.parametrize(("ratings_per_user", "preference"), [(10, 7), (30, 4), (30, 2.5), (4, 7)])
def test_probabilities_by_choice(report, ratings_per_user, preference):
    def figures(seed):
        ratings, groups = made_up_choices(1500, 400, 6, ratings_per_user, preference, seed)
        model = CDMC(6, 1, by="choice").fit(ratings)
        users = model.user_clusters_
        return users.probability.mean(), cluster_accuracy(groups[users.index], users.cluster), model.has_real_groups_

    name = f"choice, {ratings_per_user} ratings a user, preference {preference}"
    scores = np.array([figures(seed) for seed in range(5)])
    report(f"{name}: mean probability / share placed rightly / called real", column_means(scores))


@pytest.mark.parametrize("observed", [0.05, 0.1, 0.2])
@pytest.mark.parametrize("case", ["blobs", "subspaces"])
def test_probabilities(report, case, observed):
    def figures(seed):
        planted = generate_clustered_ratings(case, observed=observed, random_state=seed)
        users = CDMC(*COUNTS[case]).fit(planted.ratings).user_clusters_
        return users.probability.mean(), cluster_accuracy(planted.user_clusters, users.cluster)

    scores = np.array([figures(seed) for seed in range(5)])
    report(f"{case} at {observed:.0%}: mean probability / share placed rightly", column_means(scores))


@pytest.mark.parametrize("size", [(1000, 40, 1), (1000, 10, 1), (200, 30, 1), (2000, 200, 0.05)], ids=str)
def test_coverage_of_scores(report, size):
    def coverage(seed):
        answers, abilities, difficulties, slopes = made_up_answers(*size, seed=seed)
        model = GS1MC(max_iter=1).fit(answers)
        users = model.scores("user")
        items = model.scores("item")
        return [
            (abs(users.score - abilities[users.index]) < 1.96 * users.score_se).mean(),
            (abs(items.score - difficulties[items.index]) < 1.96 * items.score_se).mean(),
            (abs(items.slope - slopes[items.index]) < 1.96 * items.slope_se).mean(),
        ]

    scores = np.array([coverage(seed) for seed in range(20)])
    report(f"answers {size}: 95% intervals cover abilities / difficulties / slopes", column_means(scores))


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
