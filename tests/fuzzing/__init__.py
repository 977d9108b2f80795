"""A mutation fuzzer for the loaders of models, stores and checkpoints.

A case edits a sound file, keeps its checksums valid, loads it and uses the result. It passes if each step either
raises InputError or gives a sound answer. For a long run, with bounds checks: python -m tests.fuzzing --cases 10000
"""
