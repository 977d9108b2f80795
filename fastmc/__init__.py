"""A fast engine for like/dislike data."""

from fastmc.completion.gs1mc import GS1MC
from fastmc.data.files.reading import read_ratings
from fastmc.data.generators import generate_ratings
from fastmc.data.ratings import Ratings
from fastmc.errors import InputError
from fastmc.evaluation import Evaluation, cross_validate, evaluate
from fastmc.loading import load

__all__ = [
    "GS1MC",
    "Evaluation",
    "InputError",
    "Ratings",
    "cross_validate",
    "evaluate",
    "generate_ratings",
    "load",
    "read_ratings",
]
