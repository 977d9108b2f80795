"""Rings: accounts that never dissent, and that meet again and again on items on which nobody dissents.

An item that all its raters love is honest if they criticise other items. An account that loves everything is honest
if others criticise the same items. Belief propagation finds the users and items for which neither holds. Small groups
of these arise among honest fans too, so each connected component is then tested as a whole.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import betaln, expit, logit, xlog1py, xlogy

from fastmc._typing import Array
from fastmc.attacks.context import SignalContext
from fastmc.attacks.rating_statistics import row_sums
from fastmc.attacks.signals.ring_graph import RingGraph
from fastmc.attacks.signals.signal import KindSignal, Verdict, finite_log_odds
from fastmc.attacks.suspect_ratings import SuspectRatings
from fastmc.attacks.wording import join_texts
from fastmc.data.ratings import Ratings
from fastmc.data.rows import ReadableRows
from fastmc.kernels.arrays import read_only
from fastmc.kernels.attacks.belief_propagation import sum_log_messages
from fastmc.runtime.workers import Workers

_RING_DISSENT = 0.01  # the share of a ring's ratings that dissent; a higher one finds looser rings, and more fans
_FAN_DISSENT = 0.05  # the same among the keenest honest fans
_USUAL_DISSENT = 0.15  # where fewer of all ratings dissent, both shares shrink in proportion
# A ring's own rate is learned, for the ranking. Each further search assumes a little more dissent than the last found.
_MAX_SEARCHES = 4
_RATE_HEADROOM = 1.4
_MIN_RATE_STEP = 1.2  # a smaller rise is not worth a search
# The rates lie between these shares of the usual rate, and below a limit. Beyond, members look like everybody else.
_FIRST_RATE_SHARE = 0.2
_MAX_RATE_SHARE = 0.6
_MAX_RATE = 0.12
# Closed groups that may be fans still rank high: up to this score, and half of it at this many cycles.
_UNPROVEN_PROBABILITY = 0.2
_HALF_PROOF_CYCLES = 500
_BETA_STRENGTHS = 2.0 ** np.arange(8)  # the candidates for a + b, in the Beta distribution of honest dissent rates

_NODE_PRIOR = 0.2  # of being in a ring, during the search; it is generous, because the components are tested later
_MEMBER_SHARE = 0.8  # the share of a member's ratings that stay in the ring
_OUTSIDER_SHARE = _NODE_PRIOR * (1 - _MEMBER_SHARE) / (1 - _NODE_PRIOR)  # the same for all other nodes
_N_STEPS = 4  # of belief propagation; each step costs more than the one before it
_MAX_LOG_RATIO = 200.0  # keeps a likelihood ratio within float64

_MIN_SHARED = 3  # an item with fewer members does not show that they act together
_LONER_WEIGHT = 0.4  # for a member with mostly such items: it ranks high, but is not flagged
# Honest users and components that are added to the counts, so that a ring is rare in a small table too.
_PSEUDO_USERS = 1000
_PSEUDO_COMPONENTS = 100


class RingSignal(KindSignal):
    """Looks for rings that push their items, and for rings that nuke them."""

    name = "ring"
    title = "Chance of being in a ring"
    description = "in a ring: accounts that praise, or run down, the same items almost without dissent"
    count_label = "in rings"
    condemns_account = True

    def __init__(self, context: SignalContext) -> None:
        ratings = context.ratings
        self._push = _find_rings(ratings, context.is_like, context.workers)
        self._nuke = _find_rings(ratings, context.is_dislike, context.workers)
        self.log_odds = finite_log_odds(np.maximum(self._push.probabilities, self._nuke.probabilities))

    def reasons(self, users: Array) -> Array:
        is_push = self._push.probabilities[users] >= self._nuke.probabilities[users]
        sizes = np.where(is_push, self._push.sizes[users], self._nuke.sizes[users])
        verbs = np.where(is_push, "praise", "run down")
        return join_texts("ring: one of ", sizes, " accounts that ", verbs, " the same items, almost without dissent")

    def suspect_ratings(self, verdict: Verdict) -> SuspectRatings:
        pushes = self._push.suspects(verdict.flagged, is_push=True)
        nukes = self._nuke.suspects(verdict.flagged, is_push=False)
        return SuspectRatings.concatenate(*pushes, *nukes)


@dataclass(frozen=True)
class _Rings:
    """The rings of one direction."""

    probabilities: Array  # that each user is in a ring
    sizes: Array  # the number of users in each user's component
    dissent_rate: float  # among the likely members
    graph: RingGraph
    # The probability that an edge is an attack is the product of these two.
    user_scores: Array
    item_scores: Array

    def suspects(self, user_mask: Array, is_push: bool) -> Iterator[SuspectRatings]:
        for users, items, codes in self.graph.edges(user_mask):
            scores = self.user_scores[users] * self.item_scores[items]
            yield SuspectRatings(users, items, codes, np.full(len(users), is_push), scores)


@dataclass(frozen=True)
class _Dissent:
    """How often each node dissents. The nodes of the graph are the users, and then the items."""

    n_dissents: Array
    n_ratings: Array
    ring_rate: float
    fan_rate: float | None  # None if a ring at this rate could not be told from fans
    usual_rate: float

    @classmethod
    def of(cls, ratings: Ratings, agrees: Array, workers: Workers) -> "_Dissent":
        by_user = row_sums(ratings.by_user, ~agrees, workers)
        by_item = row_sums(ratings.by_item, ~agrees, workers)
        usual_rate = (by_user.sum() + 0.5) / len(ratings)
        shrinkage = min(1, usual_rate / _USUAL_DISSENT)
        return cls(
            n_dissents=np.concatenate([by_user, by_item]),
            n_ratings=np.concatenate([ratings.by_user.counts, ratings.by_item.counts]),
            ring_rate=shrinkage * _RING_DISSENT,
            fan_rate=shrinkage * _FAN_DISSENT,
            usual_rate=usual_rate,
        )

    def log_ratios(self, nodes: slice) -> Array:
        """For each node: dissent at a ring's rate, against dissent at a rate from a Beta fitted to these nodes."""
        n_dissents = self.n_dissents[nodes]
        n_ratings = self.n_ratings[nodes]
        mean_rate = (n_dissents.sum() + 0.5) / (n_ratings.sum() + 1)
        a = _BETA_STRENGTHS[:, None] * mean_rate
        b = _BETA_STRENGTHS[:, None] * (1 - mean_rate)

        # betaln is slow, and only few pairs of counts are distinct.
        pair_of_node, pairs = pd.factorize(n_ratings << 32 | n_dissents.astype(np.int64))
        n, k = np.divmod(pairs, 1 << 32)
        if_honest = betaln(k + a, n - k + b) - betaln(a, b)
        best_strength = np.argmax(if_honest @ np.bincount(pair_of_node))
        log_ratios = _log_likelihood(k, n, self.ring_rate) - if_honest[best_strength]
        return np.asarray(log_ratios[pair_of_node])


