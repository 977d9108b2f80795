"""Tells real groups from cuts through a continuum.

BIC is not enough for that. It rewards any departure from a Gaussian, so on real votes it prefers tiny groups in the
tails. Real groups must also account for the differences in opinion.
"""

import numpy as np

from fastmc.clustering.mixture.finder import ProposedGroups
from fastmc.clustering.opinion_space import OpinionSpace
from fastmc.runtime.workers import Workers

MIN_GROUP_SHARE = 0.04  # a smaller group is more often a few outliers than a camp
_EVEN_SIZE = 0.5  # groups count as even if the smallest has this share of the mean size

# Shares of the variance that lie between the groups' centres. Lower ones accept cuts of a continuum, and higher ones
# miss faint groups. Mixtures in the tails of five polls reach 0.69 at most, and planted blobs about 0.85.
_MIN_SHARE_OF_GROUPS = 0.75
_MIN_SHARE_OF_PLAIN_GROUPS = 0.6  # of even groups, or of two that k-means finds too
_MIN_SHARE_WITH_TINY_GROUPS = 0.8
_NEARLY_AS_MUCH = 0.95  # of the share that k-means reaches

# Subspaces that differ more in their spread only separate moderate users from extreme ones. Among more subspaces, the
# widest and the narrowest differ more by chance.
_MAX_SPREAD_RATIO = 1.6
_RATIO_PER_FURTHER_SUBSPACE = 0.15

# Two camps hold this share of all variance, and this share of the variance along the line through their centres.
# Without a gap, the second is 0.64 for a bell curve and 0.75 for an even spread. Parties reach 0.94 and more.
_MIN_SHARE_OF_CAMPS = 0.65
_MIN_SHARE_ALONG_CAMPS = 0.88

# Finer groups must explain much of the variance that two camps leave. Otherwise they are only the camps' wings. Small
# groups look distinct by chance, and the more so the more there are. So k of them may leave only this share / (k − 1).
_MAX_SHARE_LEFT = 0.7
_MIN_SHARE_OF_LARGE_GROUPS = 0.4  # enough if more than two of the groups are large
_LARGE_GROUP = 50


class GroupGate:
    """Judges clusters of the sample of one space."""

    def __init__(self, space: OpinionSpace, workers: Workers) -> None:
        self._space = space
        self.halves = space.cut(2, workers)
        self._share_of_halves = space.explained_share(self.halves)

    def has_two_camps(self) -> bool:
        """Whether a gap divides the rows into the `halves`, and that is their main difference."""
        space = self._space
        smaller_share = min(self.halves.mean(), 1 - self.halves.mean())
        if self._share_of_halves < _MIN_SHARE_OF_CAMPS or smaller_share < MIN_GROUP_SHARE:
            return False
        first, second = space.centres(self.halves)
        direction = (first - second) / np.linalg.norm(first - second)
        share_of_line = direction**2 @ space.variances / space.variances.sum()
        return bool(self._share_of_halves >= _MIN_SHARE_ALONG_CAMPS * share_of_line)

    def are_real(self, groups: ProposedGroups, was_asked: bool) -> bool:
        """Whether the groups that BIC prefers are more than outliers, or cuts of a continuum."""
        family, n_clusters, labels = groups.assignment
        share = self._space.explained_share(labels)
        smallest_share = np.bincount(labels, minlength=n_clusters).min() / len(labels)
        are_even = smallest_share >= _EVEN_SIZE / n_clusters
        may_be_tiny = share >= _MIN_SHARE_WITH_TINY_GROUPS or (was_asked and n_clusters > 2)
        if smallest_share < MIN_GROUP_SHARE and not (are_even or may_be_tiny):
            return False
        if family == "subspaces":
            return groups.spread_ratio <= _MAX_SPREAD_RATIO + _RATIO_PER_FURTHER_SUBSPACE * (n_clusters - 2)
        is_main_cut = n_clusters == 2 and share >= _NEARLY_AS_MUCH * self._share_of_halves
        return groups.share_between >= (_MIN_SHARE_OF_PLAIN_GROUPS if are_even or is_main_cut else _MIN_SHARE_OF_GROUPS)

    def are_finer_than_camps(self, groups: ProposedGroups) -> bool:
        """Whether these groups are more than the `halves`, or the moderate and the radical wing of each."""
        _, n_clusters, labels = groups.assignment
        are_large = np.count_nonzero(np.bincount(labels) >= _LARGE_GROUP) > 2
        needed = _MIN_SHARE_OF_LARGE_GROUPS if are_large else 1 - _MAX_SHARE_LEFT / max(1, n_clusters - 1)
        gain = self._space.explained_share(labels) - self._share_of_halves
        return n_clusters > 2 and gain >= needed * (1 - self._share_of_halves)
