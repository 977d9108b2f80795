"""From a model file to its estimator."""

from typing import Any

from fastmc.completion import storage
from fastmc.completion.gs1mc import GS1MC
from fastmc.completion.spoiling import without_runaway_values
from fastmc.errors import InputError
from fastmc.runtime.archive import damaged, read_archive, require
from fastmc.runtime.atomic import FilePath
from fastmc.runtime.locations import local_path


def load(path: FilePath, *, store: FilePath | None = None) -> GS1MC:
    """The model that `save` wrote. The file holds only arrays and JSON, so loading it runs no code.

    A model that was fitted to a store finds it where it was then, or else at `store`.
    """
    document, arrays = read_archive(path)
    version = document.get("format") if isinstance(document, dict) else None
    if isinstance(version, int) and version > storage.FORMAT:
        raise InputError(f"{path} has format version {version}, which needs a newer release. Upgrade fastmc.")
    try:
        parameters: dict[str, Any] = {
            name: tuple(its) if isinstance(its, list) else its for name, its in document["parameters"].items()
        }
        if store is not None and "store" in document["model"]:
            document["model"]["store"]["folder"] = str(local_path(store))
        arrays, is_spoiled = without_runaway_values(arrays)
        model = storage.unpacked(document["model"], arrays, is_spoiled)
        if document["estimator"] == "CDMC":  # only then is it worth the wait for these imports
            from fastmc.clustering import storage as cluster_storage
            from fastmc.clustering.cdmc import CDMC

            estimator: GS1MC = CDMC(**parameters)
            model = cluster_storage.unpacked(model, document["clusters"], arrays)
        else:
            require(document["estimator"] == "GS1MC", "the estimator is unknown")
            estimator = GS1MC(**parameters)
        estimator.model_ = model
        return estimator
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise damaged(path, repr(error)) from error
