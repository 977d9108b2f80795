"""Matplotlib figures of each job's result, and one self-contained HTML page for each. Needs the extra `plot`."""

try:
    import jinja2  # noqa: F401
    import matplotlib  # noqa: F401
except ImportError as error:
    raise ImportError(
        f"Figures and pages need Matplotlib and Jinja2 ({error}). Install fastmc with its extra `plot`, "
        "or run: pip install matplotlib jinja2"
    ) from error

from fastmc.report.accuracy import accuracy_by_activity, calibration_curve, evaluation_page, learning_curve
from fastmc.report.clusters import cluster_page
from fastmc.report.maps import cluster_map
from fastmc.report.matrix_plot import ordered_matrix
from fastmc.report.page import Page
from fastmc.report.suspects import detection_page, suspect_evidence, suspect_scores, target_shifts

__all__ = [
    "Page",
    "accuracy_by_activity",
    "calibration_curve",
    "cluster_map",
    "cluster_page",
    "detection_page",
    "evaluation_page",
    "learning_curve",
    "ordered_matrix",
    "suspect_evidence",
    "suspect_scores",
    "target_shifts",
]
