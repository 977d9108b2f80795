"""The processor that the kernels are compiled for. It is this machine's, unless Numba's settings name another."""

from llvmlite import binding
from numba import config


def processor_name() -> str:
    return str(config.CPU_NAME or binding.get_host_cpu_name())


def register_bits() -> int:
    """The width of a vector register."""
    features = config.CPU_FEATURES
    if features is None:
        features = binding.get_host_cpu_features().flatten() if config.ENABLE_AVX else ""
    if "+avx512f" in features:
        return 512
    if "+avx" in features:
        return 256
    return 128


def has_wide_registers() -> bool:
    """Whether one register holds a whole vector of the kernels."""
    return register_bits() == 512
