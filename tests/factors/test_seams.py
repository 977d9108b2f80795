"""A solver and a prior from outside the package run through the public estimator."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logit
from sklearn.base import clone

import fastmc
from fastmc import GS1MC, InputError
from fastmc.factors.priors.prior import GaussianPrior
from fastmc.factors.side import BIAS_COLUMN, Side
from fastmc.factors.solvers.solver import Snapshot, Solver, SweepResult
from fastmc.factors.solvers.variational import VariationalSolver
from tests.helpers import loss, p_like


class LikeRateSolver(Solver):
    """Predicts each item's like rate."""

    name = "like rates"
    uses_grades = False

    def __init__(self, setup, workers):
        self.problem = setup.problem
        self.users = Side.blank("user", setup.problem.by_user.n_rows, rank=1)
        self.items = Side.blank("item", setup.problem.by_item.n_rows, rank=1)
        self.users.variances[:] = 0
        self.items.variances[:] = 0

    def sweeps(self):
        by_item = self.problem.by_item
        like_rates = np.bincount(by_item.row_numbers(), by_item.codes) / by_item.counts
        self.items.means[:, BIAS_COLUMN["item"]] = logit(like_rates.clip(0.01, 0.99))
        yield SweepResult(loss=0.5, converged=True)

    def snapshot(self):
        return Snapshot(self.users, self.items, self.problem.initial_likelihood())


def test_a_solver_from_outside(train, held_out, tmp_path):
    sweeps = []
    model = clone(GS1MC(solver=LikeRateSolver)).fit(train, progress=sweeps.append)
    like_rates = (train.rating > 3).groupby(train.item).mean().clip(0.01, 0.99)
    assert_allclose(p_like(model, held_out), like_rates[held_out.item], atol=1e-5)
    assert [(sweep.number, sweep.converged) for sweep in sweeps] == [(1, True)]
    assert model.recommend("new", n=1, by="like").item[0] == like_rates.idxmax()
    model.save(tmp_path / "model")
    assert_array_equal(p_like(fastmc.load(tmp_path / "model"), held_out), p_like(model, held_out))
    with pytest.raises(InputError, match='solver="like rates" keeps no uncertainty'):
        model.predict_frame(held_out, interval=0.9)


class FixedPrior(GaussianPrior):
    """The same mean and precision for all, and nothing is learned."""

    def __init__(self, mean, precision):
        self.mean = mean
        self.precision = precision

    def mean_and_precision(self, side):
        return self.mean, self.precision

    def refit(self, side, other, learns_precisions=True):
        pass


def solver_with(prior):
    class Solver(VariationalSolver):
        def make_prior(self, covariates, workers):
            return prior

    return Solver


def test_a_prior_from_outside_sets_the_mean_and_the_precision(train, held_out):
    model = GS1MC(solver=solver_with(FixedPrior(0.25, 1e5)), rank=2).fit(train[500:])
    for fitted in model, model.fold_in(train[:500].assign(user="new")):
        assert_allclose(fitted.user_factors_, 0.25, atol=0.02)
        assert_allclose(fitted.item_factors_, 0.25, atol=0.02)


def test_a_prior_from_outside_fits_and_resumes(model, train, held_out, tmp_path):
    estimator = GS1MC(solver=solver_with(FixedPrior(0.0, 1.0)), rank=2)
    expected = p_like(estimator.fit(train), held_out)
    assert loss(estimator, held_out) == pytest.approx(loss(model, held_out), abs=0.02)
    clone(estimator).set_params(max_iter=5).fit(train, checkpoint=tmp_path)
    assert_array_equal(p_like(estimator.fit(train, checkpoint=tmp_path), held_out), expected)
