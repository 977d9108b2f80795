"""From a table to checked, sorted ratings."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from fastmc._typing import Array
from fastmc.data.array_ops import recoded
from fastmc.data.cells import RatingCells
from fastmc.data.checks.chosen_columns import CHECKED_ROWS, ColumnChecks
from fastmc.data.coding import Coded, encode
from fastmc.data.columns import OTHER_TIME, PAIR, TRIPLE, Request, ambiguous_columns
from fastmc.data.counts import coded_counts, one_click_each, plain_counts, read_distinct_counts
from fastmc.data.ids import IdMap, checked_ids
from fastmc.data.shape import check_long
from fastmc.data.sorting import UnsortedRatings, sort_ratings
from fastmc.data.spreadsheet_dates import UnclearTimeError
from fastmc.data.tables import Table
from fastmc.data.times import TimeReader, read_times, time_numbers, time_unit
from fastmc.data.values import RatingColumn, read_distinct_values
from fastmc.errors import InputError, NoRatingsError
from fastmc.runtime.memory import check_memory
from fastmc.runtime.workers import Workers

USE_A_STORE = "Make a store of the ratings with fastmc.prepare (fastmc prepare), or use a larger machine."

_SORT_BYTES_PER_RATING = 16


def cells_of_table(table: Table, request: Request, workers: Workers) -> RatingCells:
    """Check and sort a table of ratings."""
    positions = find_rating_columns(table, request, workers)
    checks = ColumnChecks.of(table, positions, request)
    check_memory(_SORT_BYTES_PER_RATING * len(table), f"Sorting {len(table):,} ratings", USE_A_STORE)
    column, (values, codes, labels, words, meaning) = read_value_column(checks, request, workers)
    codes = recoded(column.codes, codes)
    del column
    is_rated = None  # all rows are
    if codes.max() == len(values):
        is_rated = codes < len(values)
        codes = codes[is_rated]
    if not len(codes):
        raise no_ratings_error(table, request)

    times, time_error, day_first = read_time_column(table, request, positions, is_rated)
    check_times_are_usable(time_error, request)
    users, user_rows = _number_ids(table, positions, "user", is_rated, workers)
    items, item_rows = _number_ids(table, positions, "item", is_rated, workers)
    first = slice(CHECKED_ROWS if is_rated is None else np.count_nonzero(is_rated[:CHECKED_ROWS]))
    checks.check_ratings(values, user_rows[first], item_rows[first], codes[first])
    unit = None if times is None else time_unit(times.dtype)
    if request.is_implicit:
        codes = plain_counts(codes, values)
    unsorted = UnsortedRatings(
        user_rows, item_rows, codes, None if times is None else time_numbers(times), are_counts=request.is_implicit
    )
    del user_rows, item_rows, times  # so that the sort can free them
    result = sort_ratings(unsorted, (len(users), len(items)), time_error, workers)
    checks.check_repeats(len(codes), result.n_repeated, result.has_conflicts)
    by_user = result.by_user.without_empty_rows()
    if request.is_implicit:
        values, sum_codes = coded_counts(by_user.codes, workers)
        by_user = by_user.with_codes(sum_codes)

    cells = RatingCells(
        users=IdMap(users.ids[result.by_user.counts > 0]),
        items=IdMap(items.ids[result.rated_items]),
        by_user=by_user,
        values=values,
        labels=labels,
        words=words,
        meaning=meaning,
        time_column=result.times,
        time_unit=unit,
        time_error=time_error,
        day_first=day_first,
        n_repeated=result.n_repeated,
        n_empty=len(table) - len(codes),
    )
    return with_origin(cells, checks, request)


def find_rating_columns(table: Table, request: Request, workers: Workers) -> dict[str, int]:
    """The position of each role's column. A table that is empty, or looks wide, is refused."""
    if not len(table):
        raise NoRatingsError(f"There are no ratings in {table.source}.")
    positions = table.find(request)
    names = {role: table.names[positions[role]] for role in request.roles}
    if isinstance(names["item"], str) and request.could_be_wide(names):
        users, items, ratings = (encode(table.columns[positions[role]], workers) for role in TRIPLE)
        check_long(table.source, list(names.values()), users, items, ratings)
    return positions


