"""The few numbers that say how much each term of the pick model counts."""

from typing import NamedTuple

import numpy as np

from fastmc._typing import Array
from fastmc.kernels.picks.edge_terms import N_TERMS
from fastmc.linalg import inverse_root
from fastmc.picks.spectrum import RANK, WIDTH

_BAND_ENDS = 1, 16, 32, RANK  # the components of a band share a weight
N_BANDS = len(_BAND_ENDS)
POWER = 0.5


class Weights(NamedTuple):
    """The first channel is for the whole history. Any others are for the latest picks."""

    edges: Array  # (channels, terms)
    bands: Array  # (channels, bands)
    popularity: float  # of the item's count alone, whatever the history
    count_power: float  # γ: every score of an item is multiplied by (count + 1)^γ

    @classmethod
    def fixed(cls, with_order: bool) -> "Weights":
        """Where learning starts, and what a table gets that is too small to learn from."""
        n_channels = 4 if with_order else 1
        return cls(np.array(_FIXED_EDGES[:n_channels]), np.array(_FIXED_BANDS[:n_channels]), 1e-4, -0.2)

    @classmethod
    def without_edges(cls) -> "Weights":
        """For the spectrum alone."""
        return cls(np.zeros((1, N_TERMS)), np.array([[1.0, 1.0, 1.0, 1.0]]), 0.0, 0.0)

    @property
    def linear(self) -> Array:
        """All but the power, as one vector."""
        return np.concatenate([self.edges.ravel(), self.bands.ravel(), [self.popularity]])

    @classmethod
    def from_linear(cls, linear: Array, count_power: float) -> "Weights":
        n_channels = len(linear) // (N_TERMS + N_BANDS)
        edges, bands = np.split(linear[:-1], [n_channels * N_TERMS])
        return cls(edges.reshape(n_channels, -1), bands.reshape(n_channels, -1), float(linear[-1]), count_power)

    def filters(self, eigenvalues: Array) -> Array:
        """The weight of each component of the spectrum in each channel."""
        return np.asarray(self.bands @ band_filters(eigenvalues), np.float32)


_FIXED_EDGES = [[1, -0.5, 0, 0, 0, 0, 0], [1, 0, 0, 0, 0, 0, 0], [1, 0, 0, 0, 0, 0, 0], [0.5, 0.2, 0, 0, 0, 0, 0]]
_FIXED_BANDS = [[1.0, 1, 1, 1], [0.5] * 4, [0.5] * 4, [0.5] * 4]


def band_filters(eigenvalues: Array) -> Array:
    """A row for each band. Within a band, the weaker components are raised towards the stronger ones."""
    bands = np.searchsorted(_BAND_ENDS, np.arange(WIDTH), "right") == np.arange(N_BANDS)[:, None]
    filters = bands * inverse_root(eigenvalues) ** (2 * POWER)
    # On average, a band keeps its strength.
    strengths = filters @ eigenvalues
    return np.asarray(filters * (bands @ eigenvalues / np.where(strengths > 0, strengths, 1))[:, None], np.float32)