def _find_rings(ratings: Ratings, agrees: Array, workers: Workers) -> _Rings:
    """`agrees` is a mask of the rating values that serve the ring's purpose. Any other rating is dissent."""
    dissent = _Dissent.of(ratings, agrees, workers)
    strict = loose = _search(ratings, agrees, dissent, workers)

    # The members that a search finds may be the quietest part of a looser ring. Then search again at a higher rate.
    for _ in range(_MAX_SEARCHES - 1):
        rate = max(_RATE_HEADROOM * loose.dissent_rate, _FIRST_RATE_SHARE * dissent.usual_rate)
        rate = min(rate, _MAX_RATE_SHARE * dissent.usual_rate, _MAX_RATE)
        if rate < _MIN_RATE_STEP * dissent.ring_rate:
            break
        dissent = replace(dissent, ring_rate=rate, fan_rate=None)
        loose = _search(ratings, agrees, dissent, workers)
    sizes = np.where(loose.probabilities > strict.probabilities, loose.sizes, strict.sizes)
    return replace(strict, probabilities=np.maximum(strict.probabilities, loose.probabilities), sizes=sizes)


def _search(ratings: Ratings, agrees: Array, dissent: _Dissent, workers: Workers) -> _Rings:
    n_users = len(ratings.users)
    user_beliefs, item_beliefs = _propagate_beliefs(ratings, dissent, workers)
    members = user_beliefs > 0.5
    graph = RingGraph(ratings.by_user, agrees, members, item_beliefs > 0.5)
    components, degrees = graph.components_and_degrees()
    user_components = components[:n_users]

    # A rating counts only if it closes a cycle, that is, if the same accounts meet on the same items once more.
    sizes = np.bincount(components)
    n_cycles = np.bincount(user_components, degrees[:n_users], len(sizes)) - sizes + 1
    scores = user_beliefs * _test_components(components, n_cycles, dissent, n_users)[user_components]
    n_shared = graph.count_edges_to(degrees[n_users:] >= _MIN_SHARED)
    scores *= np.where(2 * n_shared > ratings.by_user.counts, 1, _LONER_WEIGHT)

    p_unproven = _UNPROVEN_PROBABILITY * n_cycles.sum() / (n_cycles.sum() + _HALF_PROOF_CYCLES)
    n_dissents = dissent.n_dissents[:n_users][members].sum()
    return _Rings(
        probabilities=np.maximum(scores, p_unproven * user_beliefs),
        sizes=np.bincount(user_components)[user_components],
        dissent_rate=n_dissents / (ratings.by_user.counts[members].sum() + _HALF_PROOF_CYCLES),
        graph=graph,
        user_scores=scores,
        item_scores=item_beliefs,
    )


