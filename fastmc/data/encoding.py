"""How groups and features become covariates. A fit decides it once, and later tables are read the same way."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fastmc._typing import Array
from fastmc.data import feature_cells
from fastmc.data.array_ops import offsets
from fastmc.data.attributes import FEATURE, GROUPS
from fastmc.data.rows import SparseRows
from fastmc.data.times import TimeReader
from fastmc.errors import InputError, shown
from fastmc.kernels.arrays import aligned_zeros, padded_width

NUMBERS = "numbers"
MAX_NUMBERS = 2048
LABEL_KINDS = "category", "tags"
FEATURE_KINDS = ("number", "date", "embedding", *LABEL_KINDS)
REASONS_TO_DROP = "empty", "constant", "unique"
_MAX_MAGNITUDE = 1e150  # the square of much more would overflow
_MAX_DEVIATIONS = 5.0  # standard deviations; beyond them, a linear effect cannot be trusted


@dataclass(frozen=True)
class Reading:
    """How a fit took one column."""

    kind: str  # one of FEATURE_KINDS
    size: int = 1  # the number of labels, or the length of an embedding
    dropped: str | None = None  # one of REASONS_TO_DROP, if the column tells the rated ids nothing
    decimal_comma: bool = False
    day_first: bool | None = None  # for dates such as 13/01/2024

    def number_names(self, name: str) -> list[str]:
        if self.kind == "embedding":
            return [f"{name}[{position}]" for position in range(self.size)]
        return [] if self.kind in LABEL_KINDS else [name]


class FeatureUse(NamedTuple):
    """A row of the report on a fit's features."""

    side: str
    feature: str
    kind: str
    size: int
    dropped: str | None

    def __str__(self) -> str:
        start = f"{self.side} feature {shown(self.feature)}"
        if self.dropped is not None:
            reasons = {
                "empty": f"it is empty for every rated {self.side}",
                "constant": f"it is the same for every rated {self.side}",
                "unique": f"it holds labels, and no two rated {self.side}s share one",
            }
            return f"{start}: dropped, as {reasons[self.dropped]}"
        if self.kind in ("number", "date"):
            return f"{start}: {self.kind}"
        return f"{start}: {self.kind} ({self.size:,} {'numbers' if self.kind == 'embedding' else 'labels'})"


@dataclass(frozen=True)
class Encoding:
    """Labels become memberships, and numbers are put on a common scale."""

    labels: dict[str, list[str]]
    numbers: dict[str, tuple[float, float]]  # centre and spread
    recorded: dict[str, Reading] = field(default_factory=dict)  # by column; empty in the models of 0.3.0

    @classmethod
    def learned_from(cls, table: pd.DataFrame) -> "Encoding":
        labels = {}
        numbers: dict[str, tuple[float, float]] = {}
        readings = {}
        for name in map(str, table.columns):
            reading, values = (Reading("category"), None) if name == GROUPS else _first_reading(table[name], name)
            if values is None:
                readings[name], labels[name] = _learned_labels(table[name], name)
            else:
                readings[name] = replace(reading, dropped=_reason_to_drop(values))
                scales = map(_centre_and_spread, _checked(values, name).T)
                numbers.update(zip(reading.number_names(name), scales, strict=True))
        if len(numbers) > MAX_NUMBERS:
            raise InputError(
                f"The features hold {len(numbers):,} numbers for each id; the limit is {MAX_NUMBERS:,}. Give fewer."
            )
        return cls(labels, numbers, readings)

    @property
    def readings(self) -> dict[str, Reading]:
        if self.recorded:
            return self.recorded
        readings = {name: Reading("category", len(known)) for name, known in self.labels.items()}
        return readings | dict.fromkeys(self.numbers, Reading("number"))

    @property
    def names(self) -> set[str]:
        """The columns that a table must have."""
        return set(self.readings)

    @property
    def width(self) -> int:
        """The number of columns that hold the numbers, with padding."""
        return padded_width(len(self.numbers))

    def check_columns(self, given: Iterable[Hashable], side: str) -> None:
        """Refuse a later table that has other columns than the fit's."""
        names = set(map(str, given))
        if names != self.names or not names:
            raise InputError(
                f"The model was fitted with {_listed(self.names)} for each {side}, and is now "
                f"given {_listed(names)}. Give the same ones, or fit a new model."
            )

    def feature_uses(self, side: str) -> list[FeatureUse]:
        return [
            FeatureUse(side, name.removeprefix(FEATURE), reading.kind, reading.size, reading.dropped)
            for name, reading in self.readings.items()
            if name != GROUPS
        ]

    def covariates(self, table: pd.DataFrame) -> dict[str, SparseRows | Array]:
        """An empty number counts as the mean, and an empty or new label as none."""
        readings = self.readings
        covariates: dict[str, SparseRows | Array] = {}
        for name, known in self.labels.items():
            column = table[name]
            covariates[name] = _memberships(_as_tags(column, known) if readings[name].kind == "tags" else column, known)
        if self.numbers:
            covariates[NUMBERS] = self._scaled_numbers(table)
        return covariates

    def _scaled_numbers(self, table: pd.DataFrame) -> Array:
        numbers = aligned_zeros(len(table), self.width)
        positions = {name: position for position, name in enumerate(self.numbers)}
        for name, reading in self.readings.items():
            if reading.kind in LABEL_KINDS or reading.dropped or table[name].isna().all():
                continue
            matrix = self._numbers_as_fitted(table[name], name, reading)
            for number_name, values in zip(reading.number_names(name), matrix.T, strict=False):
                centre, spread = self.numbers[number_name]
                scaled = np.nan_to_num((values - centre) / spread)
                numbers[:, positions[number_name]] = scaled.clip(-_MAX_DEVIATIONS, _MAX_DEVIATIONS)
        return numbers

    def _numbers_as_fitted(self, column: "pd.Series[Any]", name: str, reading: Reading) -> Array:
        if isinstance(column.dtype, pd.CategoricalDtype):
            column = column.astype(object)
        if reading.kind == "embedding":
            values = feature_cells.vectors(column, name, are_expected=True)
            if values is None or values.shape[1] not in (0, reading.size):
                raise _other_values_error(name, f"lists of {reading.size:,} numbers")
            return _checked(values, name)
        values = _any_numbers(column, reading) if reading.kind == "number" else None
        may_be_dates = reading.kind == "date" or not self.recorded  # 0.3.0 kept dates among the numbers
        if values is None and may_be_dates:
            values = feature_cells.date_seconds(column, TimeReader(day_first=reading.day_first))
        if values is None:
            raise _other_values_error(name, f"{reading.kind}s")
        return _checked(values, name)


