"""What a caller says about its files of ratings."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, fields, replace
from typing import Any, Literal

from fastmc.data.columns import NAMED_ROLES, Request
from fastmc.data.meaning import Meaning
from fastmc.data.ratings import Ratings
from fastmc.errors import ArgumentError, InputError, check_whole, shown
from fastmc.io.readers.source import Dialect


@dataclass(frozen=True)
class ReadingOptions:
    """The options that `read_ratings` describes."""

    implicit: bool = False
    layout: Literal["long", "wide"] = "long"
    user: Hashable | None = None
    item: Hashable | None = None
    rating: Hashable | None = None
    count: Hashable | None = None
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
        named = {role: getattr(self, role) for role in NAMED_ROLES}
        meaning = Meaning(self.likes, self.dislikes, self.missing, self.levels, is_implicit=self.implicit)
        if self.model is None:
            return Request.for_fitting(meaning, named, self.time_format)
        usual = self.model.model_.conventions.request()
        if self.implicit and not usual.is_implicit:
            raise InputError("The model was fitted to likes and dislikes, so implicit= (--implicit) does not apply.")
        meaning = replace(meaning, is_from_model=True, is_implicit=usual.is_implicit)
        if self.likes is None and self.dislikes is None and self.levels is None:
            meaning = replace(usual.meaning, missing=meaning.missing or usual.meaning.missing)
        request = Request.for_fitting(meaning, named, self.time_format)
        return replace(request, hints=usual.hints, day_first=usual.day_first)

    @property
    def dialect(self) -> Dialect:
        return Dialect(self.sep, self.encoding, self.header, self.sheet, self.layout, self.skip, self.skip_rows)

    def applied_to(self, ratings: Ratings, reason: str) -> Ratings:
        """Ratings that have been read already, as the model or `implicit` takes them. Other options are refused."""
        self.allow_only("model", "implicit", reason=reason)
        return ratings if self.model is None and not self.implicit else ratings.with_meaning(self.request.meaning)

    def allow_only(self, *names: str, reason: str) -> None:
        """Refuse the other options, which would be ignored."""
        for option in fields(self):
            value = getattr(self, option.name)
            is_set = value is not None if option.default is None else value != option.default
            if is_set and option.name not in names:
                flag = option.name.replace("_", "-")
                raise InputError(f"{reason}, so {option.name}= (--{flag}) does not apply. Leave it out.")
