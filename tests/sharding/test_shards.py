"""Sharded arrays and tables against NumPy, and the parcels that carry them."""

from functools import partial

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fastmc.data.rows import SparseRows
from fastmc.kernels.arrays import CACHE_LINE, aligned_copy, read_only
from fastmc.linalg import sum_partners
from fastmc.sharding import shard_group, shard_table
from fastmc.sharding.dask_workers import DaskWorkers
from fastmc.sharding.parcels import packed, unpacked
from fastmc.sharding.partition import Partition
from fastmc.sharding.placement import beside, fetched, fetched_rows, fetched_vectors
from fastmc.sharding.shard_group import VALUES, ShardGroup, balanced
from fastmc.sharding.sharded_array import ShardedArray
from fastmc.sharding.sharded_rows import ShardedRows


@pytest.fixture(scope="module")
def workers(inner_client):
    with DaskWorkers(inner_client, 1) as workers:
        yield workers


@pytest.fixture(scope="module")
def group(workers, inner_client):
    """More shards than workers."""
    return ShardGroup(workers._cluster, 2 * list(inner_client.nthreads())[:2] + list(inner_client.nthreads()), workers)


def random_partition(group, n_rows, random):
    return Partition(group, np.array([0, *np.sort(random.integers(0, n_rows + 1, len(group) - 1)), n_rows]))


@given(st.lists(st.integers(0, 200), max_size=4), st.integers(1, 300))
def test_a_parcel_is_a_copy_with_aligned_arrays(sizes, piece_size):
    arrays = [np.arange(size, dtype=np.uint8) for size in sizes]
    parcel = packed({"arrays": arrays, "fixed": read_only(np.ones(3))})
    for array in arrays:
        array += 1
    value = unpacked([parcel[start : start + piece_size] for start in range(0, len(parcel), piece_size)])
    assert not value["fixed"].flags.writeable
    for size, array in zip(sizes, value["arrays"], strict=True):
        assert_array_equal(array, np.arange(size))
        assert array.flags.writeable
        assert not size or array.ctypes.data % CACHE_LINE == 0


def test_row_wise_operations_equal_numpys(group):
    random = np.random.default_rng(0)
    local = random.normal(size=(20, 2, 4)).astype(np.float32)
    remote = ShardedArray.of(local, random_partition(group, 20, random))
    results = []
    for array in local, remote:
        array[:, 0] *= np.arange(4, dtype=np.float32)
        array[:, 1][:, [0, 2]] = 7
        copy = array.reshape(len(array), -1).copy()
        array[..., :1] = 0
        copy[copy[:, 1] > 0] = 1
        results.append((array, 1 / (2 + np.vecdot(copy, copy)).astype(np.float64)))
    for expected, array in zip(*results, strict=True):
        assert (array.shape, array.dtype) == (expected.shape, expected.dtype)
        assert_array_equal(fetched(array), expected)
    rows = random.integers(0, 20, 50)
    assert_array_equal(fetched_rows(rows, remote)[0], local[rows])


def test_vectors_are_rounded_only_a_little(group):
    random = np.random.default_rng(0)
    vectors = aligned_copy(random.normal(size=(600, 64)) * 10.0 ** random.integers(-8, 2, (600, 1)))
    vectors[:2] = 0
    vectors[1, 5] = -3
    rounded = fetched_vectors(ShardedArray.of(vectors, random_partition(group, 600, random)))
    assert (abs(rounded - vectors) <= 1.01 * 2**-16 * np.linalg.norm(vectors, axis=1, keepdims=True)).all()


def test_what_needs_all_rows_is_refused(group):
    array = ShardedArray.of(np.ones((20, 4)), random_partition(group, 20, np.random.default_rng(0)))
    local = np.ones((20, 4))
    attempts = np.asarray, np.sum, lambda a: a[3], lambda a: a[1:], lambda a: a + local, lambda a: np.abs(a, out=local)
    for attempt in attempts:
        with pytest.raises((TypeError, ValueError)):
            attempt(array)


def test_shards_drop_what_the_caller_no_longer_has(group):
    def n_values():
        group.send(int)
        return group.ask(partial(len, VALUES))

    before = n_values()
    array = ShardedArray.of(np.ones((20, 4)), random_partition(group, 20, np.random.default_rng(0)))
    view = (array + 1)[:, 0]
    del array
    assert n_values() == [count + 1 for count in before]
    assert_array_equal(fetched(view), 2)


@settings(max_examples=5, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(seed=st.integers(0, 2**32 - 1))
def test_a_sharded_table_equals_the_dense_one(group, workers, monkeypatch, seed):
    for module, name, value in [
        (shard_table, "_LEAST_TILE", 10),
        (shard_table, "_LEAST_CELLS_PER_COLUMN", 1),
        (shard_group, "_SMALL_SUM", 0),
        (shard_group, "_LEAST_SLICE", 1),
        (shard_group, "_FAN_IN", 2),
    ]:
        monkeypatch.setattr(module, name, value)
    random = np.random.default_rng(seed)
    dense = random.integers(0, 3, (40, 7), np.uint8)
    rows, columns = (numbers.astype(np.uint32) for numbers in np.nonzero(dense))
    local = SparseRows.from_cells(rows, columns, dense[rows, columns], dense.shape, workers)
    remote = ShardedRows.of(local, random_partition(group, 40, random))
    pairs = (remote, local, dense), (remote.transposed(workers), local.transposed(workers), dense.T)
    for table, expected, matrix in pairs:
        assert_array_equal(table.indptr, expected.indptr)
        places = random.integers(0, local.n_cells, 30)
        assert_array_equal(table.cells(places), expected.cells(places))
        x = aligned_copy(random.normal(size=(table.n_columns, 16)))
        scales = beside(table, aligned_copy(np.full(table.n_rows, 2)))
        assert_allclose(fetched(sum_partners(table, x, workers, scales)), 2 * (matrix > 0) @ x, atol=1e-4)


@given(st.lists(st.sampled_from("abcde"), min_size=1), st.sets(st.sampled_from("abcde"), min_size=1))
def test_shards_are_spread_evenly_and_then_stay(homes, running):
    running = sorted(running)
    new_homes = balanced(homes, running)
    assert len(new_homes) == len(homes)
    assert set(new_homes) <= set(running)
    assert max(map(new_homes.count, running)) == -(-len(homes) // len(running))
    assert balanced(new_homes, running) == new_homes
