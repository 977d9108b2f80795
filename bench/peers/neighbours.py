"""The classic item-based recommenders, and popularity. Each gives the top 10 of a `ListSplit`'s test users."""

import functools
import itertools

import numpy as np
import pandas as pd
import scipy.linalg
import scipy.sparse

from support.datasets import DAY, list_quality

_ROWS_AT_ONCE = 1024
MOST_DENSE_ITEMS = 5000  # EASE inverts a matrix of items by items; with more, each try takes a minute
_MOST_TUNING_USERS = 4000


class Table:
    """The training rows as matrices of users by items."""

    def __init__(self, split):
        self.split = split
        train = split.train
        self.user_ids = pd.Index(np.union1d(train.user, split.test.user))
        self.items, self.item_ids = pd.factorize(train["item"], sort=True)
        self.liked = train.rating.to_numpy() > 0 if "rating" in train else np.ones(len(train), bool)
        cells = self.user_ids.get_indexer(train.user), self.items
        shape = len(self.user_ids), len(self.item_ids)

        def marked(values):
            return (scipy.sparse.csr_array((values.astype(np.float32), cells), shape) > 0).astype(np.float32)

        self.rated = marked(np.ones(len(train)))
        self.likes = marked(self.liked)
        self.dislike_weights = [0] if self.liked.all() else [0, 0.2, 0.4, 0.6, 0.8, 1]

    def matrix(self, dislike_weight):
        """1 for a like, and this for a dislike."""
        return self.likes + np.float32(dislike_weight) * (self.rated - self.likes)

    def quality(self, scores_of, n=10, most_users=None):
        """`scores_of` takes some users' rows, and gives their dense scores. Popularity breaks ties."""
        test = self.split.test
        user_ids = np.random.default_rng(0).permutation(test.user.unique())[:most_users]
        users = self.user_ids.get_indexer(user_ids)
        tie_break = 1e-12 * self.likes.sum(axis=0).astype(np.float64)
        lists = []
        for rows in _batches(users):
            scores = scores_of(rows) + tie_break
            scores[self.rated[rows].nonzero()] = -np.inf
            best = _largest(scores, n)
            lists.append(pd.DataFrame({"user": self.user_ids[rows].repeat(n), "item": self.item_ids[best.ravel()]}))
        return list_quality(pd.concat(lists), test[test.user.isin(user_ids)], n)


def ease(table, dislike_weight, penalty):
    """Steck 2019: a ridge regression of each item on all the others."""
    matrix = table.matrix(dislike_weight)
    dense = matrix.toarray()
    gram = dense.T @ dense
    gram[np.diag_indices_from(gram)] += penalty
    weights = scipy.linalg.inv(gram, overwrite_a=True, check_finite=False)
    weights /= -weights.diagonal().copy()
    np.fill_diagonal(weights, 0)
    weights = np.ascontiguousarray(weights)
    return lambda rows: matrix[rows] @ weights


def rp3beta(table, dislike_weight, n_neighbours, alpha, beta, normalises):
    """Paudel et al. 2016: a walk from item to user to item, which is steered away from popular items."""
    matrix = table.matrix(dislike_weight)
    item_counts = np.maximum(matrix.sum(axis=0), 1)
    to_items = scipy.sparse.diags_array(np.maximum(matrix.sum(axis=1), 1) ** -alpha) @ matrix

    def weigh(sources, targets, walks):
        return walks * (item_counts**-alpha)[sources] * (item_counts**-beta)[targets]

    return _neighbour_scores(matrix, to_items, weigh, n_neighbours, normalises)


def item_knn(table, dislike_weight, n_neighbours, shrinkage, normalises):
    """The cosine of two items' columns, shrunk where they have few users."""
    matrix = table.matrix(dislike_weight)
    norms = np.sqrt(matrix.power(2).sum(axis=0))

    def weigh(sources, targets, n_shared):
        return n_shared / (norms[sources] * norms[targets] + shrinkage)

    return _neighbour_scores(matrix, matrix, weigh, n_neighbours, normalises)


def popularity(table, half_life_in_days=None):
    """The number of likes. With a half-life, older ones count less."""
    weights = table.liked.astype(float)
    if half_life_in_days is not None:
        times = table.split.train.time.to_numpy()
        weights *= 0.5 ** ((times.max() - times) / (half_life_in_days * DAY))
    counts = np.bincount(table.items, weights)
    return lambda rows: np.tile(counts, (len(rows), 1))


# The values that `best_settings` tries for each parameter after `dislike_weight`. It starts from the middle ones.
CHOICES = {
    ease: [(1, 3, 10, 30, 50, 100, 200, 300, 500, 1000, 2000)],
    rp3beta: [(20, 50, 100, 200, 500, 1000, 2000), np.arange(1, 13) / 10, np.arange(8) / 10, (True, False)],
    item_knn: [(10, 20, 50, 100, 200, 500, 1000), (0, 3, 10, 30, 100), (True, False)],
}


def best_settings(rival, table):
    """The highest NDCG@10, and its settings, by steps along one parameter at a time.

    They are chosen on the test itself, which favours the rival.
    """
    choices = [table.dislike_weights, *(np.array(values).tolist() for values in CHOICES[rival])]

    def settings_at(places):
        return tuple(values[place] for values, place in zip(choices, places, strict=True))

    @functools.cache
    def ndcg(places):
        return table.quality(rival(table, *settings_at(places)), most_users=_MOST_TUNING_USERS)["ndcg"]

    best = tuple(len(values) // 2 for values in choices)
    start = None
    while best != start:
        start = best
        for axis, step in itertools.product(range(len(choices)), (1, -1)):
            while 0 <= best[axis] + step < len(choices[axis]):
                moved = (*best[:axis], best[axis] + step, *best[axis + 1 :])
                if ndcg(moved) <= ndcg(best):
                    break
                best = moved
    return ndcg(best), settings_at(best)


def _neighbour_scores(matrix, weighted, weigh, n_neighbours, normalises):
    """Each item keeps its largest weights to other items, and a user's scores are the sums over the history."""
    by_item = matrix.T.tocsr()
    parts = []
    for items in _batches(np.arange(by_item.shape[0])):
        part = by_item[items] @ weighted
        sources = items.repeat(np.diff(part.indptr))
        part.data = weigh(sources, part.indices, part.data) * (sources != part.indices)
        for row in np.flatnonzero(np.diff(part.indptr) > n_neighbours):
            weights = part.data[part.indptr[row] : part.indptr[row + 1]]
            weights[np.argpartition(-weights, n_neighbours)[n_neighbours:]] = 0
        part.eliminate_zeros()
        parts.append(part)
    graph = scipy.sparse.vstack(parts, "csr")
    if normalises:  # each item of a history then has the same weight in all
        graph = scipy.sparse.diags_array(1 / np.maximum(graph.sum(axis=1), 1e-30)) @ graph
    return lambda rows: (matrix[rows] @ graph).toarray()


def _largest(scores, n):
    """The columns of each row's `n` largest scores, the largest first."""
    take = functools.partial(np.take_along_axis, axis=1)
    columns = np.argpartition(-scores, n - 1, axis=1)[:, :n]
    return take(columns, np.argsort(-take(scores, columns), axis=1, kind="stable"))


def _batches(rows):
    return np.split(rows, range(_ROWS_AT_ONCE, len(rows), _ROWS_AT_ONCE))
