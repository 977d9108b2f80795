"""The `demo` command."""

from pathlib import Path
from typing import Annotated, Any

import typer

import fastmc
from fastmc.cli.commands.cluster import show_clusters
from fastmc.cli.commands.detect import show_suspects
from fastmc.cli.commands.evaluate import show_evaluation
from fastmc.cli.descriptions import note_ratings
from fastmc.cli.detect_options import DetectOptions
from fastmc.cli.fit_options import FitOptions, fit_model
from fastmc.cli.input_options import RatingOptions
from fastmc.cli.options import LikeAt, Threads, parse_like_at, refuse_options
from fastmc.cli.output import FileOutput, Output
from fastmc.cli.paths import NamedPath, PathRole, check_paths
from fastmc.cli.registration import Command
from fastmc.cli.report_options import ReportOptions

_PAGE_NAMES = {"detect": "suspects.html", "evaluate": "accuracy.html", "cluster": "clusters.html"}
_MADE_UP_SOURCE = Path("a made-up film club")  # the pages show this in place of a file name
_LIST_COLUMNS = ["user", "item", "rank", "score", "p_like"]


def demo(
    output: FileOutput,
    reading: RatingOptions,
    ratings: Annotated[list[Path] | None, typer.Argument(help="Files to use in place of made-up ratings.")] = None,
    pages: Annotated[str | None, typer.Option(metavar="FOLDER", help="Write the three HTML pages here.")] = None,
    like_at: LikeAt = None,
    threads: Threads = None,
) -> None:
    """See all three jobs, on made-up ratings or on your own.

    Looks for fake ratings; then, without those, predicts likes and discovers groups.
    """
    files = ratings or []
    if not files:
        refuse_options(reading, "The made-up ratings come from no file")
    reports = {} if pages is None else _prepare_pages(pages, files, output.force)
    all_ratings = reading.read_ratings(files, threads, output) if files else _make_up_ratings(threads, output)

    with output.section("detect", "1. Are any ratings fake?"):
        detector = DetectOptions(like_at=like_at).fit_detector(all_ratings, threads, output)
        show_suspects(detector, {}, output)
    clean_ratings = detector.clean(all_ratings)

    with output.section("evaluate", "2. Without those, how well can likes be predicted?"):
        train, test = clean_ratings.split()
        model = FitOptions(like_at=like_at).make_estimator(threads, is_implicit=False)
        fit_model(model, train, output)
        result = fastmc.evaluate(model, test)
        show_evaluation(result, output)
        output.show("\nThe first user's top five\n")
        output.show_table(model.recommend(train.users.ids[:1], 5)[_LIST_COLUMNS], index=False)

    with output.section("cluster", "3. Which groups are there?"):
        groups = fastmc.CDMC(like_at=parse_like_at(like_at), n_jobs=threads)
        fit_model(groups, clean_ratings, output)
        show_clusters(groups, {}, output)

    if reports:
        sources = files or [_MADE_UP_SOURCE]
        output.show("")
        reports["detect"].write(fastmc.report.detection_page, sources, output, detector, all_ratings)
        reports["evaluate"].write(fastmc.report.evaluation_page, sources, output, result, model, clean_ratings)
        reports["cluster"].write(fastmc.report.cluster_page, sources, output, groups, clean_ratings)


def _prepare_pages(folder: str, files: list[Path], force: bool) -> dict[str, ReportOptions]:
    """Make the folder. It may hold other files, so each page is checked as an output of its own."""
    from fastmc.io.store.store_folder import check_outside_stores
    from fastmc.runtime.atomic import make_folder
    from fastmc.runtime.locations import as_place, resolved

    target = resolved(folder)
    if target.is_file():
        raise fastmc.InputError(f"--pages {folder} is a file. Name a folder.")
    paths: dict[str, Any] = {job: as_place(folder) / name for job, name in _PAGE_NAMES.items()}
    check_outside_stores(paths["detect"])
    reports = {job: ReportOptions(path) for job, path in paths.items()}
    make_folder(target)
    inputs = [NamedPath("RATINGS", file) for file in files]
    outputs = [NamedPath("--pages", path, PathRole.PAGE) for path in paths.values()]
    check_paths(inputs + outputs, force)
    return reports


def _make_up_ratings(threads: int | None, output: Output) -> "fastmc.Ratings":
    from fastmc.datasets.film_club import film_club_ratings

    # This share gives 60 attackers, so each of four targets has 15.
    attack = fastmc.simulate_attack(
        film_club_ratings(), kinds="camouflaged", spam_ratio=0.029, per_target=15, n_jobs=threads
    )
    targets = ", ".join(sorted(attack.attackers["target"].unique()))
    output.show(f"A made-up film club: four camps of members, five genres, and {len(attack.attackers)} fake accounts.")
    output.show(f"The fakes push {targets}.")
    note_ratings(attack.ratings, output)
    return attack.ratings


COMMAND = Command(
    demo,
    preloads=["estimators.detector", "evaluation.holdout", "estimators.cdmc"],
    examples=["demo --pages demo", "demo ratings.csv"],
)
