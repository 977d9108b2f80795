"""Opens a model file as a scikit-learn estimator."""

from typing import Any

from fastmc.estimators.gs1mc import GS1MC
from fastmc.estimators.implicit_recommender import ImplicitRecommender
from fastmc.estimators.model_file import EstimatorClasses, read_estimator
from fastmc.runtime.locations import FilePath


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
    return read_estimator(path, store, EstimatorClasses(GS1MC, ImplicitRecommender))
