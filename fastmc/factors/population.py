"""A model's users, or its items: their ids, and what to assume of those without ratings."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from fastmc._typing import Array, Kind
from fastmc.data.attributes import Attributes, aligned
from fastmc.data.encoding import Encoding
from fastmc.data.ids import IdMap
from fastmc.factors.id_matching import mismatch
from fastmc.factors.pattern import DAMPED_PATTERN, PATTERN, damped_covariates, pattern_covariates
from fastmc.factors.priors.covariates import (
    ACTIVITY,
    Covariates,
    count_edges,
    count_groups,
    covariates_of_rows,
    predicted,
)
from fastmc.factors.priors.regression import RegressionPrior
from fastmc.factors.side import BIAS_COLUMN, Effect, Side, lengthened
from fastmc.kernels.arrays import aligned_copy, aligned_zeros
from fastmc.linalg import column_moments
from fastmc.runtime.workers import Workers


@dataclass(frozen=True)
class Population:
    """The arrays have a row for each id. One more row, the last, stands for any unknown id."""

    ids: IdMap
    counts: Array
    side: Side
    count_edges: Array
    encoding: Encoding
    attribute_parts: Array | None  # the attributes' share of each prior mean, once the row has ratings
    cold_effects: dict[str, Effect]  # how attributes alone move a row without ratings from the unknown id's row

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def kind(self) -> Kind:
        return self.side.kind

    def rows_of(self, ids: Array) -> Array:
        """The row of each checked id, or the last row if it is unknown."""
        return self.ids.rows_or_end(ids)

    def of_strangers(self, ids: IdMap, counts: Array) -> "Population":
        """Only these ids, each as an unknown one. An id that is known keeps what its attributes add to its prior."""
        unknown_rows = np.full(len(ids) + 1, len(self))
        parts = self.attribute_parts
        if parts is not None:
            parts = parts[np.append(self.rows_of(ids.ids), len(self))]
        side = self.side.take(unknown_rows)
        return replace(self, ids=ids, counts=np.append(counts, 0), side=side, attribute_parts=parts)

    def with_ids(self, ids: IdMap) -> "Population":
        """A copy for an extension of the ids. The new ones start as unknown ids."""
        n_rows = len(ids) + 1
        return replace(
            self,
            ids=ids,
            counts=lengthened(self.counts, n_rows),
            side=self.side.grown(n_rows),
            attribute_parts=None if self.attribute_parts is None else lengthened(self.attribute_parts, n_rows),
        )

    def set_attributes(self, tables: list[Attributes], rows: Array, workers: Workers) -> Array:
        """Take these rows' attributes from `tables`. Returns the rated rows whose attributes have changed.

        Rows without ratings move to where their attributes point.
        """
        table = aligned(tables, self.ids, rows)
        self.encoding.check_columns(table.columns, self.kind)
        assert self.attribute_parts is not None
        side = self.side
        covariates = self.encoding.covariates(table)
        parts = sum_of_effects(side.effects, covariates, (len(rows), side.width), workers)
        has_changed = ~np.isclose(parts, self.attribute_parts[rows], atol=1e-5).all(axis=1)
        self.attribute_parts[rows] = parts

        is_unrated = self.counts[rows] == 0
        cold_means = side.means[-1] + sum_of_effects(self.cold_effects, covariates, parts.shape, workers)
        side.means[rows[is_unrated]] = cold_means[is_unrated]
        side.prior_means[rows[is_unrated]] = cold_means[is_unrated]
        return np.asarray(rows[has_changed & ~is_unrated])

    def refresh_prior(self, rows: Array, pattern_vectors: Array, workers: Workers) -> None:
        """Recompute these rated rows' prior means from their counts, singular vectors and attributes."""
        side = self.side
        if not side.effects:  # the prior is not a regression
            return
        counts = self.counts[rows]
        covariates: dict[str, Covariates] = {ACTIVITY: count_groups(counts, self.count_edges)}
        if DAMPED_PATTERN in side.effects:
            covariates[DAMPED_PATTERN] = damped_covariates(pattern_vectors, counts)
        else:
            covariates[PATTERN] = pattern_covariates(aligned_copy(pattern_vectors))
        means = sum_of_effects(side.effects, covariates, (len(rows), side.width), workers)
        if self.attribute_parts is not None:
            means += self.attribute_parts[rows]
        side.prior_means[rows] = np.where(side.free, means, side.prior_means[rows])

    def factor_frame(self) -> pd.DataFrame:
        """Each id's bias and mean factors."""
        side = self.side
        frame = pd.DataFrame(side.means[:-1, side.factor_columns].copy(), pd.Index(self.ids.ids, name=side.kind))
        frame.insert(0, "bias", side.means[:-1, BIAS_COLUMN[side.kind]].copy())
        return frame


