"""What a caller says about its files of ratings."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, fields, replace
from typing import Any, Literal

from fastmc.data.columns import ROLES, TRIPLE, Request
from fastmc.data.meaning import Meaning
from fastmc.errors import ArgumentError, InputError, check_whole, shown
from fastmc.io.readers.source import Dialect


@dataclass(frozen=True)
class ReadingOptions:
    """The options that `read_ratings` describes."""

    layout: Literal["long", "wide"] = "long"
    user: Hashable | None = None
    item: Hashable | None = None
    rating: Hashable | None = None
    time: Hashable | None = None
    time_format: str | None = None
    skip: Any = None
    skip_rows: int = 0
    likes: Iterable[Any] | None = None
    dislikes: Iterable[Any] | None = None
    missing: Iterable[Any] | None = None
    levels: Iterable[Any] | None = None
    sheet: str | int | None = None
    sep: str | None = None
    encoding: str = "utf-8"
    header: bool | None = None
    model: Any = None

    def __post_init__(self) -> None:
        if not isinstance(self.header, bool | None):  # in pandas, 0 means that there is a header
            raise ArgumentError("header", f"must be True or False, not {shown(self.header)}.")
        check_whole("skip_rows", self.skip_rows, 0)
        if self.model is not None and not hasattr(type(self.model), "model_"):
            raise ArgumentError(
                "model", f"must be a fitted model, not {shown(self.model)}. Open a file with fastmc.load."
            )

    @property
    def request(self) -> Request:
        request = Request(TRIPLE) if self.model is None else self.model.model_.conventions.request()
        meaning = Meaning(self.likes, self.dislikes, self.missing, self.levels, is_from_model=self.model is not None)
        if self.likes is None and self.dislikes is None and self.levels is None:
            meaning = replace(request.meaning, missing=meaning.missing or request.meaning.missing)
        named = {role: getattr(self, role) for role in ROLES}
        return replace(request, named=named, time_format=self.time_format, meaning=meaning)

    @property
    def dialect(self) -> Dialect:
        return Dialect(self.sep, self.encoding, self.header, self.sheet, self.layout, self.skip, self.skip_rows)

    def allow_only(self, *names: str, reason: str) -> None:
        """Refuse the other options, which would be ignored."""
        for option in fields(self):
            value = getattr(self, option.name)
            is_set = value is not None if option.default is None else value != option.default
            if is_set and option.name not in names:
                flag = option.name.replace("_", "-")
                raise InputError(f"{reason}, so {option.name}= (--{flag}) does not apply. Leave it out.")
