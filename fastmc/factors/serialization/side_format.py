"""The parts that model files and checkpoints share: the sides and the likelihood, as named arrays."""

from collections.abc import Mapping

import numpy as np

from fastmc._typing import Array, Kind
from fastmc.factors.likelihood import NO_CUT, Likelihood
from fastmc.factors.side import MAX_RANK, Effect, Side
from fastmc.kernels.arrays import aligned_copy
from fastmc.kernels.factors.likelihood_terms import LIKED, MAX_LEVELS, SLOPE
from fastmc.kernels.factors.prior_passes import FACTOR, FREE
from fastmc.runtime.schema import checked_array, require


def packed_side(side: Side) -> dict[str, Array]:
    names = "factors", "prior_means", "tightness", "shifts", "prior_table"
    return {f"{side.kind}_{name}": getattr(side, name) for name in names} | packed_effects(side.kind, side.effects)


def unpacked_side(kind: Kind, n_rows: int, effect_sizes: Mapping[str, int], arrays: Mapping[str, Array]) -> Side:
    """`effect_sizes` has each effect's number of covariates, in the order of their arrays."""
    width = checked_array(arrays, f"{kind}_prior_table", np.float32, 3, None).shape[1]
    return Side(
        kind=kind,
        factors=aligned_floats(arrays, f"{kind}_factors", n_rows, 2, width),
        prior_means=aligned_floats(arrays, f"{kind}_prior_means", n_rows, width),
        tightness=aligned_floats(arrays, f"{kind}_tightness", n_rows),
        shifts=aligned_floats(arrays, f"{kind}_shifts", n_rows, 2),
        prior_table=aligned_floats(arrays, f"{kind}_prior_table", 3, width),
        effects=unpacked_effects(kind, effect_sizes, width, arrays),
    )


def check_sides(users: Side, items: Side, has_biases: bool) -> None:
    """Both must have the columns of one rank."""
    rank = int(np.count_nonzero(users.prior_table[FACTOR]))
    require(1 <= rank <= MAX_RANK, f"the rank is {rank}")
    for side in users, items:
        expected = Side.blank(side.kind, 1, rank, has_biases).prior_table
        fits = np.array_equal(side.prior_table[[FREE, FACTOR]], expected[[FREE, FACTOR]])
        require(fits, f"{side.kind}_prior_table does not fit the rank and the solver")


def unpacked_likelihood(arrays: Mapping[str, Array], first_like: int, n_levels: int) -> Likelihood:
    """All that a fit does not learn must be as these levels make it."""
    table = aligned_floats(arrays, "level_table", 4, MAX_LEVELS)
    expected = Likelihood.from_counts(np.ones(n_levels), first_like).table
    is_fixed = np.abs(expected) == NO_CUT
    is_fixed[LIKED] = True
    is_fixed[SLOPE] = expected[SLOPE] == 0
    fits = np.array_equal(table[is_fixed], expected[is_fixed]) and NO_CUT not in np.abs(table[~is_fixed])
    require(fits, "level_table does not fit the grades")
    return Likelihood(table, first_like, n_levels)


def packed_effects(prefix: str, effects: Mapping[str, Effect]) -> dict[str, Array]:
    """An effect's array holds its coefficients, and its ridge in the last row."""
    return {
        f"{prefix}_effects_{number}": np.vstack([effect.coefficients, effect.ridge])
        for number, effect in enumerate(effects.values())
    }


def unpacked_effects(
    prefix: str, sizes: Mapping[str, int], width: int, arrays: Mapping[str, Array]
) -> dict[str, Effect]:
    effects = {}
    for number, (name, size) in enumerate(sizes.items()):
        rows = checked_array(arrays, f"{prefix}_effects_{number}", np.float64, size + 1, width)
        effects[name] = Effect(rows[:-1], rows[-1])
    return effects


def aligned_floats(arrays: Mapping[str, Array], name: str, *shape: int) -> Array:
    return aligned_copy(checked_array(arrays, name, np.float32, *shape))
