"""Labels of users or items, such as titles, matched to their ids."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from fastmc._typing import Array
from fastmc.data.ids import IdMap, id_list
from fastmc.errors import InputError, shown
from fastmc.runtime.workers import Workers, spans

_IDS_PER_LOOKUP = 1 << 12  # the search for an id with a label mostly ends in the first lookup


class Labels:
    """A mapping or a Series by id. As everywhere, 7 and "7" are the same id. Of two labels, the last counts."""

    def __init__(self, labels: Any, kind: str, ids: Array | None = None) -> None:
        """Labels that match none of `ids` are an error."""
        if not isinstance(labels, Mapping | pd.Series):
            raise InputError(f"Expected a mapping or a Series by {kind} id, not {type(labels).__name__}.")
        labels = pd.Series(dict(labels) if isinstance(labels, Mapping) else labels).dropna()
        self.name = labels.name
        with Workers(1) as workers:
            given = id_list(labels.index, kind, f"The {kind}s' labels", workers)
        self._ids, rows = IdMap.of(given.distinct[given.codes])
        last = np.zeros(len(self._ids), np.intp)
        np.maximum.at(last, rows, np.arange(len(rows)))
        self._labels: pd.Series[Any] = labels.iloc[last].reset_index(drop=True)
        if ids is not None and not self._has_any(ids):
            named = f" in {shown(self.name)}" if self.name else ""
            raise InputError(
                f"None of the {len(labels):,} labels{named} is for one of these {kind}s, whose ids look like "
                f"{shown(ids[0])}. Check the column of ids."
            )

    def of(self, ids: Array) -> "pd.Series[Any]":
        """The label of each id, or an empty cell."""
        return self._labels.reindex(self._ids.rows_of(ids))

    def _has_any(self, ids: Array) -> bool:
        return any((self._ids.rows_of(ids[span]) >= 0).any() for span in spans(len(ids), _IDS_PER_LOOKUP))


def as_labels(labels: Any, kind: str, ids: Array | None = None) -> Labels:
    """Matching millions of labels takes seconds, so those that have been matched pass as they are."""
    return labels if isinstance(labels, Labels) else Labels(labels, kind, ids)


def namer(labels: Any, kind: str, ids: Array | None = None) -> Callable[[Any], str]:
    """A function that gives an id's title or name, or else the id."""
    if labels is None:
        return str
    known = as_labels(labels, kind, ids)

    def name(id_: Any) -> str:
        query = np.array([id_], object if isinstance(id_, str) else None)
        matches = known.of(query).dropna()
        return str(matches.iloc[0] if len(matches) else id_)

    return name
