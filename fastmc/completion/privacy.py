"""What a model gives up when it is saved without who rated what."""

from dataclasses import replace

from fastmc.completion.model import Model
from fastmc.runtime.workers import Workers


def without_history(model: Model, workers: Workers) -> Model:
    return replace(model, history=None, times=None, known_pattern=model.pattern(workers))
