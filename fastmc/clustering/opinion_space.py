"""The space of opinions: the principal axes of the predicted likes.

Distance in it is how differently two users would answer. Unlike a logit, a predicted like is bounded, so a few
extreme users cannot dominate. The same holds for items, with the sides swapped.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fastmc._typing import Array, Kind
from fastmc.clustering.kmeans import k_means
from fastmc.factors.model import Model
from fastmc.kernels.factors.likelihood_terms import moderation, sigmoid
from fastmc.linalg import principal_axes
from fastmc.runtime.workers import Workers

_PANEL_SIZE = 384  # more partners describe a row more fully, and take longer
_N_AXES = 10
_ROUNDING_VARIANCE = 1e-10  # equal rows differ by this much in float32
_RATINGS_FOR_HALF_WEIGHT = 10  # a row with few ratings lies near the centre only because little is known of it

# An axis is generosity if its loadings have one sign, apart from this share of their weight. In a poll, one camp
# often agrees more than the other, so a looser limit would hide the main disagreement.
_MAX_OPPOSED_SHARE = 0.01


class PanelLikes(NamedTuple):
    """Both have the shape (rows, panel)."""

    p_like: Array
    moderation: Array  # by which each logit was shrunk


def panel_likes(model: Model, kind: Kind, rows: Array | slice, panel: Array) -> PanelLikes:
    """P(like) between some rows and a panel of the other side's rows."""
    own = model.population(kind).side
    other = model.partners(kind).side
    a, v = own.means[rows], own.variances[rows]
    b, c = other.means[panel], other.variances[panel]
    kappa = moderation(np.hstack([a * a + v, v]) @ np.hstack([c, b * b]).T)
    return PanelLikes(sigmoid(kappa * (a @ b.T)), kappa)


@dataclass(frozen=True)
class OpinionSpace:
    """A sample of one side's rows, placed by their predicted likes of the panel: the partners with the most ratings."""

    panel: Array  # (panel,)
    mean_likes: Array  # (panel,)
    loadings: Array  # (panel, axes): a point is (P(like) − mean_likes) @ loadings
    variances: Array  # (axes,), descending
    points: Array  # (sample, axes)
    weights: Array  # (sample,)

    @classmethod
    def of(cls, model: Model, kind: Kind, sample: Array) -> "OpinionSpace":
        """The rows of `sample` must have ratings. Each axis points to where there are more likes."""
        partner_counts = model.partners(kind).counts[:-1]
        panel = np.argsort(-partner_counts, kind="stable")[: min(_PANEL_SIZE, np.count_nonzero(partner_counts))]
        scales = np.sqrt(partner_counts[panel] / partner_counts[panel].sum())
        counts = model.population(kind).counts[sample]
        weights = (counts / (counts + _RATINGS_FOR_HALF_WEIGHT)).astype(np.float32)

        likes = panel_likes(model, kind, sample, panel).p_like
        mean_likes = weights @ likes / weights.sum()
        likes -= mean_likes
        weighted = likes * np.sqrt(weights / weights.sum())[:, None]
        variances, directions = principal_axes((weighted.T @ weighted) * np.outer(scales, scales))
        variances = np.where(variances > _ROUNDING_VARIANCE, variances, 0)[:_N_AXES]
        loadings = directions[:, :_N_AXES] * scales[:, None] * (variances > 0)
        loadings *= np.where(loadings.sum(axis=0) < 0, -1, 1)
        return cls(panel, mean_likes, loadings, variances, likes @ loadings.astype(np.float32), weights)

    @property
    def is_generosity(self) -> Array:
        """For each axis, whether it only tells how much a row likes everything. In a test, that is ability."""
        opposed = -self.loadings.clip(max=0).sum(axis=0)
        return np.asarray(opposed <= _MAX_OPPOSED_SHARE * np.abs(self.loadings).sum(axis=0))

    def without_generosity(self) -> "OpinionSpace":
        """Without the first axis, if that is generosity and there are others."""
        if not self.is_generosity[0] or len(self.variances) == 1:
            return self
        return replace(self, loadings=self.loadings[:, 1:], variances=self.variances[1:], points=self.points[:, 1:])

    def cut(self, n_clusters: int, workers: Workers) -> Array:
        """The labels of k-means. A continuum has many cuts that are nearly as good, so the seed is fixed."""
        return k_means(self.points, n_clusters, 0, workers, self.weights)

    def shares(self, labels: Array) -> Array:
        """Each cluster's share of the sample."""
        return np.bincount(labels) / len(labels)

    def centres(self, labels: Array) -> Array:
        """The weighted mean of each cluster's points. The label -1 is for no cluster, and no cluster may be empty."""
        memberships = (labels == np.arange(labels.max() + 1)[:, None]) * self.weights
        return np.asarray(memberships @ self.points / memberships.sum(axis=1, keepdims=True))

    def explained_share(self, labels: Array) -> float:
        """The share of the points' variance that lies between the centres of these clusters."""
        _, labels = np.unique(labels, return_inverse=True)
        between = np.bincount(labels, self.weights) @ (self.centres(labels) ** 2).sum(axis=1) / self.weights.sum()
        return float(between / self.variances.sum()) if self.variances.any() else 0.0
