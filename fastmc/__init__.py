"""A fast engine for like/dislike data."""

import importlib
import importlib.util
from typing import TYPE_CHECKING

# Each public name is imported on first use, so that `fastmc --help` waits for no numerical library.
_HOMES = {
    "Attack": "attacks.simulation",
    "AttackDetector": "attacks.detector",
    "CDMC": "clustering.cdmc",
    "Evaluation": "evaluation",
    "GS1MC": "completion.gs1mc",
    "InputError": "errors",
    "Ratings": "data.ratings",
    "UMA": "attacks.uma",
    "SparseSubspaceClustering": "clustering.subspaces",
    "cross_validate": "evaluation",
    "evaluate": "evaluation",
    "generate_clustered_ratings": "data.planted",
    "generate_ratings": "data.generators",
    "generate_subspace_points": "data.planted",
    "load": "loading",
    "open_store": "data.store.contents",
    "prepare": "data.store.preparing",
    "read_ratings": "data.files.reading",
    "simulate_attack": "attacks.simulation",
}

if TYPE_CHECKING:  # the same names, for mypy and editors
    from fastmc import datasets as datasets
    from fastmc import metrics as metrics
    from fastmc import report as report
    from fastmc.attacks.detector import AttackDetector as AttackDetector
    from fastmc.attacks.simulation import Attack as Attack
    from fastmc.attacks.simulation import simulate_attack as simulate_attack
    from fastmc.attacks.uma import UMA as UMA
    from fastmc.clustering.cdmc import CDMC as CDMC
    from fastmc.clustering.subspaces import SparseSubspaceClustering as SparseSubspaceClustering
    from fastmc.completion.gs1mc import GS1MC as GS1MC
    from fastmc.data.files.reading import read_ratings as read_ratings
    from fastmc.data.generators import generate_ratings as generate_ratings
    from fastmc.data.planted import generate_clustered_ratings as generate_clustered_ratings
    from fastmc.data.planted import generate_subspace_points as generate_subspace_points
    from fastmc.data.ratings import Ratings as Ratings
    from fastmc.data.store.contents import open_store as open_store
    from fastmc.data.store.preparing import prepare as prepare
    from fastmc.errors import InputError as InputError
    from fastmc.evaluation import Evaluation as Evaluation
    from fastmc.evaluation import cross_validate as cross_validate
    from fastmc.evaluation import evaluate as evaluate
    from fastmc.loading import load as load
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
