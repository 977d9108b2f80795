"""The kernels and `doctor` take the processor from Numba's settings."""

import numba
import pytest

from fastmc.kernels import processor


@pytest.mark.parametrize(
    ("features", "bits"), [("+avx,+avx2,+avx512f", 512), ("+avx,+avx2,-avx512f", 256), ("+sse2", 128), ("+neon", 128)]
)
def test_the_width_of_a_register(monkeypatch, features, bits):
    monkeypatch.setattr(numba.config, "CPU_FEATURES", features)
    assert processor.register_bits() == bits
    assert processor.has_wide_registers() == (bits == 512)


def test_without_avx_the_registers_are_narrow(monkeypatch):
    monkeypatch.setattr(numba.config, "CPU_FEATURES", None)
    monkeypatch.setattr(numba.config, "ENABLE_AVX", False)
    assert processor.register_bits() == 128
