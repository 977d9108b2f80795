"""The map solver beside the paper's dense gradient steps."""

import numpy as np
from threadpoolctl import threadpool_limits

from fastmc import GS1MC, Ratings
from fastmc.factors.priors.covariates import count_edges
from support import dense_kernels
from support.datasets import reference_split

RANK = 3
PENALTY = 2.0


def dense_descent(paper, heights, goal):
    """A gradient step for P, S, Q and T in turn. Each block's step grows until it overshoots, and then halves."""
    random = np.random.default_rng(0)
    parts = [random.normal(0, 0.1, (height, RANK)) for height in heights]
    step_sizes = [0.02, 1e-4, 0.02, 1e-4]
    objective = paper.objective(parts)
    for _ in range(2000):
        for which in range(4):
            gradient = paper.gradient(parts, which)
            start = parts[which]
            for _ in range(30):
                parts[which] = start - step_sizes[which] * gradient
                new_objective = paper.objective(parts)
                if new_objective <= objective:
                    break
                step_sizes[which] /= 2
            objective = new_objective
            step_sizes[which] *= 1.2
            if objective <= goal:
                return
    raise AssertionError(f"the dense steps stalled at {objective}, above {goal}")


def activity_groups(rows):
    return np.searchsorted(count_edges(rows.counts), rows.counts)


def test_time_to_an_objective(race):
    """The goal is 0.1% above the optimum."""
    train = reference_split("ml-100k").train
    objectives = np.array(GS1MC(solver="map", rank=RANK, penalty=PENALTY).fit(train).loss_curve_)
    goal = 1.001 * objectives[-1]
    n_sweeps = 1 + int(np.argmax(objectives <= goal))
    ours = GS1MC(solver="map", rank=RANK, penalty=PENALTY, max_iter=n_sweeps, n_jobs=1)

    ratings = Ratings.from_frame(train)
    user_groups = activity_groups(ratings.by_user)
    item_groups = activity_groups(ratings.by_item)
    paper = dense_kernels.PaperModel(*dense_kernels.dense(ratings.by_user), user_groups, item_groups, PENALTY)
    heights = [len(user_groups), user_groups.max() + 1, len(item_groups), item_groups.max() + 1]
    with threadpool_limits(1):
        figure = f"ml-100k: dense steps over map, to {goal:,.0f} in {n_sweeps} sweeps"
        race(figure, lambda: ours.fit(train), lambda: dense_descent(paper, heights, goal))
