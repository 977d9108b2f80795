"""The columns of implicit data. Only the user and the item are needed, so the cells must tell what the others hold."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from fastmc.data.column_choice import filled, look_like_times
from fastmc.data.columns import PAIR, Request, column_name, is_unnamed, names_clicks_time, names_ids
from fastmc.data.meaning import cell_key
from fastmc.errors import InputError

FirstCells = Callable[[int], list[Any]]  # of the column at a position

_MAX_STARS = 5


def find_columns(request: Request, names: Sequence[Hashable], first_cells: FirstCells, source: str) -> dict[str, int]:
    """The position of each role's column. For implicit data, a column of times is never left out unnoticed."""
    if not request.is_implicit or len(request.given) == len(names):
        return request.find(names, source)
    if not any(isinstance(name, str) and not is_unnamed(name) for name in names):
        return _find_without_header(request, names, first_cells, source)
    positions = request.find(names, source)
    return positions if "time" in positions else positions | _find_time(request, names, positions, first_cells, source)


def _find_time(
    request: Request, names: Sequence[Hashable], known: dict[str, int], first_cells: FirstCells, source: str
) -> dict[str, int]:
    """A column of times whose name is not a usual one. Among other facts, it could be a birthday or a release date."""
    others = [column for column, name in enumerate(names) if column not in known.values() and not is_unnamed(name)]
    timed = [column for column in others if not names_ids(names[column]) and _holds_times(first_cells(column))]
    likely = [column for column in timed if names_clicks_time(names[column])]
    if len(likely) == 1:
        return {"time": likely[0]}
    if timed and not request.meaning.is_from_model:
        raise InputError(
            f"{source}: the column {column_name(names, timed[0])} looks like times. If it says when each click came, "
            'call it "time", or name it with time= (--time). Otherwise drop it, or leave it out with skip= (--skip).'
        )
    return {}


def _find_without_header(
    request: Request, names: Sequence[Hashable], first_cells: FirstCells, source: str
) -> dict[str, int]:
    """The user and the item come first. Of the other columns, only times and MovieLens's stars are known by sight."""
    positions = request.find_named(names, source)
    has_named_ids = positions.keys() >= set(PAIR)
    free = [column for column, name in enumerate(names) if column not in positions.values() and not is_unnamed(name)]
    for kind in PAIR:
        if kind not in positions:
            if not free:
                return request.find(names, source)  # it says which column is lacking
            positions[kind] = free.pop(0)
    timed = [column for column in free if _holds_times(first_cells(column))]
    if "time" not in positions and len(timed) == 1:
        positions["time"] = timed[0]
        free.remove(timed[0])
    is_like_movielens = free == [2] and positions.get("time") == 3 and _holds_stars(first_cells(2))
    if is_like_movielens and "count" not in positions:
        return positions | {"rating": 2}
    if free and not has_named_ids:
        column = free[0]
        raise InputError(
            f"{source} has no header, and it is not clear what column {column} holds. Say so with count={column} or "
            f"time={column} (--count, --time), in read_ratings or Ratings.from_frame. To leave it out, name the "
            "user and the item with user= and item= (--user, --item), by their positions from 0."
        )
    return positions


def _holds_times(cells: list[Any]) -> bool:
    return look_like_times(filled(cells))


def _holds_stars(cells: list[Any]) -> bool:
    return all(isinstance(key, float) and 0 <= key <= _MAX_STARS for key in map(cell_key, filled(cells)))