def _test_components(components: Array, n_cycles: Array, dissent: _Dissent, n_users: int) -> Array:
    """The probability that each component is a ring and not a group of fans."""
    if dissent.fan_rate is None:
        return np.zeros(len(n_cycles))
    rates = np.bincount(components, dissent.n_dissents) / np.bincount(components, dissent.n_ratings)
    log_ratios = n_cycles * (_log_likelihood(rates, 1, dissent.ring_rate) - _log_likelihood(rates, 1, dissent.fan_rate))

    # Once some components are certain, the others are likelier to be rings too.
    n_certain = int((log_ratios > np.log(n_users + _PSEUDO_USERS)).sum())
    prior = max(1 / (n_users + _PSEUDO_USERS), n_certain / (np.count_nonzero(n_cycles) + _PSEUDO_COMPONENTS))
    return np.asarray(expit(log_ratios + logit(prior)))


def _log_likelihood(n_dissents: Array, n_ratings: Array | int, rate: float) -> Array:
    return np.asarray(xlogy(n_dissents, rate) + xlog1py(n_ratings - n_dissents, -rate))


class _Nodes:
    """The users, or the items, during belief propagation."""

    def __init__(self, rows: ReadableRows, own_log_ratios: Array) -> None:
        self._rows = rows
        self._own_log_ratios = own_log_ratios
        self._log_ratios = own_log_ratios  # with the messages
        self._ratios_by_step = np.ones((rows.n_rows, _N_STEPS + 1))
        self._record(step=0)

    def receive_messages(self, senders: "_Nodes", step: int, workers: Workers) -> None:
        log_messages = np.empty(self._rows.n_rows)

        def receive(block: slice) -> None:
            part = self._rows.part(block)
            sum_log_messages(
                part.indptr,
                read_only(part.columns),
                self._ratios_by_step[block],
                senders._ratios_by_step,
                step,
                _MEMBER_SHARE,
                _OUTSIDER_SHARE,
                log_messages[block],
            )

        workers.map(receive, self._rows.blocks)
        self._log_ratios = self._own_log_ratios + log_messages
        self._record(step)

    def beliefs(self) -> Array:
        return np.asarray(expit(self._log_ratios + logit(_NODE_PRIOR)))

    def _record(self, step: int) -> None:
        self._ratios_by_step[:, step] = np.exp(np.clip(self._log_ratios, -_MAX_LOG_RATIO, _MAX_LOG_RATIO))


def _propagate_beliefs(ratings: Ratings, dissent: _Dissent, workers: Workers) -> tuple[Array, Array]:
    """The probability of each user, and of each item, of being in a closed group. The items send first."""
    n_users = len(ratings.users)
    users = _Nodes(ratings.by_user, dissent.log_ratios(slice(n_users)))
    items = _Nodes(ratings.by_item, dissent.log_ratios(slice(n_users, None)))
    for step in range(1, _N_STEPS + 1):
        if step % 2:
            users.receive_messages(items, step, workers)
        else:
            items.receive_messages(users, step, workers)
    return users.beliefs(), items.beliefs()
