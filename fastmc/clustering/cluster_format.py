"""Converts a model's clusters to a JSON document with named arrays, and back.

docs/file-formats.md describes the format.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastmc._typing import KINDS, Array, Kind
from fastmc.clustering.clustered_model import ClusteredModel, Clusters
from fastmc.clustering.latent_space import MIXTURE_WIDTH
from fastmc.clustering.mixture.covariate_evidence import CovariateEvidence
from fastmc.clustering.mixture.gaussian_mixture import FAMILIES, Mixture
from fastmc.factors.model import Model
from fastmc.runtime import schema as rules
from fastmc.runtime.schema import checked_array, is_within, require

# The inverses of these must fit in a float32.
_MIN_VARIANCE = 1e-12
_MIN_WEIGHT = 1e-12
_ROUNDING_ERROR = 1e-5

_SIDE_SCHEMA: rules.Schema = {
    "family": rules.one_of(*FAMILIES),
    "searched": rules.is_flag,
    "real": rules.either(rules.is_null, rules.is_flag),
    "prior": rules.is_flag,
    "misleads?": rules.number(0, 1 - 1e-12),
}
_SCHEMA: rules.Schema = {"by": rules.one_of("opinion", "choice"), "user": _SIDE_SCHEMA, "item": _SIDE_SCHEMA}


def packed(model: ClusteredModel) -> tuple[dict[str, Any], dict[str, Array]]:
    """The document and the arrays that hold the model's clusters."""
    document: dict[str, Any] = {"by": model.by}
    arrays: dict[str, Array] = {}
    for kind, clusters in model.clusters.items():
        document[kind], side_arrays = _pack_side(clusters)
        arrays |= {_array_name(kind, name): array for name, array in side_arrays.items()}
    return document, arrays


def unpacked(model: Model, document: Mapping[str, Any], arrays: Mapping[str, Array]) -> ClusteredModel:
    """The model with the stored clusters. Raises ValueError if the parts do not fit together."""
    rules.check_document(document, _SCHEMA, "clusters")
    clusters = {kind: _unpack_side(kind, len(model.population(kind)), document[kind], arrays) for kind in KINDS}
    if not model.is_spoiled:
        for kind in KINDS:
            require(_is_valid(clusters[kind]), f"the {kind} clusters are not a valid mixture of Gaussians")
    return ClusteredModel.of(model, document["by"], clusters)


def _array_name(kind: Kind, name: str) -> str:
    return f"{kind}_cluster_{name}"


def _pack_side(clusters: Clusters) -> tuple[dict[str, Any], dict[str, Array]]:
    mixture = clusters.mixture
    covariates = clusters.context
    document: dict[str, Any] = {
        "family": mixture.family,
        "searched": clusters.was_searched,
        "real": clusters.are_real,
        "prior": covariates is not None,
    }
    arrays = {
        "labels": clusters.labels,
        "probabilities": clusters.probabilities,
        "weights": mixture.weights,
        "means": mixture.means,
        "covariances": mixture.covariances,
    }
    if covariates is not None:
        document["misleads"] = covariates.outlier_probability
        arrays["context"] = np.vstack([covariates.covariance, covariates.centre, covariates.residual_variances])
    return document, arrays


def _unpack_side(kind: Kind, n_rows: int, document: Mapping[str, Any], arrays: Mapping[str, Array]) -> Clusters:
    def floats(name: str, *shape: int | None) -> Array:
        return checked_array(arrays, _array_name(kind, name), np.float64, *shape)

    weights = floats("weights", None)
    n_clusters = len(weights)
    means = floats("means", n_clusters, MIXTURE_WIDTH)
    covariances = floats("covariances", n_clusters, MIXTURE_WIDTH, MIXTURE_WIDTH)
    mixture = Mixture(document["family"], weights, means, covariances)
    covariates = None
    if document["prior"]:
        stacked = floats("context", MIXTURE_WIDTH + 2, MIXTURE_WIDTH)
        covariates = CovariateEvidence(
            covariance=stacked[:MIXTURE_WIDTH],
            centre=stacked[MIXTURE_WIDTH],
            residual_variances=stacked[MIXTURE_WIDTH + 1],
            outlier_probability=float(document.get("misleads", 0)),
        )
    labels = checked_array(arrays, _array_name(kind, "labels"), np.int64, n_rows, within=(0, n_clusters - 1))
    probabilities = floats("probabilities", n_rows)
    return Clusters(mixture, covariates, labels, probabilities, document["searched"], document["real"])


def _is_valid(clusters: Clusters) -> bool:
    weights = clusters.mixture.weights
    return (
        is_within(weights, _MIN_WEIGHT, 1)
        and abs(weights.sum() - 1) < _ROUNDING_ERROR
        and _are_covariances(clusters.mixture.covariances)
        and (clusters.context is None or _is_valid_evidence(clusters.context))
    )


def _is_valid_evidence(covariates: CovariateEvidence) -> bool:
    """The evidence is a difference of two precisions, so the covariance of all rows must exceed that of one row."""
    row_covariance = np.diag(covariates.residual_variances)
    if not _are_covariances(np.array([row_covariance, covariates.covariance])):
        return False
    excess = covariates.covariance - (1 - _ROUNDING_ERROR) * row_covariance
    return bool(np.linalg.eigvalsh(excess).min() > 0)


def _are_covariances(matrices: Array) -> bool:
    is_symmetric = np.abs(matrices - matrices.mT).max() <= _ROUNDING_ERROR * np.abs(matrices).max()
    return bool(is_symmetric and np.linalg.eigvalsh(matrices).min() > _MIN_VARIANCE)
