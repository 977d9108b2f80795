"""Every refusal offers an option that then works: read, apply the advice, and read again.

To add a refusal, add a `Case` to `CASES`.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

import pandas as pd
import pytest
from typer.testing import CliRunner

import fastmc
from fastmc.cli import app
from tests.helpers import triples

FIT_OPTIONS = "like_at", "scale"


@dataclass(frozen=True)
class Case:
    name: str  # of the file
    content: str | bytes | Callable  # a function writes the file, or folder, at the path that it is given
    cause: str  # a pattern for the refusal
    advice: dict  # the refusal must name each of these options, which are then applied
    expected: list | int  # the sorted (user, item, rating), or their number
    options: dict = field(default_factory=dict)  # given from the start
    fits: bool = False  # whether the refusal comes only with the rule for likes

    def write(self, folder):
        path = folder / self.name
        if callable(self.content):
            self.content(path)
        else:
            path.write_bytes(self.content.encode() if isinstance(self.content, str) else self.content)
        return path

    def check(self, ratings):
        assert (len(ratings) if isinstance(self.expected, int) else triples(ratings)) == self.expected


TWO = [("a", "x", 1), ("b", "y", 5)]
WIDE = {"layout": "wide"}

CASES = [
    # Columns
    Case("two_ratings.csv", "user,item,stars,score\na,x,1,7\nb,y,5,8\n", "could each be", {"rating": "stars"}, TWO),
    # Values and words
    # Text and wide files
    Case(
        "swappable_dates.csv",
        "user,item,rating,date\na,x,1,01/02/2024\na,x,5,02/01/2024\nb,y,5,03/01/2024\n",
        "could be 2024-02-01 or 2024-01-02",
        {"time_format": "%d/%m/%Y"},
        TWO,
    ),
    Case(
        "odd_dates.csv",
        "user,item,rating,date\na,x,1,2024 day 40\na,x,5,2024 day 9\nb,y,5,2024 day 9\n",
        "is not clear",
        {"time_format": "%Y day %j"},
        TWO,
    ),
    Case("questions.csv", "id,x,y\nWho?,X?,Y?\na,1,\nb,,5\n", "text and no ratings", {"skip_rows": 1}, TWO, WIDE),
    Case("side.csv", "side,x,y\nleft,y,n\nleft,n,y\nfar,y,y\n", "only text in", {"skip": ["side"]}, 6, WIDE),
    Case("unnamed.csv", "id,x,y,\na,1,,2\nb,,5,2\n", "no name to the ratings", {"skip": [3]}, TWO, WIDE),
    Case("unnamed_kept.csv", "id,x,,\na,1,2,\nb,5,2,\n", "no name to the ratings", {"skip": []}, 4, WIDE),
    # Parquet and Arrow
    Case(
        "partitioned",
        lambda path: (
            pd.DataFrame(TWO, columns=["user", "shop", "rating"])
            .assign(land="de")
            .to_parquet(path, partition_cols=["shop"])
        ),
        'no item column among .*"shop"',
        {"item": "shop"},
        TWO,
    ),
    # Matrices
]

each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)


def flag(name, value):
    return f"--{'no-' if value is False else ''}{name.replace('_', '-')}"


def flags(options):
    """The options as the command line spells them."""
    words = []
    for name, value in options.items():
        if isinstance(value, bool):
            words.append(flag(name, value))
        elif isinstance(value, tuple):
            words += [flag(name, value), *map(str, value)]
        else:
            words.append(f"{flag(name, value)}={','.join(map(str, value)) if isinstance(value, list) else value}")
    return words


def read(case, path, options, store):
    reading = {name: value for name, value in options.items() if name not in FIT_OPTIONS}
    ratings = fastmc.read_ratings(path, **reading) if store is None else fastmc.prepare(path, store, **reading)
    if case.fits:
        fitting = {name: value for name, value in options.items() if name in FIT_OPTIONS}
        fastmc.GS1MC(rank=1, max_iter=1, **fitting).fit(ratings)
    return ratings


@each_case
@pytest.mark.parametrize("as_store", [False, True], ids=["memory", "store"])
def test_the_advice_works_in_python(case, as_store, tmp_path):
    path = case.write(tmp_path)
    store = tmp_path / "store" if as_store else None
    with pytest.raises(fastmc.InputError, match=case.cause) as refusal:
        read(case, path, case.options, store)
    assert set(case.advice) <= set(re.findall(r"(\w+)=", str(refusal.value)))
    case.check(read(case, path, case.options | case.advice, store))


def info(path, options):
    return CliRunner().invoke(app, ["info", str(path), *flags(options)])


@each_case
def test_the_advice_works_on_the_command_line(case, tmp_path):
    path = case.write(tmp_path)
    refusal = info(path, case.options)
    assert "scale: unclear" in refusal.stdout if case.fits else refusal.exit_code == 2
    assert {flag(*option) for option in case.advice.items()} <= set(re.findall(r"--[\w-]+", refusal.output))

    result = info(path, case.options | case.advice)
    assert result.exit_code == 0, result.output
    n_ratings = case.expected if isinstance(case.expected, int) else len(case.expected)
    assert result.stdout.startswith(f"{n_ratings:,} ratings")
    assert not case.fits or "scale: unclear" not in result.stdout