def read_value_column(checks: ColumnChecks, request: Request, workers: Workers) -> tuple[Coded, RatingColumn]:
    """The column of ratings or counts, and what each of its distinct cells says."""
    table = checks.table
    role = request.roles_with_value(checks.positions)[-1]
    column = one_click_each(len(table)) if role in PAIR else encode(table.columns[checks.positions[role]], workers)
    if request.is_implicit:
        return column, read_distinct_counts(column, role, request.meaning, table.where)
    return column, read_distinct_values(column, request.meaning, table.where, checks.choice.rating_hint)


def no_ratings_error(table: Table, request: Request) -> InputError:
    if request.is_implicit:
        return NoRatingsError(f"There are no clicks in {table.source}: every row counts 0, or is empty or missing.")
    return NoRatingsError(f"There are no ratings in {table.source}: every rating is empty or missing.")


def check_times_are_usable(time_error: str, request: Request) -> None:
    """Ratings may do without their times. Lists from implicit data always use them."""
    if time_error and request.is_implicit:
        raise InputError(f"{time_error} To do without times, drop them, or leave them out with skip= (--skip).")


def two_time_columns_message(table: Table, positions: Mapping[str, int]) -> str:
    return ambiguous_columns(table.source, "time", [table.names[positions[role]] for role in ("time", OTHER_TIME)])


def unclear_time_message(error: UnclearTimeError, table: Table, request: Request) -> str:
    """It waits until the times are needed. But a caller who gives their format is told at once."""
    if request.time_format is not None:
        raise InputError(error.message(table.where))
    return error.message(table.where)


def with_origin(cells: RatingCells, checks: ColumnChecks, request: Request) -> RatingCells:
    """The cells, with a record of the file and columns that they were read from."""
    table = checks.table
    positions = checks.positions
    origin = table.origin
    left_out = checks.choice.describe()
    if not origin and (left_out or any(table.names[position] != role for role, position in positions.items())):
        origin = f"{table.source}: {request.describe(table.names, positions)}"
    names = table.names[positions["user"]], table.names[positions["item"]]
    other_names = {role: table.names[positions[role]] for role in ("rating", "count", "time") if role in positions}
    if OTHER_TIME in positions:  # the time column is not settled
        del other_names["time"]
    text_names = {role: name for role, name in other_names.items() if isinstance(name, str)}
    return replace(cells, names=names, other_names=text_names, origin=origin + left_out)


def id_column(
    table: Table, positions: Mapping[str, int], kind: str, keep: Array | None, workers: Workers, with_gaps: bool = False
) -> Coded:
    """The checked user or item ids of a table: of all rows, or of those that the mask `keep` marks."""
    column = encode(table.columns[positions[kind]], workers, with_gaps)
    if keep is None:
        return checked_ids(column, kind, table.where)

    def where(kept_row: int) -> str:
        return table.where(int(np.flatnonzero(keep)[kept_row]))

    column = Coded(column.distinct, column.codes[keep])
    return checked_ids(column, kind, where)


def _number_ids(
    table: Table, positions: Mapping[str, int], kind: str, is_rated: Array | None, workers: Workers
) -> tuple[IdMap, Array]:
    """A map that may also hold ids without ratings, and each rating's row in it."""
    column = id_column(table, positions, kind, is_rated, workers, with_gaps=True)
    ids, rows = IdMap.of(column.distinct)
    return ids, recoded(column.codes, rows)


def read_time_column(
    table: Table, request: Request, positions: Mapping[str, int], is_rated: Array | None
) -> tuple[Array | None, str, bool | None]:
    """The time of each rating, or else the reason why a time column cannot be used, and the order of its dates."""
    if "time" not in positions:
        return None, "", None
    if OTHER_TIME in positions:
        return None, two_time_columns_message(table, positions), None
    reader = TimeReader(request.time_format, request.day_first)
    try:
        times = read_times(table.columns[positions["time"]], reader)
    except UnclearTimeError as error:
        return None, unclear_time_message(error, table, request), None
    return times if is_rated is None else times[is_rated], "", reader.day_first
