"""A wide frame means the same in memory, as CSV and as Parquet."""

import numpy as np
import pandas as pd
import pytest

from fastmc import InputError, Ratings, read_ratings
from tests.helpers import triples

STARS = np.random.default_rng(0).integers(1, 6, (12, 4))
ROWS = [(user + 1, item + 101, STARS[user, item]) for user, item in np.ndindex(STARS.shape) if (user + item) % 5]
LONG = pd.DataFrame(ROWS, columns=["user", "item", "rating"])
WIDE = LONG.pivot_table("rating", "user", "item")
NAMED = WIDE.rename(index="u{}".format, columns="i{}".format)


@pytest.fixture(params=["matrix", "csv", "parquet"])
def read(request, tmp_path):
    def read_frame(frame, **options):
        if request.param == "matrix":
            return Ratings.from_matrix(frame, **options)
        path = tmp_path / f"wide.{request.param}"
        getattr(frame, f"to_{request.param}")(path)
        return read_ratings(path, layout="wide", **options)

    return read_frame


@pytest.mark.parametrize("name", ["item", "movieId", "product"])
def test_rows_that_are_named_for_items_are_items(read, name):
    assert triples(read(WIDE.T.rename_axis(name))) == ROWS


def test_the_caller_may_call_those_rows_users(tmp_path):
    WIDE.T.to_csv(tmp_path / "turned.csv")
    ratings = read_ratings(tmp_path / "turned.csv", layout="wide", user="item")
    assert ratings.users.ids.tolist() == [101, 102, 103, 104]


@pytest.mark.parametrize("name", ["All", "overall mean"])
@pytest.mark.parametrize("statistic", ["mean", "sum", "max"])
def test_margins_are_refused(read, name, statistic):
    table = LONG.astype({"user": str, "item": str})
    wide = table.pivot_table("rating", "user", "item", statistic, margins=True, margins_name=name)
    with pytest.raises(InputError, match="margins=True"):
        read(wide)
    assert len(read(wide.iloc[:-1, :-1])) == len(ROWS)


@pytest.mark.parametrize(
    ("name", "statistic"),
    [("Mean", "mean"), ("Total", "sum"), ("Total", "mean"), ("Count", "count"), ("All", "mean"), ("Median", "median")],
)
def test_totals_are_refused(read, name, statistic):
    with pytest.raises(InputError, match=f'summed up in .*"{name}"'):
        read(NAMED.assign(**{name: NAMED.agg(statistic, axis=1)}))
    with pytest.raises(InputError, match=f'"{name}"'):
        read(pd.concat([NAMED, NAMED.agg([statistic]).set_axis([name])]).rename_axis("user"))


def test_a_mean_beside_a_missing_code_is_refused(read):
    sliders = NAMED + np.random.default_rng(0).random(NAMED.shape)
    with pytest.raises(InputError, match="summed up"):
        read(sliders.fillna(99).assign(Mean=sliders.mean(axis=1)), missing=99)


@pytest.mark.parametrize("name", ["Total", "All", "Count"])
def test_an_item_may_have_the_name_of_a_total(read, name):
    expected = sorted((f"u{user}", name if item == 104 else f"i{item}", rating) for user, item, rating in ROWS)
    assert triples(read(NAMED.rename(columns={"i104": name}))) == expected


@pytest.mark.filterwarnings("ignore:The DataFrame has column names of mixed type")
def test_levels_that_name_the_values_are_passed_over_in_parquet(tmp_path):
    path = tmp_path / "unstacked.parquet"
    table = LONG.set_index(["user", "item"])
    for wide in table.unstack(), table.unstack("user"), table.unstack().reset_index():
        wide.to_parquet(path)
        assert triples(read_ratings(path, layout="wide")) == ROWS
    table.assign(seen=1).unstack().to_parquet(path)
    with pytest.raises(InputError, match="2 levels"):
        read_ratings(path, layout="wide")
