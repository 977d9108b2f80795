"""A model's clusters as a JSON document and named arrays, and back. docs/file-formats.md describes the format."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastmc.clustering.evidence import Context
from fastmc.clustering.mixture import FAMILIES, Mixture
from fastmc.clustering.model import KINDS, ClusteredModel, Clusters
from fastmc.completion.model import Model
from fastmc.completion.side import Kind
from fastmc.kernels.compiler import Array
from fastmc.kernels.vector import LANES
from fastmc.runtime.archive import checked_array, require


def packed(model: ClusteredModel) -> tuple[dict[str, Any], dict[str, Array]]:
    document: dict[str, Any] = {"by": model.by}
    arrays: dict[str, Array] = {}
    for kind, clusters in model.clusters.items():
        mixture, context = clusters.mixture, clusters.context
        document[kind] = {"family": mixture.family, "searched": clusters.was_searched, "real": clusters.are_real}
        document[kind]["prior"] = context is not None
        its = {"labels": clusters.labels, "probabilities": clusters.probabilities}
        its |= {"weights": mixture.weights, "means": mixture.means, "covariances": mixture.covariances}
        if context is not None:
            document[kind]["misleads"] = context.misleads
            its["context"] = np.vstack([context.covariance, context.centre, context.residual_variances])
        arrays |= {f"{kind}_cluster_{name}": array for name, array in its.items()}
    return document, arrays


def unpacked(model: Model, document: Mapping[str, Any], arrays: Mapping[str, Array]) -> ClusteredModel:
    """Raises KeyError, TypeError or ValueError where the parts do not fit together."""
    require(document["by"] in ("opinion", "choice"), "the clusters have no basis")
    sizes = {"user": len(model.users), "item": len(model.items)}
    clusters = {kind: _unpacked_side(kind, sizes[kind], document[kind], arrays) for kind in KINDS}
    return ClusteredModel.of(model, document["by"], clusters)


def _unpacked_side(kind: Kind, n_rows: int, document: Mapping[str, Any], arrays: Mapping[str, Array]) -> Clusters:
    def floats(name: str, *shape: int) -> Array:
        return checked_array(arrays, f"{kind}_cluster_{name}", np.float64, *shape)

    count = len(arrays[f"{kind}_cluster_weights"])
    parts = floats("weights", count), floats("means", count, LANES), floats("covariances", count, LANES, LANES)
    mixture, context = Mixture(document["family"], *parts), None
    labels = checked_array(arrays, f"{kind}_cluster_labels", np.int64, n_rows)
    positive = [mixture.weights, np.linalg.eigvalsh(mixture.covariances)]
    if document["prior"]:
        rows = floats("context", LANES + 2, LANES)
        context = Context(rows[LANES], rows[:LANES], rows[LANES + 1], float(document.get("misleads", 0)))
        require(0 <= context.misleads < 1, f"the {kind} clusters' context is amiss")
        positive += [np.linalg.eigvalsh(context.covariance), context.residual_variances]
    is_sound = mixture.family in FAMILIES and all(its.min() > 0 for its in positive)
    require(is_sound and 0 <= labels.min() <= labels.max() < count, f"the {kind} clusters are amiss")
    return Clusters(mixture, context, labels, floats("probabilities", n_rows), document["searched"], document["real"])
