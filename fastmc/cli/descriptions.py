"""Descriptions of ratings, scales and models that several commands print. The `_facts` functions are for JSON."""

from typing import TYPE_CHECKING, Any

import fastmc
from fastmc.cli.output import Output

if TYPE_CHECKING:
    from typing_extensions import TypeIs

    from fastmc.data.encoding import FeatureUse
    from fastmc.data.scale import Scale
    from fastmc.estimators.model_file import PlainEstimator
    from fastmc.estimators.plain_gs1mc import PlainGS1MC

_MAX_LISTED_VALUES = 101  # enough for a scale from 0 to 100; a continuous scale would flood the JSON
_MAX_LISTED_NUMBERS = 20


def note_ratings(ratings: "fastmc.Ratings", output: Output) -> None:
    output.note(ratings.summary())
    output.record(ratings=ratings_facts(ratings))


def ratings_facts(ratings: "fastmc.Ratings") -> dict[str, Any]:
    values = None
    if len(ratings.values) <= _MAX_LISTED_VALUES:
        counted_values = zip(ratings.values, ratings.value_counts, strict=True)
        values = [{"value": value, "count": count} for value, count in counted_values]
    return {
        "n_ratings": len(ratings),
        "n_users": len(ratings.users),
        "n_items": len(ratings.items),
        "implicit": ratings.is_implicit,
        "read": ratings.cells.origin,
        "n_repeated": ratings.cells.n_repeated,
        "n_empty": ratings.cells.n_empty,
        "values": values,
    }


def scale_facts(scale: "Scale") -> dict[str, Any]:
    return {
        "low": scale.low,
        "high": scale.high,
        "step": scale.step,
        "like_at": scale.like_at,
        "strictly_above": scale.strictly_above,
    }


def predicts_likes(model: "PlainEstimator") -> "TypeIs[PlainGS1MC]":
    """Whether it is a model of ratings, and not of implicit data."""
    from fastmc.estimators.plain_gs1mc import PlainGS1MC

    return isinstance(model, PlainGS1MC)


def model_facts(model: "PlainEstimator") -> dict[str, Any]:
    from fastmc.estimators.saving import estimator_name

    fitted = model.model_
    facts = {
        "estimator": estimator_name(fitted),
        "n_ratings": fitted.users.counts.sum(),
        "n_users": len(fitted.users),
        "n_items": len(fitted.items),
        "features": [use._asdict() for use in fitted.feature_uses()],
    }
    if not predicts_likes(model):
        return facts | {"times": fitted.times is not None}
    return facts | {
        "scale": scale_facts(model.scale_),
        "rank": model.rank_,
        "n_sweeps": model.n_iter_,
        "converged": model.converged_,
    }


def describe_features(uses: "list[FeatureUse]") -> list[str]:
    """A line for each feature. Of very many, such as the columns of an embedding, the plain numbers are counted."""
    numbers = [use for use in uses if use.kind == "number" and use.dropped is None]
    if len(numbers) <= _MAX_LISTED_NUMBERS:
        return list(map(str, uses))
    counted = set(numbers)
    return [f"{len(numbers):,} features: number", *(str(use) for use in uses if use not in counted)]


def describe_scale(model: "PlainEstimator") -> list[str]:
    """A line, or none for implicit data."""
    return [f"scale: {model.scale_}"] if predicts_likes(model) else []


def describe_fit(model: "PlainEstimator") -> str:
    if not predicts_likes(model):
        times = model.model_.times
        return "fitted to implicit data" + (", with its times" if times is not None and times.steer_lists else "")
    description = f"fitted at rank {model.rank_} in {model.n_iter_} sweeps"
    return description if model.converged_ else f"{description}, cut short"
