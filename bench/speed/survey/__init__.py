"""The parts of bench_shapes.py.

A step is a function whose parameters name what it needs, as a test's name its fixtures: the functions of
`recipes`, or else the step that is the parameter's default. Those are made first, once a shape, off the step's clock.
"""
