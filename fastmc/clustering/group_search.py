"""Decides how to group one side by opinion: into real groups, into two camps, into segments, or not at all."""

from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

from fastmc._typing import Array, Kind
from fastmc.clustering.gate import MIN_GROUP_SHARE, GroupGate
from fastmc.clustering.latent_space import MIXTURE_WIDTH
from fastmc.clustering.mixture.finder import MixtureFinder, ProposedGroups
from fastmc.clustering.mixture.gaussian_mixture import Mixture
from fastmc.clustering.opinion_space import OpinionSpace
from fastmc.clustering.segment_gain import held_out_gains
from fastmc.clustering.segments import Segments
from fastmc.factors.model import Model
from fastmc.factors.side import FIRST_FACTOR
from fastmc.factors.training import Job, train
from fastmc.runtime.workers import Workers

_PILOT_SWEEPS = 3  # more shrink the weak factor between two close groups; fewer leave the strong ones rough
# In order of preference. More than two ends and a middle predict a little better, and are harder to tell apart.
# A small poll may have too few votes for three.
_SEGMENT_COUNTS = 3, 2
_MIN_GAIN = 0.02  # the share of the held-out log-loss that segments must save
# Segments need a main disagreement: a first axis with this many times the variance of the third. In a cloud that is
# as wide in every direction, any other cut would do as well.
_MIN_LEAD_OF_MAIN_AXIS = 3
_MIN_SHARE_OF_TASTES = 0.2  # of the variance; less than this beside generosity may be noise


class Proposal(NamedTuple):
    rule: Mixture | Segments
    are_real: bool | None


class PilotFit:
    """A short fit in which real groups are looked for. Later, a weak factor that separates two may be switched off.

    It has no more factors than the mixture covers. With many more, overfitting makes sparse ratings look like groups.
    """

    def __init__(self, job: Job, workers: Workers, fitted: Model | None = None) -> None:
        """`fitted` is the job's own model. It is used if the pilot fit would be the same."""
        rank = job.settings.rank and min(job.settings.rank, MIXTURE_WIDTH - FIRST_FACTOR)
        settings = replace(job.settings, rank=rank, max_iter=min(job.settings.max_iter, _PILOT_SWEEPS))
        self._job = replace(job, settings=settings, older=None, progress=None, checkpoint=None)
        self._workers = workers
        self._model = fitted if job.older is None and settings == job.settings else None

    def proposed_groups(self, kind: Kind, count: int | None) -> ProposedGroups | None:
        self._model = self._model or train(self._job, self._workers)
        ratings = self._job.problem().ratings_of(kind)
        return MixtureFinder(self._model, "opinion", kind, ratings, self._workers).proposed_groups(count)


class GroupSearch:
    """The search on one side of `model`, which `job` has fitted."""

    def __init__(self, job: Job, model: Model, kind: Kind, finder: MixtureFinder, workers: Workers) -> None:
        self._job = job
        self._model = model
        self._kind = kind
        self._finder = finder
        self._workers = workers

    def run(self, count: int | None, pilot: PilotFit) -> Proposal:
        """`count` is the number of clusters that the caller asks for."""
        groups = pilot.proposed_groups(self._kind, count)
        is_mixture = groups is not None
        if groups and not self._gate.are_real(groups, was_asked=count is not None):
            groups = None
        has_finer_groups = groups and self._gate.are_finer_than_camps(groups)
        if not has_finer_groups and self._has_two_camps(is_mixture):
            if count in (None, 2):
                return Proposal(Segments.at_gap(self._space, self._gate.halves), are_real=True)
            groups = None  # the gap between the camps makes any finer cut look real
        if groups:
            return Proposal(self._finder.fitted_mixture(groups.assignment), are_real=True)
        segments = self._found_segments() if count is None else self._asked_segments(count)
        return Proposal(segments or self._finder.single_gaussian, are_real=False)

    def segments_like(self, labels: Array, are_camps: bool) -> Segments:
        """Segments around these clusters of the finder's sample. They follow generosity only if the clusters do."""
        space = self._space
        if are_camps:
            return Segments.at_gap(space, labels)
        between = space.shares(labels[labels >= 0]) @ space.centres(labels) ** 2
        return Segments.around(space if between.argmax() == 0 else space.without_generosity(), labels)

    @cached_property
    def _space(self) -> OpinionSpace:
        return OpinionSpace.of(self._model, self._kind, self._finder.sampled_rows)

    @cached_property
    def _gate(self) -> GroupGate:
        return GroupGate(self._space, self._workers)

    def _has_two_camps(self, is_mixture: bool) -> bool:
        """A handful of rows can show a gap by chance. So BIC, or else held-out ratings, must confirm it."""
        if is_mixture:
            return self._gate.has_two_camps()
        return self._kind == "user" and self._gate.has_two_camps() and bool(self._useful([2], with_generosity=True))

    def _found_segments(self) -> Segments | None:
        """Segments of the users along their main disagreement, if they have one."""
        if self._kind == "item":
            return None
        space = self._space.without_generosity()
        if space.variances[0] <= _MIN_LEAD_OF_MAIN_AXIS * space.variances[2:3].sum():
            return None
        cuts = {count: space.cut(count, self._workers) for count in _SEGMENT_COUNTS}
        counts = [count for count, labels in cuts.items() if space.shares(labels).min() >= MIN_GROUP_SHARE]
        useful = counts and self._useful(counts)
        return Segments.around(space, cuts[useful[0]]) if useful else None

    def _asked_segments(self, count: int) -> Segments:
        """They follow the users' generosity, or the items' quality, only if nothing else divides them."""
        space = self._space
        if space.variances[1:].sum() >= _MIN_SHARE_OF_TASTES * space.variances.sum():
            space = space.without_generosity()
        return Segments.around(space, space.cut(count, self._workers))

    def _useful(self, counts: list[int], with_generosity: bool = False) -> list[int]:
        """Those numbers of segments that help enough to predict held-out ratings."""

        def cut(count: int, space: OpinionSpace) -> Array:
            keeps_all_axes = with_generosity or not self._space.is_generosity[0]
            return (space if keeps_all_axes else space.without_generosity()).cut(count, self._workers)

        gains = held_out_gains(self._job, [partial(cut, count) for count in counts], self._workers)
        return [count for count, gain in zip(counts, gains, strict=True) if gain >= _MIN_GAIN]
