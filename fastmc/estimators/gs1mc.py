"""The estimator that predicts and recommends."""

from sklearn.base import BaseEstimator, ClassifierMixin

from fastmc.estimators.plain_gs1mc import PlainGS1MC


class GS1MC(PlainGS1MC, ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Group-specific one-bit matrix completion: predicts who will like what.

    The logit of "u likes i" is (p_u + s_u)·(q_i + t_i): each side's own factors plus those of its groups. The
    default solver keeps a variance for each factor and learns the regularisation, so there is nothing to tune.

    Parameters
    ----------
    rank
        The number of factors, from 1 to 256. By default 14, which grows to 30 and 62 while every factor is
        useful. The map solver's default is 3.
    like_at
        The lowest rating that is a like, or "mean" for those above the mean. By default, likes lie above the
        midpoint of the scale.
    scale
        The lowest and highest possible rating, where the training ratings may not show both.
    who_rated_what
        Whether the choice of items to rate informs the prior.
    graded
        Whether to learn from the grades among likes and among dislikes.
    solver
        "map" minimises the paper's objective: the logistic loss plus penalty × (‖P‖² + ‖S‖² + ‖Q‖² + ‖T‖²).
        A subclass of `Solver` is taken too.
    penalty
        The map solver's λ; 2 by default.
    max_iter
        Cuts the fit short after this many sweeps.
    allow_unknown
        Accept queries and tables in which no id is known, in every method.
    n_jobs
        The number of threads; by default one for each core. It does not change the result.
    random_state
        The seed.
    """
