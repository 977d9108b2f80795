"""What every estimator with a model shares: the fitted state, and the attributes that show it."""

import inspect
from typing import Any, Generic, TypeVar

import pandas as pd

from fastmc.data.encoding import FeatureUse
from fastmc.data.ratings import Ratings
from fastmc.data.scale import Scale
from fastmc.errors import InputError, check_flag
from fastmc.factors.model import Model
from fastmc.factors.serialization.diverged import spoiled_error
from fastmc.ranking.rankable import RankableModel

Fitted = TypeVar("Fitted", bound=RankableModel)


class ModelEstimator(Generic[Fitted]):
    """Holds a fitted model."""

    allow_unknown: bool
    n_jobs: int | None

    @property
    def model_(self) -> Fitted:
        """The fitted state, for the rest of the package."""
        if not self.__sklearn_is_fitted__():
            from sklearn.exceptions import NotFittedError  # here, or every command would wait for it

            raise NotFittedError(
                f"This {type(self).__name__} is not fitted yet. Call fit first, or load a model with fastmc.load."
            )
        return self._model

    @model_.setter
    def model_(self, model: Fitted) -> None:
        self._model = model

    @property
    def sound_model_(self) -> Fitted:
        """The fitted state, for code that reads its factors. A spoiled model is refused."""
        model = self.model_
        if isinstance(model, Model) and model.is_spoiled:
            raise spoiled_error()
        return model

    @property
    def features_(self) -> pd.DataFrame:
        """How the fit took each feature: its side, name, kind and size, and the reason if it was dropped."""
        return pd.DataFrame(self.model_.feature_uses(), columns=list(FeatureUse._fields))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def _allows_unknown(self, in_this_call: bool) -> bool:
        return check_flag("allow_unknown", in_this_call) | check_flag("allow_unknown", self.allow_unknown)


def parameters_of(estimator: ModelEstimator[Any]) -> dict[str, Any]:
    """The arguments that make an unfitted copy."""
    return {name: getattr(estimator, name) for name in sorted(inspect.signature(type(estimator)).parameters)}


class FactorEstimator(ModelEstimator[Model]):
    """Holds a fitted factor model."""

    @property
    def loss_curve_(self) -> list[float]:
        """The loss after each sweep: the map solver's objective, or else the log-loss on a sample of the ratings."""
        return self.model_.losses

    @property
    def n_iter_(self) -> int:
        """The number of sweeps made."""
        return len(self.model_.losses)

    @property
    def converged_(self) -> bool:
        """Whether the stopping rule ended the fit, and not `max_iter`."""
        return self.model_.converged

    @property
    def scale_(self) -> Scale:
        """The scale of the ratings, and the rule for what is a like."""
        return self.model_.scale

    @property
    def rank_(self) -> int:
        """The number of factors."""
        return self.model_.users.side.rank

    @property
    def user_factors_(self) -> pd.DataFrame:
        """Each user's bias and mean factors, group offsets included."""
        return self.sound_model_.users.factor_frame()

    @property
    def item_factors_(self) -> pd.DataFrame:
        """Each item's bias and mean factors, group offsets included."""
        return self.sound_model_.items.factor_frame()


def check_is_stored(ratings: Any, client: Any) -> None:
    if client is not None and not (isinstance(ratings, Ratings) and ratings.by_user.is_stored):
        raise InputError("A cluster's workers read the ratings from a store. Make one with fastmc.prepare.")