def _first_reading(column: "pd.Series[Any]", name: str) -> tuple[Reading, Array | None]:
    """What a column holds, and the numbers for it. They are None for labels."""
    if isinstance(column.dtype, pd.CategoricalDtype) or feature_cells.are_words(column):
        return Reading("category"), None
    if (numbers := feature_cells.typed_numbers(column)) is not None:
        return Reading("number"), numbers
    if feature_cells.has_text(column):
        texts = feature_cells.as_texts(column)
        decimal_comma = feature_cells.has_decimal_commas(texts)
        numbers = feature_cells.spelled_numbers(texts, decimal_comma)
        if numbers is not None and not feature_cells.has_leading_zeros(texts) and not _are_codes(column):
            return Reading("number", decimal_comma=decimal_comma), numbers
        if numbers is None and (word := feature_cells.stray_word(texts)) is not None:
            raise InputError(
                f"The {name} holds numbers, and also {shown(word)}. Fix that cell, or leave it empty. "
                'If these are labels, cast the column to "category".'
            )
    time_reader = TimeReader()
    if (seconds := feature_cells.date_seconds(column, time_reader)) is not None:
        return Reading("date", day_first=time_reader.day_first), seconds
    if (vectors := feature_cells.vectors(column, name)) is not None:
        return Reading("embedding", vectors.shape[1]), vectors
    return Reading("category"), None


def _are_codes(column: "pd.Series[Any]") -> bool:
    """Plain digits that the caller keeps as text are codes, unless most differ: as labels they would tell nothing."""
    cells = column.dropna()
    if feature_cells.cell_kind(cells) != "string":
        return False
    return bool(cells.str.isdecimal().all()) and 2 * cells.nunique() <= len(cells)


def _any_numbers(column: "pd.Series[Any]", reading: Reading) -> Array | None:
    if feature_cells.cell_kind(column) == "boolean":
        column = column.astype("boolean")
    numbers = feature_cells.typed_numbers(column)
    if numbers is not None or not feature_cells.has_text(column):
        return numbers
    texts = feature_cells.as_texts(column)
    return feature_cells.spelled_numbers(texts, reading.decimal_comma or feature_cells.has_decimal_commas(texts))


def _checked(values: Array, name: str) -> Array:
    """The numbers as a matrix with a row for each id."""
    if (np.abs(values) > _MAX_MAGNITUDE).any():
        raise InputError(f"The {name} has an infinite value. Fix it, or leave it empty.")
    return values.reshape(len(values), -1)


def _other_values_error(name: str, held: str) -> InputError:
    return InputError(f"The {name} held {held} when the model was fitted, and now holds other values. Give {held}.")


def _reason_to_drop(values: Array) -> str | None:
    if np.isnan(values).all():
        return "empty"
    return None if (np.fmax.reduce(values) > np.fmin.reduce(values)).any() else "constant"


def _centre_and_spread(values: Array) -> tuple[float, float]:
    values = values[~np.isnan(values)]
    if not len(values):
        values = np.zeros(1)
    if np.isin(values, (0, 1)).all():  # dividing by its deviation would make a rare flag huge
        return float(values.mean()), 0.5
    return float(values.mean()), float(values.std()) or 1.0


def _learned_labels(column: "pd.Series[Any]", name: str) -> tuple[Reading, list[str]]:
    _, codes, texts = feature_cells.labels_of(column)
    counts = np.bincount(codes, minlength=len(texts))
    min_count = 1 if name == GROUPS else 2  # a label that one row has says nothing of any other row
    known = sorted(texts[counts >= min_count])
    dropped = None
    if not known:
        dropped = "unique" if len(codes) else "empty"
    elif (counts == len(column)).all():
        dropped = "constant"
    return Reading("tags" if feature_cells.has_lists(column) else "category", len(known), dropped), known


def _as_tags(column: "pd.Series[Any]", known: list[str]) -> "pd.Series[Any]":
    """The fit may have read "Action|Comedy" from a file, as two tags."""
    whole = set(known)
    return column.astype(object).map(lambda cell: cell.split("|") if type(cell) is str and cell not in whole else cell)


def _memberships(column: "pd.Series[Any]", known: list[str]) -> SparseRows:
    """For each row, which of the known labels it has."""
    rows, codes, texts = feature_cells.labels_of(column)
    labels = pd.Index(known, dtype=object).get_indexer(pd.Index(texts, dtype=object))[codes]
    is_known = labels >= 0
    indptr = offsets(np.bincount(rows[is_known], minlength=len(column)))
    return SparseRows(indptr, labels[is_known].astype(np.uint32), np.zeros(indptr[-1], np.uint8), len(known))


def _listed(names: set[str]) -> str:
    return ", ".join(sorted(names)) or "no groups or features"
