"""The public classes. They check the arguments, call the layers below, and label the results.

Importing scikit-learn takes a third of a small command's time. So the behaviour lives in plain classes, which the
commands use, and a public class only adds scikit-learn's bases.
"""