@dataclass(frozen=True)
class RatedIds:
    """The users, or the items, of a fit's ratings, with their covariates. After the fit they become a `Population`."""

    ids: IdMap
    counts: Array
    count_edges: Array
    encoding: Encoding = field(default_factory=lambda: Encoding({}, {}))
    attributes: Mapping[str, Covariates] = field(default_factory=dict)

    @classmethod
    def of(cls, ids: IdMap, counts: Array, tables: list[Attributes], allow_unknown: bool) -> "RatedIds":
        if not tables:
            return cls(ids, counts, count_edges(counts))
        for table in tables:
            table.check_no_column_holds(ids)
            if not allow_unknown and (ids.rows_of(table.ids) < 0).all():
                raise mismatch(table.name, table.kind, table.ids, ids.ids)
        attributes = aligned(tables, ids, np.arange(len(ids)))
        encoding = Encoding.learned_from(attributes)
        return cls(ids, counts, count_edges(counts), encoding, encoding.covariates(attributes))

    @property
    def covariates(self) -> dict[str, Covariates]:
        return {ACTIVITY: count_groups(self.counts, self.count_edges), **self.attributes}

    def covariates_of(self, rows: Array | slice) -> dict[str, Covariates]:
        return covariates_of_rows(self.counts, self.count_edges, self.attributes, rows)

    def population(self, with_unknown: Side, workers: Workers) -> Population:
        """From the fitted rows, and a spare row at the end. That one is set here."""
        _set_unknown_row(with_unknown, workers)
        side = with_unknown.without_last_row()
        parts = None
        cold_effects: dict[str, Effect] = {}
        if self.attributes:
            parts = sum_of_effects(side.effects, self.attributes, (len(side), side.width), workers)
            mean_part, _ = column_moments(parts, workers)
            parts = np.vstack([parts, mean_part], dtype=np.float32)
            centred = replace(side, prior_means=side.prior_means - with_unknown.prior_means[-1], effects={})
            RegressionPrior(self.attributes, workers).start_from(centred)
            cold_effects = centred.effects
        counts = np.append(self.counts, 0)
        return Population(self.ids, counts, with_unknown, self.count_edges, self.encoding, parts, cold_effects)


def _set_unknown_row(side: Side, workers: Workers) -> None:
    """An unknown id is believed to be any one of the rated rows, before its ratings."""
    rated = side.without_last_row()
    median_tightness = np.sort(rated.tightness)[len(rated) // 2]  # np.partition is slow where most values are equal
    centre, spread = column_moments(rated.prior_means, workers)
    side.means[-1] = centre
    side.prior_means[-1] = centre
    if side.variances[0].any():
        side.variances[-1] = side.free * (1 / (side.precision * median_tightness) + spread)
    side.tightness[-1] = median_tightness
    side.shifts[-1] = 0


def sum_of_effects(
    effects: dict[str, Effect], covariates: Mapping[str, Covariates], shape: tuple[int, ...], workers: Workers
) -> Array:
    total = aligned_zeros(*shape)
    for name, values in covariates.items():
        if name in effects:
            total += predicted(values, effects[name].coefficients, workers)
    return total
