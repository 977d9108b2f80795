"""From a model file to its estimator."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from fastmc._typing import Array
from fastmc.clicks import click_format
from fastmc.clustering import cluster_format
from fastmc.errors import InputError
from fastmc.estimators.plain_gs1mc import PlainGS1MC
from fastmc.estimators.plain_implicit_recommender import PlainImplicitRecommender
from fastmc.factors.serialization import model_format
from fastmc.factors.serialization.diverged import without_runaway_values
from fastmc.runtime import schema as rules
from fastmc.runtime.archive import damaged, read_archive
from fastmc.runtime.locations import FilePath, resolved

PlainEstimator: TypeAlias = PlainGS1MC | PlainImplicitRecommender

# A parameter may have been set after the fit. So its value is checked where it is used, like any estimator's.
_DOCUMENT: rules.Schema = {
    "format": rules.whole(1),
    "estimator": rules.one_of("GS1MC", "CDMC", "ImplicitRecommender"),
    "parameters": rules.mapping_to(rules.either(rules.is_null, rules.is_scalar, rules.list_of(rules.is_scalar))),
}


class EstimatorClasses(NamedTuple):
    """The classes that files are opened as."""

    for_ratings: type[PlainGS1MC]
    for_clicks: type[PlainImplicitRecommender]


_PLAIN_CLASSES = EstimatorClasses(PlainGS1MC, PlainImplicitRecommender)


def read_estimator(
    path: FilePath, store: FilePath | None = None, classes: EstimatorClasses = _PLAIN_CLASSES
) -> PlainEstimator:
    """`store` is the new folder of a store that has moved."""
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
            document["model"]["store"]["folder"] = str(resolved(store))
        estimator = _estimator(document, arrays, classes)
    has_copy_of_store = document["model"].get("neighbours")  # a caller cannot tell that such a model needs none
    if store is not None and not has_store and not has_copy_of_store:
        raise InputError(f"{path} reads no ratings from a store, so store= or --store does not apply. Leave it out.")
    return estimator


def _estimator(document: Mapping[str, Any], arrays: dict[str, Array], classes: EstimatorClasses) -> PlainEstimator:
    parameters: dict[str, Any] = {
        name: tuple(value) if isinstance(value, list) else value for name, value in document["parameters"].items()
    }
    if document["estimator"] == "ImplicitRecommender":
        recommender = classes.for_clicks(**parameters)
        recommender.model_ = click_format.unpacked(document["model"], arrays)
        return recommender
    arrays, is_spoiled = without_runaway_values(arrays)
    model = model_format.unpacked(document["model"], arrays, is_spoiled)
    if document["estimator"] == "CDMC":  # the search for clusters takes long to import
        from fastmc.estimators.cdmc import CDMC

        estimator: PlainGS1MC = CDMC(**parameters)
        model = cluster_format.unpacked(model, document["clusters"], arrays)
    else:
        estimator = classes.for_ratings(**parameters)
    estimator.model_ = model
    return estimator
