"""The `detect` command."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import fastmc
from fastmc.cli.detect_options import DetectOptions
from fastmc.cli.input_options import RatingOptions
from fastmc.cli.options import RatingsFiles, Scheduler, Threads
from fastmc.cli.output import Output, TableOutput
from fastmc.cli.panels import FITTING, OUTPUT
from fastmc.cli.paths import PathRole
from fastmc.cli.registration import Command
from fastmc.cli.report_options import LabelOptions, name_lookups

if TYPE_CHECKING:
    import pandas as pd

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
    item_scores_out: Annotated[
        Path | None, OUTPUT.file("A table of every item's robust mean."), PathRole.ROBUST_MEANS
    ] = None,
    changes_out: Annotated[
        Path | None, OUTPUT.file("A table of the flags that changed; it needs --since."), PathRole.CHANGED_USERS
    ] = None,
    clean: Annotated[
        Path | None, OUTPUT.file("The ratings without the suspect ones and the fake accounts."), PathRole.RATINGS
    ] = None,
    known_fake: Annotated[Path | None, FITTING.file("A file of users known to be fake, one per line.")] = None,
    known_genuine: Annotated[Path | None, FITTING.file("The same for users known to be genuine.")] = None,
    since: Annotated[Path | None, OUTPUT.file("The --out of an earlier run, to report what changed.")] = None,
    scheduler: Scheduler = None,
    threads: Threads = None,
) -> None:
    """Find fake ratings.

    Prints the most suspect users and the items under attack. --out writes every user, with a score, a reason and
    the evidence.
    """
    from fastmc.attacks.timed_ratings import timed_frames

    if changes_out and not since:
        raise fastmc.InputError("--changes-out compares with an earlier run. Name that run's --out with --since.")
    if (known_fake or known_genuine) and detecting.method != DetectOptions.method:
        raise fastmc.InputError("UMA takes no known accounts. Leave out --method, or the lists of accounts.")
    if scheduler is not None and detecting.method != DetectOptions.method:
        raise fastmc.InputError("UMA uses no cluster. Leave out --method, or --scheduler.")
    user_tables = [out, ratings_out, clean, changes_out]
    item_tables = [items_out, item_scores_out, ratings_out, clean]
    output.check_csv_ids(user_tables + item_tables)
    page.check_labels_are_used(output)
    ratings = reading.read_ratings(files, threads, output)
    output.check_no_formulas([ratings.users.ids], user_tables)
    output.check_no_formulas([ratings.items.ids], item_tables)
    labels = page.read_labels(ratings, reading.encoding, threads)
    known = _read_known_accounts({"known_fake": known_fake, "known_genuine": known_genuine}, reading.encoding)
    earlier = None if since is None else _read_earlier_run(since, ratings, threads)

    cluster = {} if scheduler is None else {"client": scheduler}
    detector = detecting.fit_detector(ratings, threads, output, **known, **cluster)
    show_suspects(detector, labels, output)
    if earlier is not None:
        changes = detector.changes(earlier)
        _show_changes(changes, labels, output)
        if changes_out:
            output.write_table([changes.reset_index()], changes_out)
    for table, path in (detector.users_, out), (detector.items_, items_out), (detector.item_scores_, item_scores_out):
        if path:
            output.write_table([table.reset_index()], path)
    if ratings_out:
        output.write_table([detector.ratings_], ratings_out)
    if clean:
        output.write_table(timed_frames(detector.clean(ratings)), clean, threads)
    if page.report:
        page.write(fastmc.report.detection_page, files, output, detector, ratings, since=earlier, **labels)


def _read_known_accounts(files: Mapping[str, Path | None], encoding: str) -> dict[str, list[str]]:
    from fastmc.io.readers.by_id import read_ids

    return {name: read_ids(file, encoding) for name, file in files.items() if file is not None}


def _read_earlier_run(file: Path, ratings: "fastmc.Ratings", threads: int | None) -> "pd.DataFrame":
    """It is checked here, so that a wrong file wastes no search."""
    from fastmc.attacks.changes import EarlierRun
    from fastmc.io.readers.by_id import read_attributes

    table = read_attributes(file, "user", "utf-8", threads, "user").rename_axis("user")
    EarlierRun.of(table, ratings.users)
    return table


def _show_changes(changes: "pd.DataFrame", labels: Mapping[str, Any], output: Output) -> None:
    from fastmc.attacks.changes import count_changes

    output.record(changes=changes)
    counts = ", ".join(f"{count:,} {change}" for change, count in count_changes(changes).items())
    output.show(f"\nSince the earlier run: {counts}" + "\n" * bool(len(changes)))
    name_of = name_lookups(labels)["user"]
    for user, change, reason in changes[["change", "reason"]].groupby("change").head(_MAX_SHOWN).itertuples():
        output.show(f"{name_of(user)}  {change}  {reason}")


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
    preloads=["io.readers.reading", "estimators.plain_detector"],
    examples=[
        "detect ratings.csv --out suspects.csv --report suspects.html --titles items.csv",
        "detect ratings.csv --ratings-out fakes.csv --items-out targets.csv --clean clean.csv",
        "detect ratings.csv --known-fake bad.txt --known-genuine good.txt --since yesterday.csv",
        "detect store/ --scheduler tcp://head:8786 --out suspects.csv",
        "detect ratings.csv --method uma --json",
    ],
)
