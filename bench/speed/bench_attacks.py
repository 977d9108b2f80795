"""The detector beside a fit for predictions, and UMA beside the paper's dense iteration."""

import itertools

import numpy as np
import pandas as pd
import pytest
import threadpoolctl

from bench.speed.processes import fit_memory, in_fresh_process, watched
from fastmc import GS1MC, UMA, AttackDetector, Ratings, generate_ratings, open_store, prepare
from fastmc.estimators.plain_detector import needed_bytes
from support.datasets import load
from support.dense_uma import centred_matrix, dense_iterations


def with_times(rows):
    """Sessions over a year, so that bursts are looked for too."""
    random = np.random.default_rng(0)
    starts = random.integers(0, 365 * 86_400, rows.user.max() + 1)
    return rows.assign(time=starts[rows.user] + random.integers(0, 86_400, len(rows)))


@pytest.mark.parametrize("timed", [False, True])
def test_detector_beside_a_fit(race, timed):
    rows = with_times(load("ml-1m")) if timed else load("ml-1m")
    title = "ml-1m with times" if timed else "ml-1m"
    race(
        f"{title}: the detector over GS1MC",
        lambda: GS1MC(n_jobs=1).fit(rows),
        lambda: AttackDetector(n_jobs=1).fit(rows),
    )


def test_detector_size(race):
    """Ten times the users and ratings, and three times the items."""
    small = with_times(generate_ratings(1_000_000, 7000, 3700))
    large = with_times(load("generated-10m"))
    detector = AttackDetector(n_jobs=1)
    race(
        "the detector at 10 million over 1 million", lambda: detector.fit(small), lambda: detector.fit(large), rounds=3
    )


def test_detector_threads(race):
    ratings = Ratings.from_frame(with_times(load("generated-10m")))
    race(
        "generated-10m: the detector on one thread over two",
        lambda: AttackDetector(n_jobs=2).fit(ratings),
        lambda: AttackDetector(n_jobs=1).fit(ratings),
        rounds=3,
    )


def test_uma_beside_dense_iterations(race, report):
    rows = load("ml-100k")
    ours = UMA(n_jobs=1).fit(rows)
    optimum = UMA(tol=0, max_iter=300).fit(rows).objective_
    matrix = centred_matrix(rows)
    objectives = []

    def dense():
        with threadpoolctl.threadpool_limits(1):
            for _, _, objective in itertools.islice(dense_iterations(*matrix, *ours.weights_), 100):
                objectives.append(objective)

    race("ml-100k: 100 dense iterations over UMA", lambda: ours.fit(rows), dense, rounds=1, warm_up_theirs=False)
    detail = f"after {ours.n_iter_} iterations at rank {ours.rank_}; dense {abs(objectives[-1] / optimum - 1):.1e}"
    report("ml-100k: UMA's distance from the optimum", f"{abs(ours.objective_ / optimum - 1):.1e}", detail)


@pytest.mark.parametrize(("estimator", "name"), [(UMA, "ml-1m"), (AttackDetector, "generated-10m")])
def test_memory(report, estimator, name, tmp_path):
    before, peak, _ = fit_memory(estimator(), with_times(load(name)), tmp_path, as_ratings=True)
    detail = f"{(peak - before) / len(load(name)):.0f} bytes a rating above the input"
    report(f"{name}: peak memory of a process that runs {estimator.__name__}", f"{peak / 1e9:.2f} GB", detail)


def watched_search(folder):
    AttackDetector().fit(with_times(load("generated-20k")))  # loads the kernels
    ratings = open_store(folder)
    return watched(lambda: AttackDetector().fit(ratings, known_fake=ratings.users.ids[:10]))


def test_memory_on_a_store(report, tmp_path):
    """Stars with times, by the same users of the same items."""
    sizes = 5_000_000, 20_000_000
    peaks = []
    for size in sizes:
        rows = with_times(generate_ratings(size, 70_000, 11_000))
        prepare(rows.assign(rating=1 + 3 * rows.rating + rows.time % 2), tmp_path / "store")
        peaks.append(in_fresh_process(watched_search, tmp_path / "store")[1])
    growth = (peaks[1] - peaks[0]) / (sizes[1] - sizes[0])
    detail = f"the whole process {peaks[0] / 1e6:.0f} and {peaks[1] / 1e6:.0f} MB"
    report("the detector on a store: bytes for each further rating", f"{growth:.2f}", detail)


def thin_catalogue():
    """Ten million ratings of five million items, most of which have one."""
    random = np.random.default_rng(0)

    def draws(n_ids, sigma, count):
        weights = random.lognormal(0, sigma, n_ids)
        return random.choice(n_ids, count, p=weights / weights.sum())

    items = np.append(np.arange(5_000_000), draws(5_000_000, 2.2, 5_000_000))
    stars = random.integers(1, 6, len(items), dtype=np.int8)
    return pd.DataFrame({"user": draws(2_000_000, 1.3, len(items)), "item": items, "rating": stars})


@pytest.mark.parametrize("name", ["long-tailed-3m", "five million items"])
def test_memory_on_long_tails(report, name, tmp_path):
    rows = with_times(thin_catalogue() if name == "five million items" else load(name))
    n_ids = rows.user.nunique() + rows["item"].nunique()
    before, peak, _ = fit_memory(AttackDetector(n_jobs=1), rows, tmp_path, as_ratings=True)
    detail = f"{(peak - before) / 1e9:.2f} GB, estimated {needed_bytes(len(rows), n_ids) / 1e9:.2f}"
    detail += f"; the whole process {peak / 1e9:.2f} GB"
    report(f"{name}: the detector's peak bytes an id", f"{(peak - before) / n_ids:.0f}", detail)
