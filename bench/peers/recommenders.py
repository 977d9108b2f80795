"""Other recommenders, each with its best settings. The time to number their ids is not counted."""

import contextlib
import copy
import io
import threading
import time
import warnings

import numpy as np
import pandas as pd
import scipy.sparse
from scipy.special import expit

from fastmc.metrics import log_loss

# The rank, L2 penalty, learning rate and epochs with which LIBMF reaches about its best log-loss soonest.
LIBMF_SETTINGS = {
    "ml-100k": (16, 0.01, 0.1, 10),
    "douban": (64, 0.02, 0.2, 5),
    "ml-1m": (64, 0.02, 0.1, 10),
    "generated-100k": (16, 0.01, 0.1, 10),
    "generated-2m": (64, 0.005, 0.1, 5),
    "generated-10m": (64, 0.005, 0.1, 5),
    "long-tailed-3m": (8, 0.05, 0.1, 5),
}


@contextlib.contextmanager
def silenced():
    with (
        contextlib.redirect_stdout(io.StringIO()),
        contextlib.redirect_stderr(io.StringIO()),
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("ignore")
        yield


def finishes(function, *arguments):
    """Call the function on a thread. Returns False, and abandons the thread, if the process becomes idle."""
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    while True:
        before = time.process_time()
        thread.join(0.5)
        if not thread.is_alive():
            return True
        if time.process_time() - before < 0.005:
            return False


class NumberedSplit:
    """A split with ids as row numbers."""

    def __init__(self, split):
        both = pd.concat([split.train, split.test])
        users, self.user_ids = pd.factorize(both["user"], sort=True)
        items, self.item_ids = pd.factorize(both["item"], sort=True)
        self.shape = len(self.user_ids), len(self.item_ids)
        n_train = len(split.train)
        self.train = users[:n_train], items[:n_train]
        self.test = users[n_train:], items[n_train:]
        ratings = split.train.rating.to_numpy()
        self.liked = ratings > 0 if split.like_at is None else ratings >= split.like_at
        self.test_liked = split.liked

    @classmethod
    def of(cls, split):
        """Several peers may share one numbering."""
        return split if isinstance(split, cls) else cls(split)

    @property
    def signs(self):
        """+1 for each training like, and -1 for each dislike."""
        return 2.0 * self.liked - 1

    def matrix(self, values=None):
        """The training ratings as users by items, with these values or else with ones."""
        values = np.ones(len(self.liked)) if values is None else values
        matrix = scipy.sparse.csr_matrix((values.astype(np.float32), self.train), self.shape)
        matrix.eliminate_zeros()
        return matrix


class PredictingPeer:
    """A peer with `fit`, and with `predict` for the test pairs of its `data`."""

    def fitted(self, *settings):
        """A fitted copy, which shares the data."""
        peer = copy.copy(self)
        peer.fit(*settings)
        return peer

    def loss(self):
        return log_loss(self.data.test_liked, self.predict())


class Libmf(PredictingPeer):
    """Logistic matrix factorisation by SGD. `make bench` builds it with vector code."""

    def __init__(self, split):
        with silenced():
            from libmf import mf
        self.library = mf
        self.data = NumberedSplit.of(split)
        self.triples = np.column_stack([*self.data.train, self.data.signs]).astype(np.float32)

    def fit(self, rank, penalty, step, epochs, threads=1):
        penalties = {"lambda_p1": 0, "lambda_q1": 0, "lambda_p2": penalty, "lambda_q2": penalty}
        options = {"fun": 5, "nr_threads": threads, "k": rank, "eta": step, "nr_iters": epochs, "quiet": True}
        self.model = self.library.MF(**options, **penalties)
        # LIBMF wakes its threads before it tells them to stop. If they finish an epoch in between, it hangs for ever.
        while not finishes(self.model.fit, self.triples):
            pass

    def predict(self):
        # Its fit reads the array by rows, and its predict by columns.
        return expit(self.model.predict(np.array(self.data.test).T).astype(np.float64))


class LightFm(PredictingPeer):
    """Logistic matrix factorisation with biases, by Adagrad. `make bench` builds it for the processor at hand."""

    def __init__(self, split):
        import lightfm

        self.library = lightfm
        self.data = NumberedSplit.of(split)
        self.signs = self.data.matrix(self.data.signs).tocoo()

    def fit(self, rank, penalty, step, epochs, threads=1):
        self.model = self.library.LightFM(
            rank, learning_rate=step, user_alpha=penalty, item_alpha=penalty, random_state=0
        )
        self.model.fit(self.signs, epochs=epochs, num_threads=threads)

    def predict(self):
        return expit(self.model.predict(*self.data.test).astype(np.float64))


class MyFm(PredictingPeer):
    """A Gibbs-sampled factorisation machine with SVD++ features on both sides, in relation blocks."""

    def __init__(self, split):
        with silenced():
            import myfm
        self.library = myfm
        self.data = NumberedSplit.of(split)
        rated = self.data.matrix().astype(np.float64)
        self.features = []
        for rows in rated, rated.T.tocsr():
            scale = scipy.sparse.diags(1 / np.sqrt(np.maximum(np.diff(rows.indptr), 1)))
            self.features.append(scipy.sparse.hstack([scipy.sparse.eye(rows.shape[0]), scale @ rows], "csr"))

    def blocks(self, pairs):
        return [self.library.RelationBlock(*block) for block in zip(pairs, self.features, strict=True)]

    def fit(self):
        group_sizes = [*self.data.shape, *reversed(self.data.shape)]
        self.model = self.library.MyFMClassifier(rank=14)
        with silenced():
            self.model.fit(
                None, self.data.liked, X_rel=self.blocks(self.data.train), n_iter=200, group_shapes=group_sizes
            )

    def predict(self):
        return self.model.predict_proba(None, X_rel=self.blocks(self.data.test))


class Implicit:
    """ALS on the likes, with the best settings found for ML-1M."""

    def __init__(self, split, threads=1, iterations=15):
        from implicit.cpu.als import AlternatingLeastSquares

        self.data = NumberedSplit.of(split)
        self.rated = self.data.matrix()
        self.likes = self.data.matrix(self.data.liked)
        with silenced():
            self.model = AlternatingLeastSquares(
                64, regularization=60, alpha=4, iterations=iterations, num_threads=threads, random_state=0
            )
        self.model.fit(self.likes, show_progress=False)

    def recommend(self):
        """The top 10 unrated items of every user."""
        return self.model.recommend(np.arange(self.data.shape[0]), self.rated, N=10)[0]


class ClickAls:
    """implicit's ALS on a table of clicks, with its default of 15 iterations, on one thread."""

    def __init__(self, clicks, factors, regularization, alpha):
        users, self.user_ids = pd.factorize(clicks["user"])
        items, self.item_ids = pd.factorize(clicks["item"])
        self.matrix = scipy.sparse.csr_matrix((np.ones(len(clicks), np.float32), (users, items)))
        self.settings = {"factors": factors, "regularization": regularization, "alpha": alpha}

    def fit(self):
        from implicit.cpu.als import AlternatingLeastSquares

        with silenced():
            self.model = AlternatingLeastSquares(**self.settings, num_threads=1, random_state=0)
        self.model.fit(self.matrix, show_progress=False)

    def recommend(self):
        """The top 10 new items of every user, as a table."""
        items, _ = self.model.recommend(np.arange(len(self.user_ids)), self.matrix, N=10)
        return pd.DataFrame({"user": self.user_ids.repeat(10), "item": self.item_ids[items.ravel()]})
