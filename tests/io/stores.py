"""What the tests of stores share."""

import contextlib
from unittest import mock

import pytest
from numpy.testing import assert_array_equal

import fastmc


@contextlib.contextmanager
def small_steps(size=3, block_bytes=24):
    """As if a few rows filled the memory."""
    with (
        mock.patch("fastmc.io.preparation.spill.RUN_SIZE", size),
        mock.patch("fastmc.io.preparation.spill._TIMES_AT_ONCE", size // 2 + 1),
        mock.patch("fastmc.io.preparation.external_sort.BUCKET_SIZE", size),
        mock.patch("fastmc.io.readers.input_file.BLOCK_BYTES", block_bytes),
    ):
        yield


def arrays_of(ratings):
    arrays = [ratings.users.ids, ratings.items.ids, ratings.values, ratings.value_counts, ratings.cells.labels]
    for rows in ratings.by_user, ratings.by_item:
        arrays += [rows.indptr, rows.columns, rows.codes]
    return arrays


def assert_same_ratings(stored, loaded):
    for actual, expected in zip(arrays_of(stored), arrays_of(loaded), strict=True):
        assert_array_equal(actual, expected)
        assert actual is None or actual.dtype.kind == expected.dtype.kind
    assert_array_equal(stored.cells.times, loaded.cells.times)
    assert stored.summary() == loaded.summary()
    for name in "names", "other_names", "time_error", "time_unit":
        assert getattr(stored.cells, name) == getattr(loaded.cells, name)


def check_as_read(source, folder, **options):
    """Check that `prepare` gives what `read_ratings` gives. Return the ratings, or the text of the error."""
    try:
        loaded = fastmc.read_ratings(source, **options)
    except fastmc.InputError as error:
        expected = str(error)
    else:
        stored = fastmc.prepare(source, folder, **options)
        assert_same_ratings(stored, loaded)
        return stored
    with pytest.raises(fastmc.InputError) as failure:
        fastmc.prepare(source, folder, **options)
    assert str(failure.value) == expected
    return expected
