"""Each kernel beside its plain NumPy version, on one thread, on a table of ML-100K's shape."""

import copy

import numpy as np
import pytest

from fastmc import GS1MC, generate_ratings, linalg
from fastmc.data.rows import SparseRows
from fastmc.factors import side
from fastmc.factors.half_sweep import HalfSweep
from fastmc.factors.solvers.residuals import residual_product
from fastmc.kernels.arrays import aligned_copy, aligned_zeros
from fastmc.kernels.factors import prior_passes
from fastmc.kernels.linalg import sparse_products
from fastmc.ranking.recommender import Recommender
from fastmc.runtime.workers import Workers
from support import dense_kernels


class Case:
    """A method for each kernel, which returns our call and NumPy's."""

    def __init__(self, workers):
        self.workers, self.model = workers, GS1MC().fit(generate_ratings(100_000, 943, 1682)).model_
        self.rows, self.likelihood = self.model.history, self.model.likelihood
        self.users, self.items = (its.side.take(np.arange(len(its))) for its in (self.model.users, self.model.items))
        self.mask, self.levels = dense_kernels.dense(self.rows)
        self.x, self.wide = aligned_copy(self.items.means), aligned_copy(self.model.known_pattern.items)

    def half_sweep(self):
        users = copy.deepcopy(self.users)
        return (
            lambda: HalfSweep(users, self.items, self.rows, self.likelihood, self.workers).newton_step(),
            lambda: dense_kernels.half_sweep(users, self.items, self.mask, self.levels, self.likelihood),
        )

    def pair_logits(self):
        pairs = self.rows.row_numbers(), self.rows.columns
        return lambda: side.logits(self.users, self.items, *pairs), lambda: dense_kernels.logits(self.users, self.items)

    def residual_product(self):
        return (
            lambda: residual_product(self.users, self.items, self.rows, self.likelihood.liked, self.x, self.workers),
            lambda: dense_kernels.residual_product(self.users, self.items, self.mask, self.levels, self.x),
        )

    def sum_partners(self):
        mask = self.mask.astype(np.float32)
        return lambda: linalg.sum_partners(self.rows, self.wide, self.workers), lambda: mask @ self.wide

    def centred_product(self):
        rows, rates, out = self.rows, (self.users.tightness, self.items.tightness), aligned_zeros(len(self.users), 16)
        return (
            lambda: sparse_products.centred_product(
                rows.indptr, rows.columns, rows.codes, self.likelihood.liked, *rates, self.x, rates[0], out
            ),
            lambda: (self.mask * (self.levels - rates[0][:, None] - rates[1])) @ self.x * rates[0][:, None],
        )

    def measure_deviations(self):
        items, outputs = self.items, (aligned_zeros(*self.items.factors.shape), aligned_zeros(2, 16))
        rows = items.factors, items.prior_means, items.prior_table, items.tightness.copy()
        return lambda: prior_passes.measure_deviations(*rows, True, *outputs), lambda: dense_kernels.deviations(items)

    def tall_times_small(self):
        return lambda: linalg.times(self.wide, self.wide[:64], self.workers), lambda: self.wide @ self.wide[:64]

    def add_inner(self):
        return lambda: linalg.inner(self.wide, self.x, self.workers), lambda: self.wide.T @ self.x

    def top_items(self):
        recommender = Recommender(self.model, "pick_and_like", None, None, False, self.workers)
        ids, rows = self.model.users.ids.ids, np.arange(len(self.users), dtype=np.uint32)
        return (
            lambda: recommender.lists(ids, rows, 10, self.workers),
            lambda: np.argpartition(-dense_kernels.list_scores(self.model), 10),
        )

    def counting_sort(self):
        cells = self.rows.columns, self.rows.row_numbers(), self.rows.codes
        return (
            lambda: SparseRows.from_cells(*cells, self.mask.T.shape, self.workers),
            lambda: [column[order] for order in [cells[0].argsort(kind="stable")] for column in cells[1:]],
        )


@pytest.fixture(scope="module")
def case():
    with Workers(1) as workers:
        yield Case(workers)


@pytest.mark.parametrize("kernel", [name for name in vars(Case) if not name.startswith("_")])
def test_kernel(case, race, kernel):
    race(f"kernel {kernel}: NumPy over ours", *getattr(case, kernel)(), rounds=15)
