"""Builds one text for each of many users at once."""

from typing import Any

import numpy as np
import pandas as pd

from fastmc._typing import Array


def join_texts(*parts: str | Array) -> Array:
    """Join constant texts with arrays of ids or numbers, element by element. Floats keep three digits."""
    texts: Any = ""
    for part in parts:
        texts = texts + (part if isinstance(part, str) else _as_texts(part))
    return np.asarray(texts, object)


def default_reasons(judged: Array, why_not_judged: str) -> Array:
    """The reason of each user, as long as that user is not flagged."""
    texts = np.array([f"not judged: {why_not_judged}", "the tests found nothing against this account"], object)
    return texts[judged.astype(np.intp)]


def _as_texts(values: Array) -> Array:
    codes, distinct = pd.factorize(values, use_na_sentinel=False)  # each distinct value is formatted only once
    to_text = "{:.3g}".format if values.dtype.kind == "f" else str
    return np.fromiter(map(to_text, distinct.tolist()), object)[codes]
