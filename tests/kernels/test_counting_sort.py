"""The kernels that sort, select and replace sparse rows."""

import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_array_equal

from fastmc.data.row_replacement import with_rows
from fastmc.data.rows import SparseRows
from fastmc.kernels import counting_sort
from fastmc.runtime.workers import Workers
from support import dense_kernels
from support.random_problems import random_rows
from tests.kernels.comparing import seeds


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("n_cells", [0, 1, 700_000])
def test_sorting_is_stable(threads, n_cells):
    random = np.random.default_rng(0)
    rows, columns, codes = (random.integers(size, size=n_cells, dtype=np.uint32) for size in (900, 700, 2**30))
    with Workers(threads) as workers:
        by_row = SparseRows.from_cells(rows, columns, codes, (1000, 700), workers)
        by_column = by_row.transposed(workers)

    order = np.argsort(rows, kind="stable")
    assert_array_equal(by_row.row_numbers(), rows[order])
    assert_array_equal(by_row.columns, columns[order])
    assert_array_equal(by_row.codes, codes[order])

    order = np.lexsort((rows, columns))
    assert_array_equal(by_column.row_numbers(), columns[order])
    assert_array_equal(by_column.codes, codes[order])


@given(seeds)
def test_selecting_cells_and_finding_their_rows(seed):
    random = np.random.default_rng(seed)
    rows = random_rows(random, 30, 40, 5)
    mask, codes = dense_kernels.dense(rows)
    keep = random.random(rows.n_cells) < 0.5
    kept_mask = np.zeros_like(mask)
    kept_mask[mask] = keep
    assert_array_equal(dense_kernels.dense(rows.select(keep)), [kept_mask, codes * kept_mask])

    row_numbers = np.empty(keep.sum(), np.uint32)
    counting_sort.find_rows(rows.indptr, np.flatnonzero(keep), row_numbers)
    assert_array_equal(row_numbers, np.nonzero(kept_mask)[0])


@given(seeds)
def test_replacing_and_adding_rows(seed):
    random = np.random.default_rng(seed)
    rows = random_rows(random, 30, 40, 5)
    new_rows = random_rows(random, 6, 45, 5)
    positions = np.sort(random.choice(33, 6, replace=False))
    expected = np.pad(dense_kernels.dense(rows), [(0, 0), (0, 3), (0, 5)])
    expected[:, positions] = dense_kernels.dense(new_rows)
    assert_array_equal(dense_kernels.dense(with_rows(rows, positions, new_rows, 33)), expected)
