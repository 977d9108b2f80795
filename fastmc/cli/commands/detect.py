"""The `detect` command."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import fastmc
from fastmc.cli.detect_options import DetectOptions
from fastmc.cli.input_options import RatingOptions
from fastmc.cli.options import RatingsFiles, Threads
from fastmc.cli.output import Output, TableOutput
from fastmc.cli.panels import OUTPUT
from fastmc.cli.paths import PathRole
from fastmc.cli.registration import Command
from fastmc.cli.report_options import LabelOptions, name_lookups

if TYPE_CHECKING:
    from fastmc.attacks.findings import Findings

_MAX_SHOWN = 10  # users, and items; the tables hold the rest


def detect(
    files: RatingsFiles,
    output: TableOutput,
    page: LabelOptions,
    reading: RatingOptions,
    detecting: DetectOptions,
    out: Annotated[Path | None, OUTPUT.table("Every user's verdict"), PathRole.SUSPECT_USERS] = None,
    ratings_out: Annotated[
        Path | None, OUTPUT.file("A table of the suspect ratings."), PathRole.SUSPECT_RATINGS
    ] = None,
    items_out: Annotated[
        Path | None, OUTPUT.file("A table of the items under attack."), PathRole.ATTACKED_ITEMS
    ] = None,
    clean: Annotated[Path | None, OUTPUT.file("The ratings without the flagged users."), PathRole.RATINGS] = None,
    threads: Threads = None,
) -> None:
    """Find fake ratings.

    Prints the most suspect users and the items under attack. --out writes every user, with a probability, a
    reason and the evidence.
    """
    from fastmc.attacks.timed_ratings import timed_frame

    output.check_csv_ids([out, ratings_out, items_out, clean])
    page.check_labels_are_used(output)
    ratings = reading.read_ratings(files, threads, output)
    output.check_no_formulas([ratings.users.ids], [out, ratings_out, clean])
    output.check_no_formulas([ratings.items.ids], [items_out, ratings_out, clean])
    labels = page.read_labels(ratings, reading.encoding, threads)

    detector = detecting.fit_detector(ratings, threads, output)
    show_suspects(detector, labels, output)
    if out:
        output.write_table([detector.users_.reset_index()], out)
    if items_out:
        output.write_table([detector.items_.reset_index()], items_out)
    if ratings_out:
        output.write_table([detector.ratings_], ratings_out)
    if clean:
        output.write_table([timed_frame(without_flagged_users(ratings, detector))], clean, threads)
    if page.report:
        page.write(fastmc.report.detection_page, files, output, detector, ratings, **labels)


def without_flagged_users(ratings: "fastmc.Ratings", detector: "Findings") -> "fastmc.Ratings":
    return ratings.without(users=detector.users_.query("flagged").index)


def show_suspects(detector: "Findings", labels: Mapping[str, Any], output: Output) -> None:
    name_of = name_lookups(labels)
    flagged_users = detector.users_.query("flagged")[["score", "reason"]]
    attacked_items = detector.items_
    output.record(flagged=flagged_users, items=attacked_items)
    if len(flagged_users):
        output.show(_heading("The most suspect users", len(flagged_users)))
        for user, score, reason in flagged_users.head(_MAX_SHOWN).itertuples():
            output.show(f"{name_of['user'](user)}  {score:.3f}  {reason}")
    if len(attacked_items):
        output.show(_heading("The most attacked items", len(attacked_items)))
        table = attacked_items.head(_MAX_SHOWN).rename(index=name_of["item"])
        output.show_table(table.reset_index(), index=False)


def _heading(title: str, count: int) -> str:
    if count > _MAX_SHOWN:
        title += f" ({_MAX_SHOWN} of {count:,})"
    return f"\n{title}\n"


COMMAND = Command(
    detect,
    preloads=["read_ratings", "AttackDetector"],
    examples=[
        "detect ratings.csv --out suspects.csv --report suspects.html --titles items.csv",
        "detect ratings.csv --ratings-out fakes.csv --items-out targets.csv --clean clean.csv",
        "detect ratings.csv --method uma --json",
    ],
)
