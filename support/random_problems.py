"""Random sides and ratings, to run kernels on."""

import numpy as np

from fastmc.data.array_ops import offsets
from fastmc.data.rows import SparseRows
from fastmc.factors.likelihood import Likelihood
from fastmc.factors.side import Side


def random_rows(random, n_rows, n_columns, n_levels):
    """Rows of every length from empty to full."""
    densities = np.linspace(0, 1, n_rows)
    rows, columns = np.nonzero(random.random((n_rows, n_columns)) < densities[:, None])
    codes = random.integers(n_levels, size=len(rows), dtype=np.uint8)
    return SparseRows(offsets(np.bincount(rows, minlength=n_rows)), columns.astype(np.uint32), codes, n_columns)


def random_side(random, kind, n_rows, rank):
    side = Side.blank(kind, n_rows, rank)
    shape = n_rows, side.free.sum()
    side.means[:, side.free] = random.normal(0, 1.2 / rank**0.25, shape)
    side.variances[:, side.free] = random.uniform(0.01, 0.2, shape) / rank**0.5
    side.prior_means[:, side.free] = random.normal(0, 0.1, shape)
    side.precision[side.free] = random.uniform(0.5, 8, shape[1])
    side.tightness[:] = random.uniform(0.3, 2, n_rows)
    side.shifts[:] = random.normal(0, 0.3, (n_rows, 2))
    return side


def random_problem(seed, rank, n_dislike_grades=1, n_like_grades=1, shape=(12, 150)):
    """Users, items, the users' ratings and a likelihood."""
    random = np.random.default_rng(seed)
    n_users, n_items = shape
    n_levels = n_dislike_grades + n_like_grades
    users = random_side(random, "user", n_users, rank)
    items = random_side(random, "item", n_items, rank)
    likelihood = Likelihood.from_counts(random.integers(1, 9, n_levels), n_dislike_grades)
    return users, items, random_rows(random, n_users, n_items, n_levels), likelihood
