"""The `scores` command."""

from pathlib import Path
from typing import Annotated

import typer

from fastmc.cli.input_options import RatingOptions
from fastmc.cli.options import LikeAt, RatingsFiles, ScaleEnds, Threads, parse_like_at
from fastmc.cli.output import TableOutput
from fastmc.cli.panels import OUTPUT
from fastmc.cli.paths import STANDARD_STREAM, PathRole
from fastmc.cli.registration import Command


def scores(
    files: RatingsFiles,
    output: TableOutput,
    reading: RatingOptions,
    out: Annotated[Path | None, OUTPUT.table("The users' scores"), PathRole.USER_SCORES] = None,
    items_out: Annotated[Path | None, OUTPUT.file("A table of the items' scores."), PathRole.ITEM_SCORES] = None,
    high_user: Annotated[
        str | None, typer.Option(metavar="ID", help="A user who is to have a positive score. This sets the sign.")
    ] = None,
    like_at: LikeAt = None,
    scale: ScaleEnds = None,
    threads: Threads = None,
) -> None:
    """Place each user and item on the main axis, with standard errors.

    For votes these are ideal points. For right and wrong answers they are ability and difficulty.
    Without --out, the users' table is printed as CSV.
    """
    from fastmc.estimators.plain_gs1mc import PlainGS1MC

    destination = out or STANDARD_STREAM
    output.check_csv_ids([destination, items_out])
    ratings = reading.read_ratings(files, threads, output)
    output.check_no_formulas([ratings.users.ids], [destination])
    output.check_no_formulas([ratings.items.ids], [items_out])

    # The scores do not use the model's factors, so one sweep is enough.
    model = PlainGS1MC(like_at=parse_like_at(like_at), scale=scale, max_iter=1, n_jobs=threads)
    with output.progress("Fitting"):
        model.fit(ratings)
        users = model.scores("user", high_user=high_user)
        items = model.scores("item", high_user=high_user)
    output.note(f"scale: {model.scale_}")
    output.note(f"a higher score means more likes for {(items['slope'] > 0).mean():.0%} of the items")
    if items_out:
        output.write_table([items.reset_index()], items_out)
    output.write_table([users.reset_index()], destination)


COMMAND = Command(
    scores,
    preloads=["estimators.plain_gs1mc"],
    examples=[
        "scores votes.csv --out members.csv --items-out bills.csv",
        "scores votes.csv --likes 1,2,3 --dislikes 4,5,6 --missing 9 --high-user 14921",
        "scores answers.csv --layout wide --out ability.csv --items-out difficulty.csv",
    ],
)
