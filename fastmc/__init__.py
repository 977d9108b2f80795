"""A fast engine for like/dislike data."""

import importlib
import importlib.util
from typing import TYPE_CHECKING

# Each public name is imported on first use, so that `fastmc --help` waits for no numerical library.
_HOMES = {
    "Attack": "attacks.simulation.attack",
    "AttackDetector": "estimators.detector",
    "CDMC": "estimators.cdmc",
    "Evaluation": "evaluation.result",
    "GS1MC": "estimators.gs1mc",
    "ImplicitRecommender": "estimators.implicit_recommender",
    "InputError": "errors",
    "Ratings": "data.ratings",
    "UMA": "estimators.uma",
    "SparseSubspaceClustering": "estimators.sparse_subspace_clustering",
    "cross_validate": "evaluation.cross_validation",
    "evaluate": "evaluation.holdout",
    "generate_clustered_ratings": "datasets.planted",
    "generate_ratings": "datasets.generators",
    "generate_subspace_points": "datasets.planted",
    "load": "estimators.loading",
    "open_store": "io.store.contents",
    "prepare": "io.preparation.store_builder",
    "read_ratings": "io.readers.reading",
    "simulate_attack": "attacks.simulation.attack",
}

if TYPE_CHECKING:  # the same names, for mypy and editors
    from fastmc import datasets as datasets
    from fastmc import metrics as metrics
    from fastmc import report as report
    from fastmc.attacks.simulation.attack import Attack as Attack
    from fastmc.attacks.simulation.attack import simulate_attack as simulate_attack
    from fastmc.data.ratings import Ratings as Ratings
    from fastmc.datasets.generators import generate_ratings as generate_ratings
    from fastmc.datasets.planted import generate_clustered_ratings as generate_clustered_ratings
    from fastmc.datasets.planted import generate_subspace_points as generate_subspace_points
    from fastmc.errors import InputError as InputError
    from fastmc.estimators.cdmc import CDMC as CDMC
    from fastmc.estimators.detector import AttackDetector as AttackDetector
    from fastmc.estimators.gs1mc import GS1MC as GS1MC
    from fastmc.estimators.implicit_recommender import ImplicitRecommender as ImplicitRecommender
    from fastmc.estimators.loading import load as load
    from fastmc.estimators.sparse_subspace_clustering import SparseSubspaceClustering as SparseSubspaceClustering
    from fastmc.estimators.uma import UMA as UMA
    from fastmc.evaluation.cross_validation import cross_validate as cross_validate
    from fastmc.evaluation.holdout import evaluate as evaluate
    from fastmc.evaluation.result import Evaluation as Evaluation
    from fastmc.io.preparation.store_builder import prepare as prepare
    from fastmc.io.readers.reading import read_ratings as read_ratings
    from fastmc.io.store.contents import open_store as open_store
else:
    __all__ = sorted(_HOMES)

    # The sources keep kernels/ beside this folder, and only an installation makes it fastmc.kernels.
    if importlib.util.find_spec("fastmc.kernels") is None:
        raise ImportError(
            f"Python found fastmc's sources in {__path__[0]}, and they work only after an editable install. "
            'Run pip install -e ".[plot]" in the clone. To use a fastmc that is installed already, start Python in '
            "another folder."
        )

    def __getattr__(name: str) -> object:
        if name in _HOMES:
            globals()[name] = value = getattr(importlib.import_module(f"fastmc.{_HOMES[name]}"), name)
            return value
        if name.isidentifier() and not name.startswith("_") and importlib.util.find_spec(f"fastmc.{name}"):
            return importlib.import_module(f"fastmc.{name}")
        raise AttributeError(f"module 'fastmc' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *_HOMES})
