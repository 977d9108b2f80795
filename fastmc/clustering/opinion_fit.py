"""Factors that are fitted to likes and dislikes alone. Where there are passes, the clusters lie among these.

A model's own factors count a pass as no like, so clusters among them would follow the habit of passing.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from fastmc._typing import KINDS, Array, Kind
from fastmc.data.cells import RatingCells
from fastmc.data.conventions import Conventions
from fastmc.data.ids import IdMap
from fastmc.data.ratings import Ratings
from fastmc.data.rows import ReadableRows
from fastmc.data.scale import Scale
from fastmc.factors.likelihood import Likelihood
from fastmc.factors.model import Model, RatedRows
from fastmc.factors.side import Side, lengthened
from fastmc.factors.training import Job
from fastmc.runtime.workers import Workers

_FOLD_IN_SWEEPS = 12
_SEED = 0  # the borders of segments follow the least change in a fit, and a poll must not get others with each seed
_BINARY_SCALE = Scale(low=0, high=1, step=1, like_at=0.5, strictly_above=True)
_BINARY_LIKELIHOOD = Likelihood.from_counts(np.ones(2), first_like=1)

AnyModel = TypeVar("AnyModel", bound=Model)


def binary_job(job: Job, votes: ReadableRows, workers: Workers, users: Array | slice = slice(None)) -> Job:
    """A job that fits these users' likes and dislikes. Who rated what is left out, since it shows activity."""
    cells = RatingCells(IdMap(job.ratings.users.ids[users]), job.ratings.items, votes, np.array([0, 1]))
    ratings = Ratings(cells, workers)
    settings = replace(job.settings, who_rated_what=False, seed=_SEED, allow_unknown=True)
    conventions = Conventions.of(ratings, _BINARY_SCALE, None)
    return Job(ratings, conventions, job.attributes, settings, older=None, progress=None, checkpoint=None)


@dataclass(frozen=True)
class OpinionFactors:
    """They have a row for each of a model's ids, and one for unknown ids."""

    sides: dict[Kind, Side]
    counts: dict[Kind, Array]  # of likes and dislikes

    @classmethod
    def of(cls, fitted: Model, model: Model) -> "OpinionFactors":
        """The factors of `fitted`, in the rows of `model`. Someone who only passes is an unknown id to the first."""
        sides = {}
        counts = {}
        for kind in KINDS:
            population = fitted.population(kind)
            rows = np.append(population.rows_of(model.population(kind).ids.ids), len(population))
            sides[kind] = replace(population.side.take(rows), effects={})
            counts[kind] = population.counts[rows]
        return cls(sides, counts)

    def in_place_of(self, model: AnyModel) -> AnyModel:
        """The model with these factors. It shares their arrays, and takes only likes and dislikes."""
        users, items = (
            replace(model.population(kind), side=self.sides[kind], counts=self.counts[kind]) for kind in KINDS
        )
        return replace(model, users=users, items=items, likelihood=_BINARY_LIKELIHOOD, history=None, seed=_SEED)

    def folded_in(self, model: Model, votes: Mapping[Kind, RatedRows], workers: Workers) -> "OpinionFactors":
        """A copy with a row for each id of `model`, in which the rows of `votes` are refitted."""
        n_rows = {kind: len(model.population(kind)) + 1 for kind in KINDS}
        folded = OpinionFactors(
            sides={kind: self.sides[kind].grown(n_rows[kind]) for kind in KINDS},
            counts={kind: lengthened(self.counts[kind], n_rows[kind]) for kind in KINDS},
        )
        opinions = folded.in_place_of(model)
        for _ in range(_FOLD_IN_SWEEPS):
            for kind, (rows, ratings) in votes.items():
                folded.counts[kind][rows] = ratings.counts
                part = folded.sides[kind].take(rows)
                opinions.half_sweep(part, ratings, workers).newton_step()
                folded.sides[kind].put(rows, part)
        return folded
