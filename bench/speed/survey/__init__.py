"""The parts of bench_shapes.py.

A step is a function that is timed. Its parameters work like pytest's fixtures: each names a function of `recipes`, or
has another step as its default. Those run first, once for each shape, and their time does not count for the step.
"""
