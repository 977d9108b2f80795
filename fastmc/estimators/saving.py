"""From an estimator to its model file. `model_file` is the way back."""

from typing import Any

import numpy as np

from fastmc.clicks import click_format
from fastmc.clicks.click_format import without_clicks
from fastmc.clicks.click_model import ClickModel
from fastmc.clustering import cluster_format
from fastmc.clustering.clustered_model import ClusteredModel
from fastmc.factors.serialization import model_format
from fastmc.factors.serialization.privacy import without_history
from fastmc.factors.solvers.solver import Solver
from fastmc.ranking.rankable import RankableModel
from fastmc.runtime.archive import write_archive
from fastmc.runtime.locations import FilePath
from fastmc.runtime.workers import Workers


def save_model(
    path: FilePath, model: RankableModel, parameters: dict[str, Any], history: bool, workers: Workers
) -> None:
    """`parameters` are those of the estimator."""
    is_private = not history or model.history is None
    if isinstance(model, ClickModel):
        model_document, arrays = click_format.packed(without_clicks(model, workers) if is_private else model, workers)
    else:
        model = without_history(model, workers) if is_private else model
        model_document, arrays = model_format.packed(model, workers)
    document = {
        "format": model_format.FORMAT,
        "estimator": estimator_name(model),
        "parameters": {name: _as_json(value) for name, value in parameters.items()},
        "model": model_document,
    }
    if isinstance(model, ClusteredModel):
        clusters_document, cluster_arrays = cluster_format.packed(model)
        document["clusters"] = clusters_document
        arrays |= cluster_arrays
    write_archive(path, document, arrays)


def estimator_name(model: RankableModel) -> str:
    """The public class that fits such a model."""
    if isinstance(model, ClickModel):
        return "ImplicitRecommender"
    return "CDMC" if isinstance(model, ClusteredModel) else "GS1MC"


def _as_json(value: Any) -> Any:
    if isinstance(value, type) and issubclass(value, Solver):
        return value.name  # a model file holds no code
    return np.asarray(value).tolist()
