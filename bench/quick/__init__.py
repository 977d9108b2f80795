"""A few minutes of benchmarks on generated data, held to a baseline."""
