"""What lists need from a fitted model, apart from its scorer."""

from typing import Any, Protocol

import numpy as np
import pandas as pd

from fastmc._typing import Array
from fastmc.data.coding import Coded
from fastmc.data.conventions import Conventions
from fastmc.data.ids import id_list
from fastmc.data.rows import ReadableRows
from fastmc.errors import check_whole
from fastmc.factors.model import locate
from fastmc.factors.population import Population
from fastmc.runtime.workers import Workers


class RankableModel(Protocol):
    """A model's ids, who rated what, and its P(like). Only scorers read anything else of a model."""

    users: Population
    items: Population
    history: ReadableRows | None
    conventions: Conventions

    @property
    def like_factors(self) -> tuple[Array, Array]:
        """The users' and the items' factors, from which the kernel computes P(like)."""

    def probabilities(self, user_rows: Array, item_rows: Array, workers: Workers) -> Array:
        """P(like) of each pair of rows."""


def ids_and_rows(population: Population, ids: Any, allow_unknown: bool, workers: Workers) -> tuple[Array, Array]:
    """The distinct ids that a caller asks for, in the caller's order, and their rows. None asks for all."""
    if ids is None:
        return population.ids.ids, np.arange(len(population), dtype=np.uint32)
    kind = population.side.kind
    column = id_list(ids, kind, f"{kind}s", workers)
    column = Coded(column.distinct, pd.unique(column.codes))
    return column.distinct[column.codes], locate(population, column, allow_unknown)


def list_length(model: RankableModel, n: Any) -> int:
    """The checked `n`, cut to the number of items."""
    return min(check_whole("n", n, 1), len(model.items))
