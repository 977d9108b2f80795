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

STARS = [1, 2, 3, 4, 5] * 400
HEADER = "user,item,rating\n"


def csv_of(ratings, header=HEADER):
    """Each rating is of another pair."""
    return header + "".join(f"u{row // 7},i{row % 7},{rating}\n" for row, rating in enumerate(ratings))


CASES = [
    # Columns
    Case("two_ratings.csv", "user,item,stars,score\na,x,1,7\nb,y,5,8\n", "could each be", {"rating": "stars"}, TWO),
    Case(
        "no_names.csv",
        "p,q,r,s\na,x,7,1\nb,y,8,5\n",
        "found no user",
        {"user": "p", "item": "q", "rating": "s"},
        TWO,
        {"header": True},
    ),
    Case("long_or_wide.csv", "user,p,q,r\na,1,2,3\nb,5,4,3\n", "found no item", {"layout": "wide"}, 6),
    Case("looks_wide.csv", "user,p,q\na,1,2\nb,5,4\nc,3,3\n", "looks wide", {"layout": "wide"}, 6),
    Case("looks_wide_is_long.csv", "user,p,q\na,1,2\nb,5,4\nc,3,3\n", "looks wide", {"item": "p"}, 3),
    Case("misspelled.csv", HEADER + "a,x,1\nb,y,5\n", "no column is called", {"item": "item"}, TWO, {"item": "itme"}),
    Case(
        "misspelled_skip.csv",
        "user,item,rating,z\na,x,1,0\nb,y,5,0\n",
        "no column is",
        {"skip": "z"},
        TWO,
        {"skip": "y"},
    ),
    Case("same_name.csv", "user,item,r,r\na,x,1,7\nb,y,5,8\n", "several columns", {"rating": 2}, TWO, {"rating": "r"}),
    Case(
        "times.csv",
        "a,x,1700000000123,1\nb,y,1700000005000,5\n",
        "holds no times",
        {"user": 0, "item": 1, "rating": 3},
        TWO,
    ),
    Case(
        "day_numbers.csv",
        "user,item,clicked\na,x,45000.14\nb,y,45003.5\n",
        "looks like times",
        {"rating": "clicked"},
        2,
    ),
    Case(
        "by_hour",
        lambda path: pd.DataFrame(TWO, columns=["user", "item", "hour"]).to_parquet(path, partition_cols=["hour"]),
        'partition key "hour" would become the rating',
        {"rating": "hour"},
        TWO,
    ),
    Case("only_times.csv", "a,x,1700000000\nb,y,1700000500\n", "looks like times", {"rating": 2}, 2),
    Case(
        "mean_of_item.csv",
        "user,item,rating,my_rating\na,x,2.5,1\nb,x,2.5,4\na,y,3.5,2\nb,y,3.5,5\n",
        'one value for each item, and "my_rating"',
        {"rating": "my_rating"},
        [("a", "x", 1), ("a", "y", 2), ("b", "x", 4), ("b", "y", 5)],
    ),
    Case("mean_of_user.csv", csv_of(row // 7 % 5 for row in range(140)), "each user", {"rating": "rating"}, 140),
    Case(
        "unnamed.csv",
        "user,item,score,\na,x,1,5\nb,x,5,1\na,y,5,5\nb,y,1,1\n",
        "column 3 has no name",
        {"rating": 3},
        4,
    ),
    Case(
        "other_order.csv",
        "".join(f"u{row % 2},{row % 3},{5000 + row}\n" for row in range(30)),
        "24 of 30 rows repeat",
        {"user": 0, "item": 2, "rating": 1},
        30,
    ),
    Case(
        "other_time.csv",
        "user,item,rating,seen\na,x,1,2024-05-01\na,x,3,2024-01-01\nb,y,5,2024-01-01\n",
        '"seen" looks like times',
        {"time": "seen"},
        TWO,
    ),
    Case(
        "two_times.csv",
        "user,item,rating,date,time\na,x,1,9,1\na,x,3,8,2\nb,y,5,7,3\n",
        "could each be the time",
        {"time": "date"},
        TWO,
    ),
    Case(
        "nested.jsonl",
        "".join(
            f'{{"user": "a", "item": "x", "rating": {rating}, "tags": [1, 2], "seen": {time}}}\n'
            for rating, time in ((1, 1_700_000_900), (3, 1_700_000_000))
        ),
        '"seen" looks like times',
        {"time": "seen"},
        TWO[:1],
    ),
    Case("text_rating.csv", "user,item,vote,n\na,x,meh,1\nb,y,wow,5\n", "not a number", {"rating": "n"}, TWO),
    # Values and words
    Case("stray.csv", csv_of([*STARS, 0]), r"slips: 0 \(1\)", {"missing": 0}, 2000, fits=True),
    Case("rare_end.csv", csv_of([*STARS, 0]), r"slips: 0 \(1\)", {"like_at": 3}, 2001, fits=True),
    Case("codes.csv", csv_of([1, 2, 3, 5, 98, 99]), r"98 \(1\), 99", {"missing": [98, 99]}, 4, fits=True),
    Case("uneven.csv", csv_of([1, 6, 9] * 40), "like codes", {"likes": 1, "dislikes": 6, "missing": 9}, 80, fits=True),
    Case("plays.csv", csv_of(3000 // n for n in range(20, 3000)), "long tail", {"like_at": 3}, 2980, fits=True),
    Case(
        "words.csv",
        HEADER + "a,x,bad\nb,y,good\n",
        "not a number",
        {"levels": ["bad", "good"]},
        [("a", "x", 1), ("b", "y", 2)],
    ),
    Case("two_words.csv", HEADER + "a,x,bad\nb,y,good\n", "not a number", {"likes": "good", "dislikes": "bad"}, 2),
    Case(
        "no_level.csv", csv_of(["strongly agree", "disagree", "unsure"]), "none of the levels", {"missing": "unsure"}, 2
    ),
    Case("no_code.csv", csv_of([1, 6, 9]), "in none of", {"missing": 9}, 2, {"likes": 1, "dislikes": 6}),
    Case("likes_alone.csv", csv_of([1, 6]), "together", {"dislikes": 6}, 2, {"likes": 1}),
    Case(
        "wide_words.csv",
        "user,p,q\na,low,top\nb,mid,low\n",
        "not a number",
        {"levels": ["low", "mid", "top"]},
        4,
        {"layout": "wide"},
    ),
    Case("latin.csv", (HEADER + "é,x,1\nb,y,5\n").encode("latin-1"), "not utf-8", {"encoding": "latin-1"}, 2),
    Case("tilde.csv", "user~item~rating\na~x~1\nb~y~5\n", "no row has two cells", {"sep": "~"}, TWO),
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
    Case("counts.txt", "%users 2 2\na x 1\nb y 5\n", "a comment or data", {"skip_rows": 1}, TWO),
    Case("made_by.csv", "# by Ann, version, 2\na,p,1\nb,q,5\n", "a comment or data", {"skip_rows": 1}, 2),
    Case("odd_row.csv", "%c,747,2\na,p,1\nb,q,5\n", "a comment or data", {"header": False}, 3),
    Case("note.csv", "# note: item, user, rating\na,p,1\n", "header or a comment", {"header": False}, [("a", "p", 1)]),
    Case("told.csv", "# rows hold item, user, rating\nx,a,1\ny,b,5\n", "header or a comment", {"header": True}, TWO),
    Case(
        "compact_dates.csv",
        "user,item,rating,date\na,x,1,01022024\na,x,5,02012024\nb,y,5,03012024\n",
        "could be 2024-02-01 or 2024-01-02",
        {"time_format": "%d%m%Y"},
        TWO,
    ),
    Case("questions.csv", "id,x,y\nWho?,X?,Y?\na,1,\nb,,5\n", "text and no ratings", {"skip_rows": 1}, TWO, WIDE),
    Case("side.csv", "side,x,y\nleft,y,n\nleft,n,y\nfar,y,y\n", "only text in", {"skip": ["side"]}, 6, WIDE),
    Case("word.csv", "who,what,like\na,x,like\nb,y,dislike\n", "a header or a rating", {"header": True}, 2),
    Case("mixed.csv", "id,x,y,z\na,1,,2\nb,,5,?\n", "leave the column out", {"skip": ["z"]}, TWO, WIDE),
    Case("unnamed.csv", "id,x,y,\na,1,,2\nb,,5,2\n", "no name to the ratings", {"skip": [3]}, TWO, WIDE),
    Case("total.csv", "id,x,y,Total\na,1,,1\nb,,5,5\n", "summed up", {"skip": ["Total"]}, TWO, WIDE),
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
