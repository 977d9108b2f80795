"""The `recommend` command."""

import dataclasses
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import fastmc
from fastmc.cli.bulk_options import BulkOptions
from fastmc.cli.input_options import PairOptions, RatingOptions
from fastmc.cli.options import AllowUnknown, ModelFile, StoreFolder, Threads, refuse_options, split_list
from fastmc.cli.output import TableOutput
from fastmc.cli.panels import OUTPUT
from fastmc.cli.paths import STANDARD_STREAM, PathRole
from fastmc.cli.registration import Command

if TYPE_CHECKING:
    from fastmc.data.ids import IdMap


def recommend(
    model_file: ModelFile,
    output: TableOutput,
    reading: PairOptions,
    bulk: BulkOptions,
    out: Annotated[Path | None, OUTPUT.table("The table to write"), PathRole.LISTS] = None,
    top: Annotated[int, typer.Option(min=1, help="The length of each list.")] = 10,
    users: Annotated[
        str | None, typer.Option(metavar="IDS", help="These users, such as ann,bo; by default all.")
    ] = None,
    histories: Annotated[
        Path | None,
        typer.Option("--for", metavar="RATINGS", help="List for the users of this file, from its rows alone."),
    ] = None,
    by: Annotated[str, typer.Option(help="pick_and_like, or like for the chance of a like alone.")] = "pick_and_like",
    candidates: Annotated[Path | None, typer.Option(help="A file of items, or of pairs, to choose from.")] = None,
    exclude: Annotated[Path | None, typer.Option(help="A file of items, or of pairs, to leave out.")] = None,
    explain: Annotated[bool, typer.Option("--explain", help="Add the item of the history that counts most.")] = False,
    store: StoreFolder = None,
    allow_unknown: AllowUnknown = False,
    threads: Threads = None,
) -> None:
    """List the best unrated items for each user.

    Without --out, the table is printed as CSV.
    """
    from fastmc.estimators.model_file import read_estimator

    bulk.check(out, output)
    if exclude is None and candidates is None and histories is None:
        _refuse_reading_options(reading)
    # The options describe one table. Beside another, the candidates share only its encoding.
    offered_reading = reading if exclude is None and histories is None else PairOptions(encoding=reading.encoding)
    if histories is not None and (users is not None or bulk.parts is not None):
        raise fastmc.InputError("--for makes one table, for the users of its file. Leave out --users and --parts.")
    model = read_estimator(model_file, store)
    model.n_jobs = threads
    known_users = model.model_.users.ids
    known_items = model.model_.items.ids

    user_ids = None if users is None else _parse_users(users, known_users)
    arguments: dict[str, Any] = {
        "by": by,
        "candidates": None if candidates is None else _open_candidates(candidates, offered_reading),
        "exclude": None if exclude is None else reading.open_pairs(exclude),
        "explain": explain,
        "allow_unknown": allow_unknown,
    }

    if bulk.parts is not None:
        with output.progress("Recommending"):
            n_rows = model.recommend_to_parquet(
                bulk.parts, user_ids, top, client=bulk.scheduler, overwrite=output.force, **arguments
            )
        output.note_written(bulk.parts, n_rows)
        return

    destination = out or STANDARD_STREAM
    # Of candidates, the writer checks those that it meets.
    listed_items: Any = known_items.ids if candidates is None or explain else []
    if histories is None:
        output.check_no_formulas([user_ids or known_users.ids, listed_items], [destination])
        output.write_table(model.recommend_batches(user_ids, top, **arguments), destination, threads)
    else:
        ratings = RatingOptions(**dataclasses.asdict(reading)).read_ratings([histories], threads, output, model)
        output.check_no_formulas([ratings.users.ids, listed_items], [destination])
        output.write_table([model.recommend_for(ratings, top, **arguments)], destination, threads)


def _refuse_reading_options(reading: PairOptions) -> None:
    if reading.user is not None:
        raise fastmc.InputError("--user names a column of the file of --exclude. To list for some users, use --users.")
    refuse_options(reading, "There is no file of --exclude, --candidates or --for to read")


def _parse_users(text: str, known_users: "IdMap") -> list[Any]:
    """If the model's ids are integers, so are these. The table then has the same column types as for all users."""
    from fastmc.data.ids import spelled_integer

    ids = split_list(text)
    is_file = os.path.isfile(text)  # noqa: PTH113 (Path.is_file raises for a very long text)
    if is_file and not _knows_any(known_users, ids):
        raise fastmc.InputError(f"--users takes ids, such as ann,bo, and {text} is a file. Give the ids themselves.")
    integers = [spelled_integer(user) for user in ids]
    return ids if known_users.ids.dtype == object or None in integers else integers


def _open_candidates(file: Path, reading: PairOptions) -> Any:
    """A pipe can be read only once, so it must have an item on each line."""
    from fastmc.io.readers.by_id import read_ids

    is_pipe = file == STANDARD_STREAM or (isinstance(file, Path) and file.is_fifo())
    return read_ids(file, reading.encoding) if is_pipe else reading.open_pairs(file)


def _knows_any(id_map: "IdMap", ids: list[str]) -> bool:
    import numpy as np

    rows = id_map.rows_of(np.array(ids, object))
    return bool((rows >= 0).any())


COMMAND = Command(
    recommend,
    preloads=["estimators.model_file"],
    examples=[
        "recommend model.fastmc --top 10 --out lists.parquet",
        "recommend model.fastmc --users ann,bo --candidates in-stock.txt",
        "recommend model.fastmc --for visitors.csv --explain",
        "recommend model.fastmc --parts lists/ --scheduler tcp://head:8786",
    ],
)
