"""A model's clusters as a JSON document and named arrays, and back. docs/file-formats.md describes the format."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastmc._typing import Array, Kind
from fastmc.clustering.clustered_model import KINDS, ClusteredModel, Clusters
from fastmc.clustering.latent_space import MIXTURE_WIDTH
from fastmc.clustering.mixture.covariate_evidence import CovariateEvidence
from fastmc.clustering.mixture.gaussian_mixture import FAMILIES, Mixture
from fastmc.factors.model import Model
from fastmc.runtime import schema as rules
from fastmc.runtime.schema import checked_array, is_within, require

_LEAST_VARIANCE = _LEAST_WEIGHT = 1e-12  # their inverses must fit a float32
_ROUNDING = 1e-5

_SIDE: rules.Schema = {
    "family": rules.one_of(*FAMILIES),
    "searched": rules.is_flag,
    "real": rules.either(rules.is_null, rules.is_flag),
    "prior": rules.is_flag,
    "misleads?": rules.number(0, 1 - 1e-12),
}
_SCHEMA: rules.Schema = {"by": rules.one_of("opinion", "choice"), "user": _SIDE, "item": _SIDE}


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
            document[kind]["misleads"] = context.outlier_probability
            its["context"] = np.vstack([context.covariance, context.centre, context.residual_variances])
        arrays |= {f"{kind}_cluster_{name}": array for name, array in its.items()}
    return document, arrays


def unpacked(model: Model, document: Mapping[str, Any], arrays: Mapping[str, Array]) -> ClusteredModel:
    """Raises ValueError where the parts do not fit together."""
    rules.check_document(document, _SCHEMA, "clusters")
    clusters = {kind: _unpacked_side(kind, len(model.population(kind)), document[kind], arrays) for kind in KINDS}
    for kind in () if model.is_spoiled else KINDS:
        require(_is_sound(clusters[kind]), f"the {kind} clusters are no mixture of Gaussians")
    return ClusteredModel.of(model, document["by"], clusters)


def _unpacked_side(kind: Kind, n_rows: int, document: Mapping[str, Any], arrays: Mapping[str, Array]) -> Clusters:
    def floats(name: str, *shape: int | None) -> Array:
        return checked_array(arrays, f"{kind}_cluster_{name}", np.float64, *shape)

    weights = floats("weights", None)
    count = len(weights)
    mixture = Mixture(
        document["family"],
        weights,
        floats("means", count, MIXTURE_WIDTH),
        floats("covariances", count, MIXTURE_WIDTH, MIXTURE_WIDTH),
    )
    context = None
    if document["prior"]:
        rows = floats("context", MIXTURE_WIDTH + 2, MIXTURE_WIDTH)
        context = CovariateEvidence(
            rows[MIXTURE_WIDTH], rows[:MIXTURE_WIDTH], rows[MIXTURE_WIDTH + 1], float(document.get("misleads", 0))
        )
    labels = checked_array(arrays, f"{kind}_cluster_labels", np.int64, n_rows, within=(0, count - 1))
    return Clusters(mixture, context, labels, floats("probabilities", n_rows), document["searched"], document["real"])


def _is_sound(clusters: Clusters) -> bool:
    mixture, context = clusters.mixture, clusters.context
    are_shares = is_within(mixture.weights, _LEAST_WEIGHT, 1) and abs(mixture.weights.sum() - 1) < _ROUNDING
    if not (are_shares and _are_covariances(mixture.covariances)):
        return False
    if context is None:
        return True
    # The context's evidence is the difference of two precisions, so all rows must vary more than one does.
    of_one_row = np.diag(context.residual_variances)
    excess = context.covariance - (1 - _ROUNDING) * of_one_row
    return _are_covariances(np.array([of_one_row, context.covariance])) and bool(np.linalg.eigvalsh(excess).min() > 0)


def _are_covariances(matrices: Array) -> bool:
    is_symmetric = np.abs(matrices - matrices.mT).max() <= _ROUNDING * np.abs(matrices).max()
    return bool(is_symmetric and np.linalg.eigvalsh(matrices).min() > _LEAST_VARIANCE)
