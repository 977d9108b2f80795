"""What the tests share that compare a kernel with its plain NumPy version."""

from hypothesis import strategies as st
from numpy.testing import assert_allclose

from fastmc.runtime.workers import Workers

WORKERS = Workers(1)

seeds = st.integers(0, 2**32)
ranks = st.integers(1, 70)


def assert_close(actual, expected):
    """The kernels work in float32, and the NumPy versions in float64."""
    assert_allclose(actual, expected, rtol=2e-3, atol=2e-4)
