"""The map solver beside the paper's dense gradient steps."""

import numpy as np
from threadpoolctl import threadpool_limits

from fastmc import GS1MC, Ratings
from fastmc.factors.priors.covariates import count_edges
from support import dense_kernels
from support.datasets import reference_split

RANK, PENALTY = 3, 2.0


def dense_descent(paper, shapes, goal):
    """A gradient step for P, S, Q and T in turn. Each block's step grows until it overshoots, and then halves."""
    random = np.random.default_rng(0)
    parts, steps = [random.normal(0, 0.1, (n, RANK)) for n in shapes], [0.02, 1e-4, 0.02, 1e-4]
    objective = paper.objective(parts)
    for _ in range(2000):
        for which in range(4):
            gradient, start = paper.gradient(parts, which), parts[which]
            for _ in range(30):
                parts[which] = start - steps[which] * gradient
                if (reached := paper.objective(parts)) <= objective:
                    break
                steps[which] /= 2
            objective, steps[which] = reached, steps[which] * 1.2
            if objective <= goal:
                return
    raise AssertionError(f"the dense steps stalled at {objective}, above {goal}")


def test_time_to_an_objective(race):
    """The goal is 0.1% above the optimum."""
    train = reference_split("ml-100k").train
    ratings, curve = Ratings.from_frame(train), GS1MC(solver="map", rank=RANK, penalty=PENALTY).fit(train).loss_curve_
    goal = 1.001 * curve[-1]
    k = 1 + int(np.argmax(np.array(curve) <= goal))
    ours = GS1MC(solver="map", rank=RANK, penalty=PENALTY, max_iter=k, n_jobs=1)
    groups = [np.searchsorted(count_edges(rows.counts), rows.counts) for rows in (ratings.by_user, ratings.by_item)]
    paper = dense_kernels.PaperModel(*dense_kernels.dense(ratings.by_user), *groups, PENALTY)
    shapes = [size for its in groups for size in (len(its), its.max() + 1)]
    with threadpool_limits(1):
        figure = f"ml-100k: dense steps over map, to {goal:,.0f} in {k} sweeps"
        race(figure, lambda: ours.fit(train), lambda: dense_descent(paper, shapes, goal))
