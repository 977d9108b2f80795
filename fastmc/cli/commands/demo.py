"""The `demo` command."""

from pathlib import Path
from typing import Annotated

import typer

import fastmc
from fastmc.cli.commands.cluster import tell_clusters
from fastmc.cli.commands.detect import DetectOptions, tell_suspects
from fastmc.cli.commands.evaluate import tell_evaluation
from fastmc.cli.commands.fit import fit_and_tell
from fastmc.cli.describing import describe_ratings
from fastmc.cli.options import LikeAt, RatingOptions, Threads, parse_like_at, refuse_options
from fastmc.cli.output import FileOutput, Output
from fastmc.cli.paths import NamedPath, Role, check_paths
from fastmc.cli.reporting import ReportOptions

_PAGES = "suspects.html", "accuracy.html", "clusters.html"
_MADE_UP = Path("a made-up film club")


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

    fastmc demo --pages demo
    fastmc demo ratings.csv
    """
    if not ratings:
        refuse_options(reading, "The made-up ratings come from no file")
    suspects, accuracy, clusters = _reports(pages, ratings or [], output.force)
    data = reading.read(ratings, threads, output) if ratings else _made_up(threads, output)
    source, rule = ratings or [_MADE_UP], parse_like_at(like_at)

    with output.section("detect", "1. Are any ratings fake?"):
        found = DetectOptions(like_at=like_at).examine(data, threads, output)
        tell_suspects(found, output)
    clean = data.without(users=found.users_.query("flagged").index)

    with output.section("evaluate", "2. Without those, how well can likes be predicted?"):
        train, test = clean.split()
        fit_and_tell(model := fastmc.GS1MC(like_at=rule, n_jobs=threads), train, output)
        tell_evaluation(result := fastmc.evaluate(model, test), output)
        output.say("\nThe first user's top five\n")
        output.say(model.recommend(train.users.ids[:1], 5).iloc[:, :5], index=False)

    with output.section("cluster", "3. Which groups are there?"):
        fit_and_tell(groups := fastmc.CDMC(like_at=rule, n_jobs=threads), clean, output)
        tell_clusters(groups, output)

    if pages is not None:
        output.say("")
        suspects.write(fastmc.report.detection_page, source, output, found, data)
        accuracy.write(fastmc.report.evaluation_page, source, output, result, model, clean)
        clusters.write(fastmc.report.cluster_page, source, output, groups, clean)


def _reports(folder: str | None, ratings: list[Path], force: bool) -> list[ReportOptions]:
    """The folder is added to, so the rule for outputs holds for each page."""
    from fastmc.io.store.index import check_outside_stores
    from fastmc.runtime.atomic import make_folder
    from fastmc.runtime.locations import local_path

    if folder is None:
        return [ReportOptions() for _ in _PAGES]
    target = local_path(folder)
    if target.is_file():
        raise fastmc.InputError(f"--pages {folder} is a file. Name a folder.")
    pages = [Path(folder, name) for name in _PAGES]
    check_outside_stores(pages[0])
    reports = list(map(ReportOptions, pages))
    make_folder(target)
    inputs = [NamedPath("RATINGS", path) for path in ratings]
    check_paths([*inputs, *(NamedPath("--pages", page, Role.PAGE) for page in pages)], force)
    return reports


def _made_up(threads: int | None, output: Output) -> "fastmc.Ratings":
    from fastmc.datasets.film_club import film_club_ratings

    attack = fastmc.simulate_attack(
        film_club_ratings(), kinds="camouflaged", spam_ratio=0.029, per_target=15, n_jobs=threads
    )
    targets = ", ".join(sorted(attack.attackers["target"].unique()))
    output.say(f"A made-up film club: four camps of members, five genres, and {len(attack.attackers)} fake accounts.")
    output.say(f"The fakes push {targets}.")
    describe_ratings(attack.ratings, output)
    return attack.ratings
