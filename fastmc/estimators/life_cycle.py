"""The methods that update a fitted model, and save it."""

import copy
from collections.abc import Callable
from typing import Any

from typing_extensions import Self

from fastmc._typing import KINDS, Kind
from fastmc.clicks.click_model import ClickModel
from fastmc.clicks.click_training import fold_in_clicks
from fastmc.data.attributes import Attributes
from fastmc.data.conventions import TableHabits
from fastmc.data.conversion import as_ratings
from fastmc.errors import InputError, check_flag
from fastmc.estimators.base import Fitted, ModelEstimator, parameters_of
from fastmc.estimators.saving import save_model
from fastmc.factors.folding.fold_in import fold_in
from fastmc.io.store.stored_rows import is_on_object_storage
from fastmc.io.writers.output_kinds import MODEL
from fastmc.io.writers.outputs import check_output
from fastmc.ranking.rankable import RankableModel
from fastmc.runtime.locations import FilePath
from fastmc.runtime.workers import Workers
from fastmc.sharding.dask_workers import workers_for


class LifeCycleMixin(ModelEstimator[Fitted]):
    """Folds in new ratings, and writes the model's file."""

    _has_read_store = False  # after a fit in this process; its cache then has the blocks of a remote store

    def fold_in(
        self,
        X: Any = None,
        y: Any = None,
        *,
        user_groups: Any = None,
        item_groups: Any = None,
        user_features: Any = None,
        item_features: Any = None,
        allow_unknown: bool = False,
    ) -> Self:
        """Add ratings, users and items without a new fit.

        Parameters
        ----------
        X, y
            New ratings, in any form that `fit` takes. Of two ratings of one pair, the later counts. Clicks are
            added to the pair's earlier ones.
        user_groups, item_groups, user_features, item_features
            With the columns that `fit` had, each read as it was then. They may come without ratings.
        allow_unknown
            Accept ratings in which the model knows no user and no item.

        Returns
        -------
        estimator
            A new model that has also seen these. This one is unchanged.
        """
        model = self.sound_model_
        allow_unknown = self._allows_unknown(allow_unknown)
        if X is None and y is not None:
            raise InputError("y goes with two columns of ids as X, and X is missing.")
        folded = copy.copy(self)
        with Workers(self.n_jobs) as workers:
            ratings = None if X is None else as_ratings(X, y, model.conventions.request(), workers)
            given = {"user": (user_groups, user_features), "item": (item_groups, item_features)}
            attributes = attribute_tables(given, model.conventions, model, workers)
            fold: Callable[..., Any] = fold_in_clicks if isinstance(model, ClickModel) else fold_in
            folded.model_ = fold(model, ratings, attributes, allow_unknown, workers)
        return folded

    def save(
        self, path: FilePath, *, history: bool = True, lists: bool = False, client: Any = None, overwrite: bool = False
    ) -> None:
        """Write the model to one file, whole or not at all.

        Parameters
        ----------
        path
            Where to write. An older model there is replaced.
        history
            Whether the file holds who rated what.
        lists
            Build what lists need now, if no call has yet, so that the loaded model recommends without a wait.
            For a store on object storage it is also built after a fit in this process, or with `client`.
        client
            A Dask Client, or a scheduler's address. If what lists need must be built from a store, its workers do so.
        overwrite
            Also replace a file that is not a model.
        """
        model = self.sound_model_
        check_flag("history", history)
        check_flag("lists", lists)
        check_output(path, MODEL, overwrite)
        saves_a_download = is_on_object_storage(model.history) and (self._has_read_store or client is not None)
        holds_lists = lists or not history or saves_a_download
        with workers_for(client if holds_lists else None, self.n_jobs) as workers:
            if holds_lists and history:  # a file without history builds a pick model of its own
                model.picks.model(workers)
            save_model(path, model, parameters_of(self), history, workers)


def attribute_tables(
    given: dict[str, tuple[Any, Any]], conventions: TableHabits, fitted: RankableModel | None, workers: Workers
) -> dict[Kind, list[Attributes]]:
    """From each side's groups and features."""
    attributes = {}
    for kind in KINDS:
        groups, features = given[kind]
        columns = set() if fitted is None else fitted.population(kind).encoding.names
        attributes[kind] = Attributes.of(kind, groups, features, workers, conventions.column_names.get(kind), columns)
    return attributes
