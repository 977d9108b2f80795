"""Items and users that have features, and no picks yet."""

from dataclasses import replace

import numpy as np

from fastmc._typing import Array, Kind
from fastmc.kernels.arrays import aligned_copy
from fastmc.linalg import inverse_root, sum_partners
from fastmc.picks.events import Events
from fastmc.picks.features import FeatureRows, Features, feature_effects, predicted_vectors, rows_to_learn_from
from fastmc.picks.pick_model import PickModel
from fastmc.runtime.workers import Workers


def with_feature_effects(
    model: PickModel, events: Events, features: Features, min_users: int, workers: Workers
) -> PickModel:
    """Learn what the features say. `model` is not yet shared, and its vectors are changed."""
    effects: dict[Kind, Array] = {}
    if "item" in features:
        rows = rows_to_learn_from(features["item"], model.counts)
        targets = model.spectrum.vectors[rows] * model.count_scales[rows, None]
        effects["item"] = feature_effects(features["item"][rows], targets, min_users)
    if "user" in features:
        rows = rows_to_learn_from(features["user"], events.rows.counts)
        tastes = _tastes(model, events, rows, workers)
        to_queries = inverse_root(model.spectrum.eigenvalues).astype(np.float32)
        effects["user"] = feature_effects(features["user"][rows], tastes, min_users) * to_queries
    model = replace(model, feature_effects=effects)
    place_new_items(model, features)
    return model


def place_new_items(model: PickModel, features: Features) -> None:
    """Give each item without picks the vector of an average item with its features."""
    if "item" in features and "item" in model.feature_effects:
        rows = np.flatnonzero(model.counts == 0)
        predicted = predicted_vectors(features["item"], rows, model.feature_effects["item"])
        model.spectrum.vectors[rows] = predicted / model.count_scales[rows, None]


def new_user_vectors(model: PickModel, features: "FeatureRows | None", rows: Array) -> Array:
    """The query vectors of users without picks: what is popular, and how their features differ from that."""
    vectors = np.tile(model.popularity_query, (len(rows), 1))
    if features is not None and "user" in model.feature_effects:
        vectors += predicted_vectors(features, rows, model.feature_effects["user"])
    return vectors


def _tastes(model: PickModel, events: Events, rows: Array, workers: Workers) -> Array:
    """The items' shares in each of these users' picks, along the eigenvectors, less the mean of all those users."""
    histories = events.rows.take(rows)
    sums = sum_partners(histories, aligned_copy(model.spectrum.vectors * model.dampings[:, None]), workers)
    tastes = sums / histories.counts[:, None] * inverse_root(model.spectrum.eigenvalues)
    return np.asarray(tastes - tastes.sum(axis=0) / max(1, len(rows)))
