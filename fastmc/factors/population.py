"""A model's users, or its items: who they are, and what to assume of those without ratings."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fastmc._typing import Array
from fastmc.data.attributes import Attributes, Encoding, aligned
from fastmc.data.ids import IdMap
from fastmc.errors import InputError
from fastmc.factors import pattern as patterns
from fastmc.factors.pattern import WHO_RATED_WHAT
from fastmc.factors.priors.regression import Covariates, PriorLearner, count_groups, predicted
from fastmc.factors.side import BIAS_COLUMN, Effect, Side, lengthened
from fastmc.kernels.arrays import aligned_zeros
from fastmc.linalg import column_moments
from fastmc.runtime.workers import Workers

ACTIVITY = "activity"


@dataclass(frozen=True)
class Population:
    """The arrays have a row for each id and one more, the last, that stands for any stranger."""

    ids: IdMap
    counts: Array
    side: Side
    count_edges: Array
    encoding: Encoding
    attribute_parts: Array | None  # the attributes' share of each prior mean, once the row has ratings
    cold_effects: dict[str, Effect]  # what attributes alone say: how an unrated row differs from a stranger

    @classmethod
    def fitted(
        cls,
        ids: IdMap,
        counts: Array,
        side: Side,
        count_edges: Array,
        encoding: Encoding,
        attributes: dict[str, Covariates],
        workers: Workers,
    ) -> "Population":
        """From the rated rows. A stranger is believed to be any one of them, before its ratings."""
        whole, tightness = side.grown(len(side) + 1), np.partition(side.tightness, len(side) // 2)[len(side) // 2]
        centre, spread = column_moments(side.prior_means, workers)
        whole.means[-1] = whole.prior_means[-1] = centre
        if side.variances[0].any():
            whole.variances[-1] = side.free * (1 / (side.precision * tightness) + spread)
        whole.tightness[-1], whole.shifts[-1] = tightness, 0
        parts, cold_effects = None, {}
        if attributes:
            parts = _sum_of(side.effects, attributes, side, len(side), workers)
            parts = np.vstack([parts, column_moments(parts, workers)[0]], dtype=np.float32)
            cold = replace(side, prior_means=side.prior_means - whole.prior_means[-1], effects={})
            PriorLearner(attributes, workers).adopt(cold)
            cold_effects = cold.effects
        return cls(ids, np.append(counts, 0), whole, count_edges, encoding, parts, cold_effects)

    def __len__(self) -> int:
        return len(self.ids)

    def rows_of(self, ids: Array) -> Array:
        """The row of each checked id; the stranger's where there is none."""
        rows = self.ids.rows_of(ids)
        return np.where(rows < 0, len(self), rows).astype(np.uint32)

    def with_ids(self, ids: IdMap) -> "Population":
        """A copy for an extension of the ids. The new ones start as strangers."""
        n_rows = len(ids) + 1
        parts = None if self.attribute_parts is None else lengthened(self.attribute_parts, n_rows)
        return replace(
            self, ids=ids, counts=lengthened(self.counts, n_rows), side=self.side.grown(n_rows), attribute_parts=parts
        )

    def describe(self, tables: list[Attributes], rows: Array, workers: Workers) -> None:
        """Take these rows' attributes from `tables`. Unrated rows move to where their attributes point."""
        table = aligned(tables, self.ids, rows)
        if self.attribute_parts is None or set(table.columns) != self.encoding.names:
            raise InputError(
                f"The model was fitted with {_listed(self.encoding.names)} for each {self.side.kind}, and is now "
                f"given {_listed(set(map(str, table.columns)))}. Give the same ones, or fit a new model."
            )
        side, covariates = self.side, self.encoding.covariates(table)
        self.attribute_parts[rows] = _sum_of(side.effects, covariates, side, len(rows), workers)
        unrated = self.counts[rows] == 0
        cold = side.means[-1] + _sum_of(self.cold_effects, covariates, side, len(rows), workers)
        side.means[rows[unrated]] = side.prior_means[rows[unrated]] = cold[unrated]

    def refresh_prior(self, rows: Array, pattern_vectors: Array, workers: Workers) -> None:
        """Recompute these rated rows' prior means from their counts, singular vectors and attributes."""
        side, counts = self.side, self.counts[rows]
        covariates: dict[str, Covariates] = {
            ACTIVITY: count_groups(counts, self.count_edges),
            WHO_RATED_WHAT: patterns.covariates(pattern_vectors, counts),
        }
        means = _sum_of(side.effects, covariates, side, len(rows), workers)
        if self.attribute_parts is not None:
            means += self.attribute_parts[rows]
        side.prior_means[rows] = np.where(side.free, means, side.prior_means[rows])

    def factor_frame(self) -> pd.DataFrame:
        """Each id's bias and mean factors."""
        side = self.side
        frame = pd.DataFrame(side.means[:-1, side.factor_columns].copy(), pd.Index(self.ids.ids, name=side.kind))
        frame.insert(0, "bias", side.means[:-1, BIAS_COLUMN[side.kind]].copy())
        return frame


def _sum_of(
    effects: dict[str, Effect], covariates: dict[str, Covariates], side: Side, n_rows: int, workers: Workers
) -> Array:
    out = aligned_zeros(n_rows, side.width)
    for name, its in covariates.items():
        if name in effects:
            out += predicted(its, effects[name].coefficients, workers)
    return out


def _listed(names: set[str]) -> str:
    return ", ".join(sorted(names)) or "no groups or features"
