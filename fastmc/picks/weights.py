"""The few numbers that say how much each term of the pick model counts."""

from typing import NamedTuple

import numpy as np

from fastmc._typing import Array
from fastmc.kernels.picks.edge_terms import N_TERMS
from fastmc.linalg import inverse_root
from fastmc.picks.sequences import N_ORDER_CHANNELS
from fastmc.picks.spectrum import RANK, WIDTH

_BAND_ENDS = 1, 16, 32, RANK  # the components of a band share a weight
N_BANDS = len(_BAND_ENDS)

# Rounded from what tables of films, music and purchases learn, with more on the edges, which tiny tables need.
# kernels/picks/edge_terms.py names the columns.
_FIXED_EDGES = (
    (1.6, -2, 2, 0, 0, 0, 0),
    (0, 0, 0, 0, 0, 0, 1),
    (0, 0, 0.02, 0, 0, 0, 1),
    (0, 0, 0.03, 0.02, 0.05, 0, 0),
)
_FIXED_BANDS = (2.5, 1.7, 1.5, 1), (0, 1, 1, 1), (0, 1, 1, 1), (0, 3, 3, 3)
_FIXED_POPULARITY = 1e-4
_FIXED_COUNT_POWER = -0.1
_LEAST_BAND_SHARE = 0.02  # of its fixed weight, which a band keeps whatever is learned


class Weights(NamedTuple):
    """The first channel is for the whole history. Any others are for the latest picks."""

    edges: Array  # (channels, terms)
    bands: Array  # (channels, bands)
    popularity: float  # of the item's count alone, whatever the history
    count_power: float  # γ: every score of an item is multiplied by (count + 1)^γ
    lateness_power: float = 0.0  # the same for how late in histories the item comes

    @classmethod
    def fixed(cls, with_order: bool) -> "Weights":
        """Where learning starts, and what a table gets that is too small to learn from."""
        n_channels = 1 + with_order * N_ORDER_CHANNELS
        edges = np.array(_FIXED_EDGES[:n_channels], np.float64)
        bands = np.array(_FIXED_BANDS[:n_channels], np.float64)
        return cls(edges, bands, _FIXED_POPULARITY, _FIXED_COUNT_POWER)

    @classmethod
    def without_edges(cls) -> "Weights":
        """For the spectrum alone."""
        return cls(np.zeros((1, N_TERMS)), np.array([[1.0, 1.0, 1.0, 1.0]]), 0.0, 0.0)

    @property
    def linear(self) -> Array:
        """All but the powers, as one vector."""
        return np.concatenate([self.edges.ravel(), self.bands.ravel(), [self.popularity]])

    @property
    def lower_bounds(self) -> Array:
        """For the entries of `linear`, if learning starts here.

        A negative weight of the spectrum would lift items that no edge reaches. And new items have nothing else.
        """
        return Weights(np.full(self.edges.shape, -np.inf), _LEAST_BAND_SHARE * self.bands, 0.0, 0.0).linear

    @classmethod
    def from_linear(cls, linear: Array, count_power: float, lateness_power: float) -> "Weights":
        n_channels = len(linear) // (N_TERMS + N_BANDS)
        edges, bands = np.split(linear[:-1], [n_channels * N_TERMS])
        shape = n_channels, -1
        return cls(edges.reshape(shape), bands.reshape(shape), float(linear[-1]), count_power, lateness_power)

    def filters(self, eigenvalues: Array) -> Array:
        """The weight of each component of the spectrum in each channel."""
        return np.asarray(self.bands @ band_filters(eigenvalues), np.float32)


def band_filters(eigenvalues: Array) -> Array:
    """A row for each band. It brings every component of the band to the strength of the median one."""
    bands = np.searchsorted(_BAND_ENDS, np.arange(WIDTH), "right") == np.arange(N_BANDS)[:, None]
    median = eigenvalues[np.count_nonzero(eigenvalues) // 2]
    return np.asarray(bands * median * inverse_root(eigenvalues) ** 2, np.float32)
