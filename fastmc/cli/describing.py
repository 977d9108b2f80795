"""Ratings and models, in words and as data."""

from typing import TYPE_CHECKING, Any

import fastmc
from fastmc.cli.output import Output

if TYPE_CHECKING:
    from fastmc.data.scale import Scale

_LISTED_VALUES = 101


def describe_ratings(ratings: "fastmc.Ratings", output: Output) -> None:
    output.note(ratings.summary())
    output.record(ratings=ratings_facts(ratings))


def ratings_facts(ratings: "fastmc.Ratings") -> dict[str, Any]:
    values = [{"value": v, "count": n} for v, n in zip(ratings.values, ratings.value_counts, strict=True)]
    return {
        "n_ratings": len(ratings),
        "n_users": len(ratings.users),
        "n_items": len(ratings.items),
        "read": ratings.cells.origin,
        "n_repeated": ratings.cells.n_repeated,
        "n_empty": ratings.cells.n_empty,
        "values": values if len(values) <= _LISTED_VALUES else None,
    }


def scale_facts(scale: "Scale") -> dict[str, Any]:
    return {name: getattr(scale, name) for name in ("low", "high", "step", "like_at", "strictly_above")}


def model_facts(model: "fastmc.GS1MC") -> dict[str, Any]:
    fitted = model.model_
    return {
        "estimator": type(model).__name__,
        "n_ratings": fitted.users.counts.sum(),
        "n_users": len(fitted.users),
        "n_items": len(fitted.items),
        "scale": scale_facts(model.scale_),
        "rank": model.rank_,
        "n_sweeps": model.n_iter_,
        "converged": model.converged_,
    }


def fit_in_words(model: "fastmc.GS1MC") -> str:
    return f"fitted at rank {model.rank_} in {model.n_iter_} sweeps{'' if model.converged_ else ', cut short'}"
