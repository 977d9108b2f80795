"""Clusters that are cuts through the space of opinions: segments of a continuum, or two camps."""

from dataclasses import dataclass, replace

import numpy as np
import scipy

from fastmc._typing import Array, Kind
from fastmc.clustering.opinion_space import OpinionSpace, panel_likes
from fastmc.factors.model import Model

_N_RIVALS = 3  # a row's probability allows for so many of the next nearest centres
# The factors' variances ignore their correlations, and the errors of the partners. This makes up for both.
_VARIANCE_INFLATION = 1.4
_BORDER_REACH = 0.25  # how far from the middle a gap is looked for, as a share of the distance between the camps
_TINY = 1e-12


@dataclass(frozen=True)
class Segments:
    """A row's closeness to the centres is P(like) @ coefficients + intercepts, over its likes of the panel."""

    panel: Array  # (panel,): rows of the other side
    coefficients: Array  # (panel, segments)
    intercepts: Array  # (segments,)
    shares: Array  # (segments,): of all rows

    @classmethod
    def around(cls, space: OpinionSpace, labels: Array) -> "Segments":
        """The segments around the centres of these clusters of the space's sample. The label -1 is for no cluster."""
        centres = space.centres(labels).astype(np.float64)
        coefficients = space.loadings @ centres.T
        intercepts = -space.mean_likes @ coefficients - (centres**2).sum(axis=1) / 2
        return cls(space.panel, coefficients, intercepts, space.shares(labels[labels >= 0]))

    @classmethod
    def at_gap(cls, space: OpinionSpace, labels: Array) -> "Segments":
        """Two camps. A moderate may be nearer to the other camp's centre, so the border moves to the widest gap."""
        halves = cls.around(space, labels)
        first, second = space.centres(labels).astype(np.float64)
        margins = np.sort((space.points - (first + second) / 2) @ (second - first))
        reach = _BORDER_REACH * np.sum((second - first) ** 2)
        margins = np.concatenate([[-reach], margins.clip(-reach, reach), [reach]])
        widest = np.diff(margins).argmax()
        border = margins[widest : widest + 2].mean()
        return replace(halves, intercepts=halves.intercepts - [0, border])

    def __len__(self) -> int:
        return len(self.shares)

    def take(self, segments: Array) -> "Segments":
        """Only these segments, in this order."""
        shares = self.shares[segments]
        return Segments(self.panel, self.coefficients[:, segments], self.intercepts[segments], shares / shares.sum())

    def place(self, model: Model, kind: Kind, rows: Array) -> tuple[Array, Array]:
        """Each row's segment, and the chance that its true opinions lie in it too."""
        population = model.population(kind)
        p_like, moderation = panel_likes(model, kind, rows, self.panel)
        closeness = p_like @ self.coefficients + self.intercepts
        labels, *rivals = np.argsort(-closeness, axis=1, kind="stable").T[: 1 + _N_RIVALS]

        slopes = moderation * p_like * (1 - p_like)  # of P(like), by the logit
        partners = model.partners(kind).side.means[self.panel]
        coefficients = self.coefficients.T.astype(np.float32)
        places = np.arange(len(rows))
        odds_against = np.zeros(len(rows))
        for rival in rivals:
            margins = closeness[places, labels] - closeness[places, rival]
            gradients = (slopes * (coefficients[labels] - coefficients[rival])) @ partners
            variances = _VARIANCE_INFLATION * np.vecdot(gradients**2, population.side.variances[rows])
            p_across = scipy.special.ndtr(-margins / np.sqrt(variances + _TINY))
            odds_against += p_across / (1 - p_across)

        is_unknown = (population.counts[rows] == 0) & (not population.encoding.names)
        labels = np.where(is_unknown, self.shares.argmax(), labels)
        return labels, np.where(is_unknown, self.shares.max(), 1 / (1 + odds_against))
