"""`n_jobs` and `random_state` reach all the work of the detectors, the simulator and subspace clustering."""

import numpy as np
import pytest

import fastmc
from fastmc.runtime.workers import Workers
from tests.attacks.shops import shop


def detector(**options):
    return fastmc.AttackDetector(**options).fit(shop(150, 100)).users_.sort_index().coherence


def uma(**options):
    return fastmc.UMA(max_iter=3, **options).fit(shop(150, 100)).history_.objective


def simulator(**options):
    return fastmc.simulate_attack(shop(150, 100), burst=0.1, **options).trivial_scores()


def subspaces(**options):
    points = fastmc.generate_subspace_points(300)[0]
    return fastmc.SparseSubspaceClustering(5, n_anchors=100, **options).fit(points).representation_.toarray()


def ratings(**options):
    return fastmc.generate_ratings(100, 50, 50, **options)


def clustered_ratings(**options):
    return fastmc.generate_clustered_ratings("blobs", 30, 20, **options).ratings


def subspace_points(**options):
    return fastmc.generate_subspace_points(30, **options)[0]


JOBS = [detector, uma, simulator, subspaces]


@pytest.mark.parametrize("job", JOBS)
def test_every_pool_has_the_threads_that_were_asked_for(job, monkeypatch):
    counts = set()
    real_map = Workers.map

    def recorded(self, function, tasks):
        counts.add(self.count)
        return real_map(self, function, tasks)

    monkeypatch.setattr(Workers, "map", recorded)
    monkeypatch.setattr("fastmc.runtime.workers._cores", lambda: 7)
    job(n_jobs=3)
    assert counts - {1} == {3}


@pytest.mark.parametrize("job", [*JOBS, ratings, clustered_ratings, subspace_points])
def test_a_seed_repeats_its_result_and_none_draws_a_new_one(job):
    first, again, *others = (job(random_state=seed) for seed in (5, np.int64(5), 2**64 - 1, None))
    assert np.array_equal(first, again)
    assert not any(np.array_equal(first, other) for other in others)
