"""Kernels on NaN, infinite and huge values. They may give NaN, but no float may make them leave their arrays."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

from fastmc.clustering.subspace.self_expression import express, nearest_anchors, unit_rows
from fastmc.factors.half_sweep import HalfSweep
from fastmc.kernels.arrays import aligned_copy, aligned_zeros
from fastmc.kernels.attacks import leave_one_out
from fastmc.kernels.clustering import nearest_centre
from fastmc.kernels.factors.evidence import RowParameters
from fastmc.kernels.factors.likelihood_terms import LIKED
from support.random_problems import random_problem
from tests.kernels.comparing import WORKERS

pytestmark = pytest.mark.parametrize("wild", [np.nan, np.inf, -np.inf, 3e38, -1e21])


def test_a_half_sweep_spoils_only_the_rows_that_meet_the_value(wild):
    users, items, rows, likelihood = random_problem(0, 20, 2, 3)
    sound, sound_items, _, _ = random_problem(0, 20, 2, 3)
    items.factors[7] = items.shifts[7] = users.factors[5] = users.prior_means[5] = users.tightness[5] = wild
    HalfSweep(users, items, rows, likelihood, WORKERS).newton_step()
    HalfSweep(sound, sound_items, rows, likelihood, WORKERS).newton_step()
    unaffected = np.setdiff1d(np.arange(len(users)), [5, *rows.row_numbers()[rows.columns == 7]])
    assert len(unaffected) > 2
    assert_array_equal(users.factors[unaffected], sound.factors[unaffected])
    assert_array_equal(users.shifts[unaffected], sound.shifts[unaffected])


def test_leave_one_out_probabilities_take_no_index_from_the_table_of_levels(wild):
    users, items, rows, likelihood = random_problem(0, 3, 2, 3)
    parameters = [RowParameters(side.factors, side.shifts) for side in (users, items)]
    arguments = likelihood.rating_block(rows), *parameters, np.ones(len(items), np.int64)
    sound = np.array(leave_one_out.leave_one_out_probabilities(*arguments))
    likelihood.table[LIKED, 1] = wild
    spoiled = np.array(leave_one_out.leave_one_out_probabilities(*arguments))
    others = np.flatnonzero(rows.codes != 1)
    assert_array_equal(spoiled[others], sound[others])


def test_k_means_names_only_centres_that_exist(wild):
    random = np.random.default_rng(0)
    distances = aligned_copy(random.random((3, 32)))
    labels = np.full(32, -1)
    sums = np.zeros((3, 4))
    nearest = distances.argmin(axis=0)
    distances[:, :8] = np.where(random.random((3, 8)) < 0.6, wild, distances[:, :8])
    nearest_centre.reassign(distances, np.ones((32, 4), np.float32), labels, sums, aligned_zeros(16))
    assert_array_equal(labels[8:], nearest[8:])
    assert_array_equal(np.bincount(labels, minlength=3), sums[:, 0])


@pytest.mark.parametrize("l1_ratio", [1, 0.5, 0.01])
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_the_lasso_ends_with_distinct_anchors(wild, l1_ratio, form):
    random = np.random.default_rng(0)
    anchors = np.arange(0, 70, 2)
    points = unit_rows(random.normal(size=(70, 5)))
    points[random.random(points.shape) < 0.05] = wild
    weights = express(form(points), anchors, 5, l1_ratio, WORKERS)
    assert np.isin(weights.indices, anchors).all()
    assert all(len(set(used)) == len(used) for used in np.split(weights.indices, weights.indptr))
    assert np.isin(nearest_anchors(form(points), anchors, WORKERS)[0], anchors).all()
