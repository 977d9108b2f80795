"""The models that make lists, and the ids that a caller asks them about."""

from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from fastmc._typing import Array
from fastmc.clicks.click_model import ClickModel
from fastmc.data.coding import Coded
from fastmc.data.ids import id_list
from fastmc.errors import check_whole
from fastmc.factors.id_matching import KnownIds, locate
from fastmc.factors.model import Model
from fastmc.runtime.workers import Workers

# Both have ids, a history and a pick model. Only the first has P(like).
RankableModel: TypeAlias = Model | ClickModel


def ids_and_rows(population: KnownIds, ids: Any, allow_unknown: bool, workers: Workers) -> tuple[Array, Array]:
    """The distinct ids that a caller asks for, in the caller's order, and their rows. None asks for all."""
    if ids is None:
        return population.ids.ids, np.arange(len(population), dtype=np.uint32)
    kind = population.kind
    column = id_list(ids, kind, f"{kind}s", workers)
    column = Coded(column.distinct, pd.unique(column.codes))
    return column.distinct[column.codes], locate(population, column, allow_unknown)


def list_length(model: RankableModel, n: Any) -> int:
    """The checked `n`, cut to the number of items."""
    return min(check_whole("n", n, 1), len(model.items))
