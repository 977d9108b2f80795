"""The `simulate` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

import fastmc
from fastmc.cli.detect_options import DetectOptions
from fastmc.cli.input_options import RatingOptions
from fastmc.cli.options import RatingsFiles, Threads, split_list
from fastmc.cli.output import Output, TableOutput, format_number
from fastmc.cli.panels import ATTACK, OUTPUT
from fastmc.cli.paths import PathRole
from fastmc.cli.registration import Command

if TYPE_CHECKING:
    from fastmc.attacks.findings import Findings


def simulate(
    files: RatingsFiles,
    output: TableOutput,
    reading: RatingOptions,
    detecting: DetectOptions,
    kinds: Annotated[
        str,
        ATTACK.option(
            "Any of random, average, bandwagon, camouflaged, copied, hired, love_hate, segment, clone, sampled, ring, "
            "camouflaged_ring and one_review. Give a weight as in hired=3.",
            metavar="KINDS",
        ),
    ] = "random,average,bandwagon",
    direction: Annotated[Literal["push", "nuke", "both"], ATTACK.option("Raise the targets, or lower them.")] = "push",
    spam_ratio: Annotated[float, ATTACK.option("The attackers' share of all users.")] = 0.2,
    per_target: Annotated[int, ATTACK.option("How many attackers share a target.")] = 1,
    filler_ratio: Annotated[
        float, ATTACK.option("The share of all items that a random, average or bandwagon attacker rates.")
    ] = 0.01,
    burst: Annotated[float | None, ATTACK.option("Attack each target within this share of the time span.")] = None,
    out: Annotated[Path | None, OUTPUT.table("The attacked ratings"), PathRole.RATINGS] = None,
    labels: Annotated[Path | None, OUTPUT.file("A table of the truth about each user."), PathRole.ATTACK_LABELS] = None,
    run_detector: Annotated[bool, typer.Option("--detect/--no-detect", help="Show what would be caught.")] = True,
    threads: Threads = None,
) -> None:
    """Attack your own ratings, to learn what would be caught.

    --out writes the ratings with the attack among them.
    """
    from fastmc.attacks.timed_ratings import timed_frames

    if not run_detector and out is None:
        raise fastmc.InputError("With --no-detect, name a file for the attacked ratings with --out.")
    if not run_detector and detecting.method != DetectOptions.method:
        raise fastmc.InputError("--method chooses a detector, and --no-detect runs none. Leave one of them out.")
    weights = _parse_kinds(kinds)
    output.check_csv_ids([out, labels])
    ratings = reading.read_ratings(files, threads, output)
    output.check_no_formulas([ratings.users.ids, ratings.items.ids], [out, labels])

    with output.progress("Attacking"):
        attack = fastmc.simulate_attack(
            ratings,
            kinds=weights,
            direction=direction,
            spam_ratio=spam_ratio,
            per_target=per_target,
            filler_ratio=filler_ratio,
            burst=burst,
            n_jobs=threads,
            **detecting.parameters(),
        )
    _show_attackers(attack, output)
    if run_detector:
        detector = detecting.fit_detector(attack.ratings, threads, output)
        _show_scores(attack, detector, output)
    if out:
        output.write_table(timed_frames(attack.ratings), out, threads)
    if labels:
        truth = attack.labels.to_frame().join(attack.attackers.convert_dtypes())
        output.write_table([truth.reset_index()], labels)


def _parse_kinds(text: str) -> dict[str, float]:
    """The weight of each kind, from a text such as "average,hired=3"."""
    weights: dict[str, float] = {}
    for entry in split_list(text):
        kind, _, weight = entry.partition("=")
        kind = kind.strip().lower()
        if kind in weights:
            raise fastmc.InputError(f"--kinds {text} names a kind twice. Give it a weight instead, as in hired=3.")
        try:
            weights[kind] = float(weight or 1)
        except ValueError:
            raise fastmc.InputError(f'--kinds must look like average,hired=3, not "{text}".') from None
    return weights


def _show_attackers(attack: "fastmc.Attack", output: Output) -> None:
    counts = attack.attackers["attack"].value_counts().sort_index()
    n_targets = attack.attackers["target"].nunique()
    output.record(n_attackers=counts.sum(), attackers=counts.to_dict(), n_targets=n_targets)
    counted_kinds = ", ".join(f"{count:,} {kind}" for kind, count in counts.items())
    output.show(f"{counts.sum():,} attackers ({counted_kinds}) on {n_targets:,} targets")


def _show_scores(attack: "fastmc.Attack", detector: "Findings", output: Output) -> None:
    figures = attack.score(detector)
    trivial_scores = attack.trivial_scores()
    output.record(figures=figures, trivial_scores=trivial_scores)
    output.show("")
    for name, value in figures.items():
        output.show(f"{name:<26}{format_number(value)}")
    output.show("\nTrivial scores, each at the threshold that suits the truth best\n")
    output.show_table(trivial_scores.rename_axis(None))


COMMAND = Command(
    simulate,
    preloads=["io.readers.reading", "attacks.simulation.attack"],
    examples=[
        "simulate ratings.csv --kinds camouflaged --spam-ratio 0.05 --per-target 10",
        "simulate ratings.csv --kinds copied --per-target 10 --burst 0.005",
        "simulate ratings.csv --kinds average,hired=3 --out attacked.csv --labels truth.csv --no-detect",
    ],
)
