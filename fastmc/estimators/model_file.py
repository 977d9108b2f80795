"""From a model file to its estimator."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from fastmc._typing import Array
from fastmc.clicks import click_format
from fastmc.clustering import cluster_format
from fastmc.errors import InputError
from fastmc.estimators.gs1mc import GS1MC
from fastmc.estimators.implicit_recommender import ImplicitRecommender
from fastmc.factors.serialization import model_format
from fastmc.factors.serialization.diverged import without_runaway_values
from fastmc.runtime import schema as rules
from fastmc.runtime.archive import damaged, read_archive
from fastmc.runtime.locations import FilePath, local_path

# A parameter may have been set after the fit. So its value is checked where it is used, like any estimator's.
_DOCUMENT: rules.Schema = {
    "format": rules.whole(1),
    "estimator": rules.one_of("GS1MC", "CDMC", "ImplicitRecommender"),
    "parameters": rules.mapping_to(rules.either(rules.is_null, rules.is_scalar, rules.list_of(rules.is_scalar))),
}


def load(path: FilePath, *, store: FilePath | None = None) -> GS1MC | Any:  # with `Any`, a caller needs no cast
    """Open a model that `save` wrote. The file holds only arrays and JSON, so loading it runs no code.

    Parameters
    ----------
    path
        The model file.
    store
        For a model that was fitted to a store: the store's folder, if it has moved.

    Returns
    -------
    GS1MC
        The fitted estimator. It is a `CDMC` or an `ImplicitRecommender` if one was saved.
    """
    document, arrays = read_archive(path)
    version = document.get("format") if isinstance(document, dict) else None
    if isinstance(version, int) and version > model_format.FORMAT:
        raise InputError(f"{path} has format version {version}, which needs a newer release. Upgrade fastmc.")
    with rules.refusing(partial(damaged, path)):
        rules.check_document(document, _DOCUMENT)
        is_implicit = document["estimator"] == "ImplicitRecommender"
        rules.check_document(document, {"model": click_format.SCHEMA if is_implicit else model_format.SCHEMA})
        has_store = "store" in document["model"]
        if store is not None and has_store:
            document["model"]["store"]["folder"] = str(local_path(store))
        estimator = _estimator(document, arrays)
    if store is not None and not has_store:
        raise InputError(f"{path} reads no ratings from a store, so store= or --store does not apply. Leave it out.")
    return estimator


def _estimator(document: Mapping[str, Any], arrays: dict[str, Array]) -> GS1MC | ImplicitRecommender:
    parameters: dict[str, Any] = {
        name: tuple(value) if isinstance(value, list) else value for name, value in document["parameters"].items()
    }
    if document["estimator"] == "ImplicitRecommender":
        recommender = ImplicitRecommender(**parameters)
        recommender.model_ = click_format.unpacked(document["model"], arrays)
        return recommender
    arrays, is_spoiled = without_runaway_values(arrays)
    model = model_format.unpacked(document["model"], arrays, is_spoiled)
    if document["estimator"] == "CDMC":  # the search for clusters takes long to import
        from fastmc.estimators.cdmc import CDMC

        estimator: GS1MC = CDMC(**parameters)
        model = cluster_format.unpacked(model, document["clusters"], arrays)
    else:
        estimator = GS1MC(**parameters)
    estimator.model_ = model
    return estimator
