import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from fastmc import GS1MC, InputError
from fastmc._typing import KINDS
from fastmc.data.rows import SparseRows
from fastmc.factors.pattern import Counts
from fastmc.factors.solvers.map_solver import MapSolver
from fastmc.factors.solvers.solver import Problem, Setup
from fastmc.runtime.workers import Workers
from support import dense_kernels
from support.random_problems import random_rows
from tests.helpers import loss


def small_solver(seed, rank, penalty):
    """A solver, and the same problem as the paper writes it."""
    workers = Workers(1)
    rows = random_rows(np.random.default_rng(seed), 20, 30, 2)
    groups = np.arange(20) % 3, np.arange(30) % 4
    by_item = rows.transposed(workers)
    problem = Problem(rows, by_item, 1, np.bincount(rows.codes), seed, Counts(rows.counts, by_item.counts))
    covariates = {
        kind: {"groups": SparseRows.one_each(labels, labels.max() + 1)}
        for kind, labels in zip(KINDS, groups, strict=True)
    }
    solver = MapSolver(Setup(problem, covariates, rank, penalty), workers)
    return solver, dense_kernels.PaperModel(*dense_kernels.dense(rows), *groups, penalty)


def parts_of(solver):
    """P, S, Q and T."""
    parts = solver.users.own_parts, solver.users.offsets, solver.items.own_parts, solver.items.offsets
    return [part[:, solver.users.side.factor_columns].astype(float) for part in parts]


@pytest.mark.parametrize("rank", [1, 3, 17])
def test_gradients_match_finite_differences(rank):
    solver, paper = small_solver(0, rank, 0.7)
    next(solver.sweeps())
    parts = parts_of(solver)
    objective, *by_users = solver.gradients("user")
    _, *by_items = solver.gradients("item")
    assert objective == pytest.approx(paper.objective(parts), rel=1e-5)
    for which, gradient in enumerate(by_users + by_items):
        differences = np.empty_like(parts[which])
        for place in np.ndindex(differences.shape):
            ends = []
            for step in 1e-5, -2e-5:
                parts[which][place] += step
                ends.append(paper.objective(parts))
            parts[which][place] += 1e-5
            differences[place] = (ends[0] - ends[1]) / 2e-5
        assert_allclose(gradient[:, solver.users.side.factor_columns], differences, atol=2e-4)
        assert_allclose(paper.gradient(parts, which), differences, atol=1e-5)


@given(st.integers(0, 999), st.integers(1, 20), st.sampled_from([0.001, 0.1, 2, 50]))
def test_the_objective_never_rises(seed, rank, penalty):
    solver, paper = small_solver(seed, rank, penalty)
    last = paper.objective(parts_of(solver))
    for number, sweep in zip(range(25), solver.sweeps(), strict=False):
        assert sweep.loss == pytest.approx(paper.objective(parts_of(solver)), rel=1e-4, abs=1e-4)
        assert sweep.loss <= last * (1 + 1e-5 * (number == 0))
        last = sweep.loss


@pytest.mark.parametrize("seed", range(5))
def test_it_stops_near_a_stationary_point(seed):
    solver, paper = small_solver(seed, 3, 0.5)
    next(sweep for sweep in solver.sweeps() if sweep.converged)
    assert max(abs(paper.gradient(parts_of(solver), which)).max() for which in range(4)) < 0.1


def test_through_the_estimator(model, train, held_out):
    groups = {f"u{user}": user % 3 for user in range(300)}
    fitted = GS1MC(solver="map", rank=3, penalty=2).fit(train, user_groups=groups)
    assert fitted.converged_
    assert (np.diff(fitted.loss_curve_) <= 0).all()
    assert loss(model, held_out) < loss(fitted, held_out) < loss(model, held_out) + 0.03
    with pytest.raises(InputError, match="keeps no uncertainty"):
        fitted.predict_frame(train, interval=0.9)
    with pytest.raises(InputError, match="no features"):
        fitted.fit(train, user_features=groups)
