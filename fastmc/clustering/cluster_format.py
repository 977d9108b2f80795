"""Converts a model's clusters to a JSON document with named arrays, and back.

docs/file-formats.md describes the format.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastmc._typing import KINDS, Array, Kind
from fastmc.clustering.clustered_model import MAX_CLUSTERS, ClusteredModel, Clusters
from fastmc.clustering.latent_space import MIXTURE_WIDTH
from fastmc.clustering.mixture.covariate_evidence import CovariateEvidence
from fastmc.clustering.mixture.gaussian_mixture import FAMILIES, Mixture
from fastmc.clustering.opinion_fit import OpinionFactors
from fastmc.clustering.segments import Segments
from fastmc.data.ids import MAX_IDS
from fastmc.factors.model import Model
from fastmc.factors.serialization.limits import first_out_of_range
from fastmc.factors.serialization.side_format import check_sides, packed_side, unpacked_side
from fastmc.runtime import schema as rules
from fastmc.runtime.schema import checked_array, is_within, require

# The inverses of these must fit in a float32.
_MIN_VARIANCE = 1e-12
_MIN_WEIGHT = 1e-12
_ROUNDING_ERROR = 1e-5
_MAX_COEFFICIENT = 1e4  # those of a fit are below 1

_SEGMENTS = "segments"  # in place of a mixture's family
_OPINION_PREFIX = "opinion_"

_SIDE_SCHEMA: rules.Schema = {
    "family": rules.one_of(*FAMILIES, _SEGMENTS),
    "searched": rules.is_flag,
    "asked?": rules.either(rules.is_null, rules.whole(1, MAX_CLUSTERS)),
    "real": rules.either(rules.is_null, rules.is_flag),
    "prior": rules.is_flag,
    "misleads?": rules.number(0, 1 - 1e-12),
}
_SCHEMA: rules.Schema = {
    "by": rules.one_of("opinion", "choice"),
    "user": _SIDE_SCHEMA,
    "item": _SIDE_SCHEMA,
    "passes?": rules.is_flag,
}


def packed(model: ClusteredModel) -> tuple[dict[str, Any], dict[str, Array]]:
    """The document and the arrays that hold the model's clusters."""
    document: dict[str, Any] = {"by": model.by}
    arrays: dict[str, Array] = {}
    for kind, clusters in model.clusters.items():
        document[kind], side_arrays = _pack_side(clusters)
        arrays |= {_array_name(kind, name): array for name, array in side_arrays.items()}
    if model.opinion_factors is not None:
        document["passes"] = True
        arrays |= _pack_opinion_factors(model.opinion_factors)
    return document, arrays


def unpacked(model: Model, document: Mapping[str, Any], arrays: Mapping[str, Array]) -> ClusteredModel:
    """The model with the stored clusters. Raises ValueError if the parts do not fit together."""
    rules.check_document(document, _SCHEMA, "clusters")
    clusters = {kind: _unpack_side(model, kind, document[kind], arrays) for kind in KINDS}
    if not model.is_spoiled:
        for kind in KINDS:
            require(_is_valid(clusters[kind]), f"the {kind} clusters are impossible")
    clustered = ClusteredModel.of(model, document["by"], clusters)
    if document.get("passes"):
        clustered.opinion_factors = _unpack_opinion_factors(model, arrays)
    return clustered


def _pack_opinion_factors(factors: OpinionFactors) -> dict[str, Array]:
    arrays: dict[str, Array] = {}
    for kind in KINDS:
        arrays |= packed_side(factors.sides[kind]) | {f"{kind}_counts": factors.counts[kind]}
    return {_OPINION_PREFIX + name: array for name, array in arrays.items()}


def _unpack_opinion_factors(model: Model, all_arrays: Mapping[str, Array]) -> OpinionFactors:
    names = [name for name in all_arrays if name.startswith(_OPINION_PREFIX)]
    arrays = {name.removeprefix(_OPINION_PREFIX): all_arrays[name] for name in names}
    require(first_out_of_range(arrays) is None, "the factors without passes have a value out of range")
    factors = OpinionFactors({}, {})
    for kind in KINDS:
        all_counts = model.population(kind).counts
        counts = checked_array(arrays, f"{kind}_counts", np.int64, len(all_counts), within=(0, MAX_IDS))
        require(counts.any() and not counts[-1], f"the {kind}s' counts without passes are impossible")
        factors.counts[kind] = counts
        factors.sides[kind] = unpacked_side(kind, len(counts), {}, arrays)
    check_sides(factors.sides["user"], factors.sides["item"], has_biases=True)
    return factors


def _array_name(kind: Kind, name: str) -> str:
    return f"{kind}_cluster_{name}"


def _pack_side(clusters: Clusters) -> tuple[dict[str, Any], dict[str, Array]]:
    rule = clusters.rule
    covariates = clusters.context
    document: dict[str, Any] = {
        "family": rule.family if isinstance(rule, Mixture) else _SEGMENTS,
        "searched": clusters.was_searched,
        "asked": clusters.n_asked,
        "real": clusters.are_real,
        "prior": covariates is not None,
    }
    arrays = {"labels": clusters.labels, "probabilities": clusters.probabilities}
    if isinstance(rule, Mixture):
        arrays |= {"weights": rule.weights, "means": rule.means, "covariances": rule.covariances}
    else:
        arrays |= {"weights": rule.shares, "panel": rule.panel}
        arrays |= {"coefficients": rule.coefficients, "intercepts": rule.intercepts}
    if covariates is not None:
        document["misleads"] = covariates.outlier_probability
        arrays["context"] = np.vstack([covariates.covariance, covariates.centre, covariates.residual_variances])
    return document, arrays


def _unpack_side(model: Model, kind: Kind, document: Mapping[str, Any], arrays: Mapping[str, Array]) -> Clusters:
    def floats(name: str, *shape: int | None) -> Array:
        return checked_array(arrays, _array_name(kind, name), np.float64, *shape)

    weights = floats("weights", None)
    n_clusters = len(weights)
    n_rows = len(model.population(kind))
    rule: Mixture | Segments
    if document["family"] == _SEGMENTS:
        last_partner = len(model.partners(kind)) - 1
        panel = checked_array(arrays, _array_name(kind, "panel"), np.int64, None, within=(0, last_partner))
        rule = Segments(
            panel, floats("coefficients", len(panel), n_clusters), floats("intercepts", n_clusters), weights
        )
    else:
        covariances = floats("covariances", n_clusters, MIXTURE_WIDTH, MIXTURE_WIDTH)
        rule = Mixture(document["family"], weights, floats("means", n_clusters, MIXTURE_WIDTH), covariances)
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
    n_asked = None if document["searched"] else document.get("asked") or n_clusters
    return Clusters(rule, covariates, labels, probabilities, n_asked, document["real"])


def _is_valid(clusters: Clusters) -> bool:
    rule = clusters.rule
    if isinstance(rule, Segments):
        is_bounded = is_within(np.vstack([rule.coefficients, rule.intercepts]), -_MAX_COEFFICIENT, _MAX_COEFFICIENT)
        return _are_shares(rule.shares) and is_bounded and clusters.context is None
    return (
        _are_shares(rule.weights)
        and _are_covariances(rule.covariances)
        and (clusters.context is None or _is_valid_evidence(clusters.context))
    )


def _are_shares(weights: Array) -> bool:
    return is_within(weights, _MIN_WEIGHT, 1) and bool(abs(weights.sum() - 1) < _ROUNDING_ERROR)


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
