"""The estimator that finds fake ratings."""

from sklearn.base import BaseEstimator

from fastmc.estimators.plain_detector import PlainDetector


class AttackDetector(PlainDetector, BaseEstimator):  # type: ignore[misc]
    """Find fake ratings. It needs no labels, but can use a few.

    Each user gets a score from 0 to 1, and a reason. Above ½, the user is flagged. The detector looks for blocs: an
    item's raters who share an odd trait, and rate it unlike the others. It also looks for twins, for fabricated
    profiles, for rings that agree without dissent and, where there are times, for bursts.

    Parameters
    ----------
    like_at : float, "mean" or None, default=None
        The rating at which likes begin, as for `GS1MC`.
    scale : (float, float) or None, default=None
        The lowest and the highest possible rating, as for `GS1MC`.
    n_jobs : int or None, default=None
        The number of threads. None means one for each core. It does not change the result.
    random_state : int or None, default=0
        The seed.

    Attributes
    ----------
    users_ : pandas.DataFrame
        By user id, the most suspect first: score, judged, flagged, reason, n_ratings, kind, fake_account, and the
        evidence.
    ratings_ : pandas.DataFrame
        The flagged users' suspect ratings, the most suspect first: user, item, rating, expected, direction, score.
    items_ : pandas.DataFrame
        By id, the items under attack: direction, score, n_suspect, n_ratings, mean, clean_mean, shift.
    item_scores_ : pandas.DataFrame
        By id, every item, the best first: n_ratings, mean, robust_mean.
    signals : tuple of classes
        The kinds of evidence. This is a class attribute, which a subclass can extend.
    """
