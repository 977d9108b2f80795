import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastmc import Ratings
from fastmc.factors.pattern import Pattern, damping
from fastmc.runtime.workers import Workers
from support import dense_kernels

SHAPES = {"tall": lambda table: table, "wide": lambda table: table.T, "few rows": lambda table: table[:20]}


@pytest.mark.parametrize("shape", SHAPES)
def test_the_pattern_is_a_truncated_svd(shape):
    in_same_group = np.arange(400)[:, None] % 5 == np.arange(300) % 5
    is_rated = np.random.default_rng(0).random((400, 300)) < np.where(in_same_group, 0.5, 0.03)
    ratings = Ratings.from_matrix(np.where(SHAPES[shape](is_rated), 1, np.nan))
    is_rated, _ = dense_kernels.dense(ratings.by_user)
    scaled = is_rated * damping(ratings.by_user.counts) * damping(ratings.by_item.counts).T
    left, strengths, right = np.linalg.svd(scaled)

    pattern = Pattern.of(ratings.by_user, ratings.by_item, 0, Workers(1))

    assert_allclose(pattern.strengths[:5], strengths[:5], rtol=1e-4)
    rebuilt = pattern.users[:, :5] * pattern.strengths[:5] @ pattern.items[:, :5].T
    assert_allclose(rebuilt, left[:, :5] * strengths[:5] @ right[:5], atol=1e-4)
