"""The estimator that recommends from clicks."""

from sklearn.base import BaseEstimator

from fastmc.estimators.plain_implicit_recommender import PlainImplicitRecommender


class ImplicitRecommender(PlainImplicitRecommender, BaseEstimator):  # type: ignore[misc]
    """Recommends from clicks, purchases, plays or likes alone.

    It learns from the data how much to trust items that go together, broad tastes, a user's latest items and what is
    rising, so there is nothing to tune.

    Parameters
    ----------
    allow_unknown
        Accept queries and tables in which no id is known, in every method.
    n_jobs
        The number of threads; by default one for each core. It does not change the result.
    random_state
        The seed.
    """
