"""The options of the commands that look for fake ratings."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal

import fastmc
from fastmc.cli.descriptions import scale_facts
from fastmc.cli.options import LikeAt, ScaleEnds, Seed, parse_like_at
from fastmc.cli.output import Output
from fastmc.cli.panels import FITTING

if TYPE_CHECKING:
    from fastmc.attacks.findings import Findings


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
        """The arguments that both estimators and `simulate_attack` take."""
        return {"like_at": parse_like_at(self.like_at), "scale": self.scale, "random_state": self.seed}

    def fit_detector(
        self, ratings: "fastmc.Ratings", threads: int | None, output: Output, **options: Any
    ) -> "Findings":
        """Fit with a progress bar, and show the summary. `options` go to `fit`."""
        from fastmc.data.scale import Scale
        from fastmc.estimators.plain_detector import PlainDetector

        scale = Scale.of_ratings(ratings, parse_like_at(self.like_at), self.scale)
        output.note(f"scale: {scale}")
        estimator_class = PlainDetector if self.method == "detector" else fastmc.UMA
        with output.progress("Looking for fakes"):
            detector = estimator_class(**self.parameters(), n_jobs=threads).fit(ratings, **options)
        output.show(detector.summary())
        output.record(
            scale=scale_facts(scale),
            method=self.method,
            summary=detector.summary(),
            n_flagged=detector.users_["flagged"].sum(),
            n_unjudged=(~detector.users_["judged"]).sum(),
            n_suspect_ratings=len(detector.ratings_),
            n_attacked_items=len(detector.items_),
        )
        return detector
