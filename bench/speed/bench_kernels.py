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
from fastmc.ranking.candidates import Candidates
from fastmc.ranking.factor_scorers import scorer_for
from fastmc.ranking.recommender import Recommender
from fastmc.runtime.workers import Workers
from support import dense_kernels


class KernelCases:
    """A method for each kernel, which returns our call and NumPy's."""

    def __init__(self, workers):
        self.workers = workers
        self.model = GS1MC().fit(generate_ratings(100_000, 943, 1682)).model_
        self.rows = self.model.history
        self.likelihood = self.model.likelihood
        # Without the last row, which stands for unknown ids.
        self.users = self.model.users.side.take(np.arange(self.rows.n_rows))
        self.items = self.model.items.side.take(np.arange(self.rows.n_columns))
        self.mask, self.levels = dense_kernels.dense(self.rows)
        self.narrow = aligned_copy(self.items.means)
        self.wide = aligned_copy(self.model.known_pattern.items)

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
            lambda: residual_product(
                self.users, self.items, self.rows, self.likelihood.liked, self.narrow, self.workers
            ),
            lambda: dense_kernels.residual_product(self.users, self.items, self.mask, self.levels, self.narrow),
        )

    def sum_partners(self):
        mask = self.mask.astype(np.float32)
        return lambda: linalg.sum_partners(self.rows, self.wide, self.workers), lambda: mask @ self.wide

    def centred_product(self):
        cells = self.rows.indptr, self.rows.columns, self.rows.codes
        # Any numbers will do for the rates and the scales.
        user_rates = scales = self.users.tightness
        item_rates = self.items.tightness
        out = aligned_zeros(len(self.users), self.narrow.shape[1])

        def ours():
            liked = self.likelihood.liked
            sparse_products.centred_product(*cells, liked, user_rates, item_rates, self.narrow, scales, out)

        def with_numpy():
            centred = self.mask * (self.levels - user_rates[:, None] - item_rates)
            return centred @ self.narrow * scales[:, None]

        return ours, with_numpy

    def measure_deviations(self):
        items = self.items
        inputs = items.factors, items.prior_means, items.prior_table, items.tightness.copy()
        outputs = aligned_zeros(*items.factors.shape), aligned_zeros(2, items.width)
        return lambda: prior_passes.measure_deviations(*inputs, True, *outputs), lambda: dense_kernels.deviations(items)

    def tall_times_small(self):
        return lambda: linalg.times(self.wide, self.wide[:64], self.workers), lambda: self.wide @ self.wide[:64]

    def add_inner(self):
        return lambda: linalg.inner(self.wide, self.narrow, self.workers), lambda: self.wide.T @ self.narrow

    def top_items(self):
        scorer = scorer_for(self.model, "pick_and_like", self.workers)
        recommender = Recommender(self.model, scorer, Candidates.everything(self.model), self.workers)
        rows = np.arange(len(self.users), dtype=np.uint32)
        return (
            lambda: recommender.top_lists(self.model.users.ids.ids, rows, 10, self.workers),
            lambda: np.argpartition(-dense_kernels.list_scores(self.model), 10),
        )

    def counting_sort(self):
        items = self.rows.columns
        users = self.rows.row_numbers()

        def with_numpy():
            order = items.argsort(kind="stable")
            return users[order], self.rows.codes[order]

        return lambda: SparseRows.from_cells(items, users, self.rows.codes, self.mask.T.shape, self.workers), with_numpy


KERNELS = [name for name in vars(KernelCases) if not name.startswith("_")]


@pytest.fixture(scope="module")
def cases():
    with Workers(1) as workers:
        yield KernelCases(workers)


@pytest.mark.parametrize("kernel", KERNELS)
def test_kernel(cases, race, kernel):
    ours, with_numpy = getattr(cases, kernel)()
    race(f"kernel {kernel}: NumPy over ours", ours, with_numpy, rounds=15)
