"""What the tests and the benchmarks share: dense versions of the kernels, and the real data sets."""
