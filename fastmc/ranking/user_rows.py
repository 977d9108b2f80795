"""A model in two parts for a cluster: the items' side, which every worker needs, and the rows of some users."""

from dataclasses import fields, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fastmc._typing import Array
from fastmc.clicks.click_model import ClickModel
from fastmc.data.ids import IdMap
from fastmc.factors.model import Model
from fastmc.picks.holder import Picks

AnyModel = TypeVar("AnyModel", bound=Model | ClickModel)


class UserRows(NamedTuple):
    """What lists and predictions need of some users. All but `ids` have a last row for unknown users."""

    ids: Array
    counts: Array
    factors: Array | None  # None for implicit data, as are the shifts
    shifts: Array | None

    @classmethod
    def of(cls, model: Model | ClickModel, ids: Array, rows: Array) -> "UserRows":
        rows = np.append(rows, len(model.users))
        counts = model.users.counts[rows].astype(np.uint32)
        if isinstance(model, ClickModel):
            return cls(ids, counts, None, None)
        side = model.users.side
        return cls(ids, counts, side.factors.take(rows, axis=0), side.shifts.take(rows, axis=0))

    @classmethod
    def among(cls, model: Model, ids: Array) -> "UserRows":
        """The known users among these ids. The model's first user is added, as an example for error messages."""
        rows = np.union1d(model.users.ids.rows_of(ids).clip(0), [0])
        return cls.of(model, model.users.ids.ids[rows], rows)

    def in_place_of_users(self, model: AnyModel) -> AnyModel:
        """A view of the model with only these users, in this order. It serves only queries."""
        users: Any = replace(model.users, ids=IdMap(self.ids), counts=self.counts.astype(np.int64))
        if isinstance(model, Model):
            side = model.users.side.empty_like(len(self.counts))
            side.factors[:] = self.factors
            side.shifts[:] = self.shifts
            users = replace(users, side=side, attribute_parts=None)
        return replace(model, users=users)


def has_separate_users(model: Model | ClickModel) -> bool:
    """Whether a user's results need no other user. The neighbour correction does, but only small tables have it."""
    return not (isinstance(model, Model) and model.is_corrected)


def items_side(model: AnyModel) -> AnyModel:
    """The model without anything that grows with its users."""
    no_users = UserRows.of(model, model.users.ids.ids[:0], np.empty(0, np.uint32))
    lean: Any = model
    if isinstance(model, Model):
        parameters = {field.name: getattr(model, field.name) for field in fields(Model)}  # without any clusters
        lean = replace(Model(**parameters), known_pattern=None, fold_state=None, uses_neighbours=False)
    model = replace(lean, history=None, times=None, picks=Picks.none())
    return no_users.in_place_of_users(model)
