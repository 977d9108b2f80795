"""The `detect` and `simulate` commands."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

import fastmc
from fastmc.cli.describing import scale_facts
from fastmc.cli.options import LikeAt, RatingOptions, RatingsFiles, ScaleEnds, Seed, Threads, parse_like_at, split_list
from fastmc.cli.output import Output, TableOutput
from fastmc.cli.panels import ATTACK, FITTING, OUTPUT
from fastmc.cli.paths import Role
from fastmc.cli.reporting import LabelOptions, namers

if TYPE_CHECKING:
    from fastmc.attacks.findings import Findings

_LISTED = 10
_FILLER_RATIO = 0.01


@dataclass
class DetectOptions:
    """Which estimator looks for fakes, and its parameters."""

    method: Annotated[
        Literal["detector", "uma"],
        FITTING.option("The detector, or the UMA paper's method."),
    ] = "detector"
    like_at: LikeAt = None
    scale: ScaleEnds = None
    seed: Seed = 0

    def parameters(self) -> dict[str, Any]:
        return {"like_at": parse_like_at(self.like_at), "scale": self.scale, "random_state": self.seed}

    def examine(self, ratings: "fastmc.Ratings", threads: int | None, output: Output) -> "Findings":
        """Fit under a progress bar, and tell how many users were flagged."""
        from fastmc.data.scale import Scale

        scale = Scale.of(ratings.values, ratings.value_counts, parse_like_at(self.like_at), self.scale)
        output.note(f"scale: {scale}")
        output.record(scale=scale_facts(scale))
        estimator = fastmc.AttackDetector if self.method == "detector" else fastmc.UMA
        with output.progress("Looking for fakes"):
            found = estimator(**self.parameters(), n_jobs=threads).fit(ratings)
        output.say(found.summary())
        output.record(method=self.method, summary=found.summary(), n_flagged=found.users_["flagged"].sum())
        output.record(n_unjudged=(~found.users_["judged"]).sum(), n_suspect_ratings=len(found.ratings_))
        output.record(n_attacked_items=len(found.items_))
        return found


def detect(
    ratings: RatingsFiles,
    output: TableOutput,
    page: LabelOptions,
    reading: RatingOptions,
    detecting: DetectOptions,
    out: Annotated[Path | None, OUTPUT.table("Every user's verdict"), Role.SUSPECT_USERS] = None,
    ratings_out: Annotated[Path | None, OUTPUT.file("A table of the suspect ratings."), Role.SUSPECT_RATINGS] = None,
    items_out: Annotated[Path | None, OUTPUT.file("A table of the items under attack."), Role.ATTACKED_ITEMS] = None,
    clean: Annotated[Path | None, OUTPUT.file("The ratings without the flagged users."), Role.RATINGS] = None,
    threads: Threads = None,
) -> None:
    """Find fake ratings.

    Prints the most suspect users and the items under attack. --out writes every user, with a probability, a
    reason and the evidence.

    fastmc detect ratings.csv --out suspects.csv --report suspects.html --titles items.csv
    fastmc detect ratings.csv --ratings-out fakes.csv --items-out targets.csv --clean clean.csv
    fastmc detect ratings.csv --method uma --json
    """
    from fastmc.attacks.timed_ratings import timed_frame

    output.check_csv_ids(filter(None, [out, ratings_out, items_out, clean]))
    page.check_shown(output)
    data = reading.read(ratings, threads, output)
    output.check_texts(data.users.ids, paths=filter(None, [out, ratings_out, clean]))
    output.check_texts(data.items.ids, paths=filter(None, [items_out, ratings_out, clean]))
    labels = page.labels(data, reading.encoding, threads)
    found = detecting.examine(data, threads, output)
    tell_suspects(found, output, **labels)
    for path, frame in (out, found.users_), (items_out, found.items_), (ratings_out, found.ratings_):
        if path:
            output.table([frame.reset_index(drop=frame.index.name is None)], path)
    if clean:
        output.table([timed_frame(data.without(users=found.users_.query("flagged").index))], clean, threads)
    if page.report:
        page.write(fastmc.report.detection_page, ratings, output, found, data, **labels)


def tell_suspects(found: "Findings", output: Output, **labels: Any) -> None:
    flagged, named = found.users_.query("flagged"), namers(labels)
    output.record(flagged=flagged[["score", "reason"]], items=found.items_)
    if len(flagged):
        output.say(f"\nThe most suspect users{_out_of(len(flagged))}\n")
        for user, score, reason in flagged[["score", "reason"]].head(_LISTED).itertuples():
            output.say(f"{named['user'](user)}  {score:.3f}  {reason}")
    if len(found.items_):
        output.say(f"\nThe most attacked items{_out_of(len(found.items_))}\n")
        output.say(found.items_.head(_LISTED).rename(index=named["item"]).reset_index(), index=False)


def _out_of(count: int) -> str:
    return f" ({_LISTED} of {count:,})" if count > _LISTED else ""


def simulate(
    ratings: RatingsFiles,
    output: TableOutput,
    reading: RatingOptions,
    detecting: DetectOptions,
    kinds: Annotated[
        str,
        ATTACK.option(
            "Of random, average, bandwagon, camouflaged, copied and hired; weights go as hired=3.", metavar="KINDS"
        ),
    ] = "random,average,bandwagon",
    direction: Annotated[Literal["push", "nuke", "both"], ATTACK.option("Raise the targets, or sink them.")] = "push",
    spam_ratio: Annotated[float, ATTACK.option("The attackers' share of all users.")] = 0.2,
    per_target: Annotated[int, ATTACK.option("How many attackers share a target.")] = 1,
    filler_ratio: Annotated[float, ATTACK.option("The share of all items that a plain profile rates.")] = _FILLER_RATIO,
    burst: Annotated[float | None, ATTACK.option("Strike each target within this share of the time span.")] = None,
    out: Annotated[Path | None, OUTPUT.table("The attacked ratings"), Role.RATINGS] = None,
    labels: Annotated[Path | None, OUTPUT.file("A table of the truth about each user."), Role.ATTACK_LABELS] = None,
    run_detector: Annotated[bool, typer.Option("--detect/--no-detect", help="Show what would be caught.")] = True,
    threads: Threads = None,
) -> None:
    """Attack your own ratings, to learn what would be caught.

    --out writes the ratings with the attack among them.

    fastmc simulate ratings.csv --kinds camouflaged --spam-ratio 0.05 --per-target 10
    fastmc simulate ratings.csv --kinds copied --per-target 10 --burst 0.005
    fastmc simulate ratings.csv --kinds average,hired=3 --out attacked.csv --labels truth.csv --no-detect
    """
    from fastmc.attacks.timed_ratings import timed_frame

    if not (run_detector or out):
        raise fastmc.InputError("With --no-detect, name a file for the attacked ratings with --out.")
    if not run_detector and detecting.method != DetectOptions.method:
        raise fastmc.InputError("--method chooses a detector, and --no-detect runs none. Leave one of them out.")
    weights = _weights(kinds)
    if filler_ratio != _FILLER_RATIO and not any(map(weights.get, ("random", "average", "bandwagon"))):
        raise fastmc.InputError("--filler-ratio is for random, average and bandwagon profiles. Leave it out.")
    output.check_csv_ids(filter(None, [out, labels]))
    data = reading.read(ratings, threads, output)
    output.check_texts(data.users.ids, data.items.ids, paths=filter(None, [out, labels]))
    with output.progress("Attacking"):
        attack = fastmc.simulate_attack(
            data,
            kinds=weights,
            direction=direction,
            spam_ratio=spam_ratio,
            per_target=per_target,
            filler_ratio=filler_ratio,
            burst=burst,
            n_jobs=threads,
            **detecting.parameters(),
        )
    counts, n_targets = attack.attackers["attack"].value_counts().sort_index(), attack.attackers["target"].nunique()
    output.record(n_attackers=counts.sum(), attackers=counts.to_dict(), n_targets=n_targets)
    listed = ", ".join(f"{count:,} {kind}" for kind, count in counts.items())
    output.say(f"{counts.sum():,} attackers ({listed}) on {n_targets:,} targets")
    if run_detector:
        _tell_score(attack, detecting.examine(attack.ratings, threads, output), output)
    if out:
        output.table([timed_frame(attack.ratings)], out, threads)
    if labels:
        output.table([attack.labels.to_frame().join(attack.attackers.convert_dtypes()).reset_index()], labels)


def _weights(kinds: str) -> dict[str, float]:
    pairs = [entry.partition("=")[::2] for entry in split_list(kinds) or []]
    try:
        weights = {kind.strip().lower(): float(weight or 1) for kind, weight in pairs}
    except ValueError:
        raise fastmc.InputError(f'--kinds must look like average,hired=3, not "{kinds}".') from None
    if len(weights) < len(pairs):
        raise fastmc.InputError(f"--kinds {kinds} names a kind twice. Give it a weight instead, as in hired=3.")
    return weights


def _tell_score(attack: "fastmc.Attack", found: "Findings", output: Output) -> None:
    figures, trivial = attack.score(found), attack.trivial_scores()
    output.record(figures=figures, trivial_scores=trivial)
    output.say("\n" + "\n".join(f"{name:<22}{value:.4f}".replace("nan", "-") for name, value in figures.items()))
    output.say("\nTrivial scores, each at the threshold that suits the truth best\n")
    output.say(trivial.rename_axis(None))
