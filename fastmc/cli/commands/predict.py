"""The commands that query a saved model."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import fastmc
from fastmc.cli.options import (
    AllowUnknown,
    ModelFile,
    PairOptions,
    Scheduler,
    Store,
    Threads,
    refuse_options,
    split_list,
)
from fastmc.cli.output import TableOutput
from fastmc.cli.panels import LARGE_JOBS, OUTPUT
from fastmc.cli.paths import Role

if TYPE_CHECKING:
    from fastmc.factors.population import Population


@dataclass
class BulkOptions:
    parts: Annotated[
        str | None,
        LARGE_JOBS.option("Write a folder of Parquet files, in place of --out.", metavar="FOLDER"),
        Role.PARTS,
    ] = None
    scheduler: Scheduler = None

    def check(self, out: Path | None, output: TableOutput) -> None:
        if self.parts is not None and out is not None:
            raise fastmc.InputError("Choose --out for one table, or --parts for a folder of them.")
        if self.parts is None and self.scheduler is not None:
            raise fastmc.InputError("A cluster's workers each write their own files. Name a folder with --parts.")
        output.check_csv_ids([out] if self.parts is None else [])


def predict(
    model_file: ModelFile,
    pairs: Annotated[Path, typer.Argument(metavar="PAIRS", help="A file with a user and an item in each row.")],
    output: TableOutput,
    reading: PairOptions,
    bulk: BulkOptions,
    out: Annotated[Path | None, OUTPUT.table("The table to write"), Role.PREDICTIONS] = None,
    interval: Annotated[float | None, typer.Option(help="Add bounds on p_like with this probability.")] = None,
    allow_unknown: AllowUnknown = False,
    threads: Threads = None,
) -> None:
    """Give the chance of a like for each pair of user and item.

    Without --out, the table is printed as CSV.

    fastmc predict model.fastmc pairs.csv --out scores.csv
    fastmc predict model.fastmc pairs.csv --interval 0.9
    fastmc predict model.fastmc "pairs/*.parquet" --parts scores/ --scheduler tcp://head:8786
    """
    bulk.check(out, output)
    model = fastmc.load(model_file).set_params(n_jobs=threads)
    if bulk.parts is not None:
        with output.progress("Predicting"):
            source = reading.pairs(pairs)
            n_rows = model.predict_to_parquet(
                bulk.parts,
                source,
                interval=interval,
                client=bulk.scheduler,
                allow_unknown=allow_unknown,
                overwrite=output.force,
            )
        output.wrote(Path(bulk.parts), n_rows)
        return
    with output.progress(f"Reading {pairs}"):
        table = reading.read_pairs(pairs, model)
    output.check_texts(*(column.distinct for column in table.columns), paths=[out])
    with output.progress("Predicting"):
        frame = model.predict_frame(table, interval=interval, allow_unknown=allow_unknown)
    output.table([frame], out, threads)


def recommend(
    model_file: ModelFile,
    output: TableOutput,
    reading: PairOptions,
    bulk: BulkOptions,
    out: Annotated[Path | None, OUTPUT.table("The table to write"), Role.LISTS] = None,
    top: Annotated[int, typer.Option(min=1, help="The length of each list.")] = 10,
    users: Annotated[
        str | None, typer.Option(metavar="IDS", help="These users, such as ann,bo; by default all.")
    ] = None,
    by: Annotated[str, typer.Option(help="pick_and_like, or like for the chance of a like alone.")] = "pick_and_like",
    candidates: Annotated[Path | None, typer.Option(help="A file of the items to choose from, one a line.")] = None,
    exclude: Annotated[Path | None, typer.Option(help="A file of items, or of pairs, to leave out.")] = None,
    store: Store = None,
    allow_unknown: AllowUnknown = False,
    threads: Threads = None,
) -> None:
    """List the best unrated items for each user.

    Without --out, the table is printed as CSV.

    fastmc recommend model.fastmc --top 10 --out lists.parquet
    fastmc recommend model.fastmc --users ann,bo --candidates in-stock.txt
    fastmc recommend model.fastmc --parts lists/ --scheduler tcp://head:8786
    """
    bulk.check(out, output)
    if exclude is None:
        if reading.user is not None:
            raise fastmc.InputError(
                "--user names a column of the file of --exclude. To list for some users, use --users."
            )
        refuse_options(reading, "There is no file of --exclude to read", ["encoding"] if candidates else [])
    model = fastmc.load(model_file, store=store).set_params(n_jobs=threads)
    asked = None if users is None else _ids(users, model)
    offered = None if candidates is None else _candidates(candidates, reading.encoding, model, allow_unknown)
    options: dict[str, Any] = {"by": by, "candidates": offered, "allow_unknown": allow_unknown}
    options["exclude"] = None if exclude is None else reading.pairs(exclude)
    if bulk.parts is not None:
        with output.progress("Recommending"):
            n_rows = model.recommend_to_parquet(
                bulk.parts, asked, top, client=bulk.scheduler, overwrite=output.force, **options
            )
        output.wrote(Path(bulk.parts), n_rows)
        return
    output.check_texts(asked or model.model_.users.ids.ids, offered or model.model_.items.ids.ids, paths=[out])
    output.table(model.recommend_batches(asked, top, **options), out, threads)


def _candidates(file: Path, encoding: str, model: "fastmc.GS1MC", allow_unknown: bool) -> list[str]:
    """Unknown ones are passed over. So a table with more columns than the ids would give empty lists."""
    from fastmc.io.readers.by_id import read_ids

    ids = read_ids(file, encoding)
    if ids and not allow_unknown and not _knows_any(model.model_.items, ids):
        raise fastmc.InputError(
            f'No line of {file} is an item that the model knows; the last is "{ids[-1]}". '
            "Give one id on each line and nothing else, or pass --allow-unknown."
        )
    return ids


def _knows_any(members: "Population", ids: list[str]) -> bool:
    import numpy as np

    return bool((members.ids.rows_of(np.array(ids, object)) >= 0).any())


def _ids(users: str, model: "fastmc.GS1MC") -> list[Any]:
    """Integers, if the model's are and these spell some, so that the table has the types of any other."""
    from fastmc.data.ids import spelled_integer

    texts = split_list(users) or []
    if os.path.isfile(users) and not _knows_any(model.model_.users, texts):  # noqa: PTH113 (Path's can raise)
        raise fastmc.InputError(f"--users takes ids, such as ann,bo, and {users} is a file. Give the ids themselves.")
    numbers = list(map(spelled_integer, texts))
    return texts if model.model_.users.ids.ids.dtype == object or None in numbers else numbers
