"""A feature means the same however it is spelled, and its ids are found or asked for."""

import datetime
import decimal
import json
import logging
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from typer.testing import CliRunner

import fastmc
from fastmc import GS1MC, InputError
from fastmc.cli import app
from fastmc.data.encoding import NUMBERS, Encoding
from fastmc.io.readers.by_id import read_attributes, read_titles

STEPS = np.arange(40) * 37 % 101 * 30 + 1
PRICES = STEPS + 0.25
DAYS = [datetime.date(2001, 1, 1) + datetime.timedelta(int(step)) for step in STEPS]
VECTORS = [[price, 0.5] for price in PRICES.tolist()]
COMMA_FOR_POINT = str.maketrans(",.", ".,")

SPELLINGS = {
    "decimal": ("number", [decimal.Decimal(price) for price in PRICES]),
    "thousands": ("number", [f"{price:,.2f}" for price in PRICES]),
    "whole thousands": ("number", [f"{step:,}" for step in STEPS]),
    "decimal commas": ("number", [f"{price:,.2f}".translate(COMMA_FOR_POINT) for price in PRICES]),
    "dollars": ("number", [f"${price:,.2f}" for price in PRICES]),
    "wide digits": ("number", [str(price).replace("1", "\uff11") for price in PRICES]),
    "spaces": ("number", [f"{price:,.2f}".replace(",", "\u202f") for price in PRICES]),
    "digits": ("number", list(map(str, STEPS))),
    "date": ("date", DAYS),
    "ISO date": ("date", list(map(str, DAYS))),
    "ISO time": ("date", [f"{day}T09:30:00+02:00" for day in DAYS]),
    "day first": ("date", [f"{day:%d/%m/%Y}" for day in DAYS]),
    "list": ("embedding", VECTORS),
}


@pytest.fixture(scope="module")
def ratings():
    random = np.random.default_rng(0)
    users, items = np.nonzero(random.random((60, 30)) < 0.6)
    liked = random.logistic(size=len(items)) < (STEPS[items] - 1500) / 500
    return pd.DataFrame({"user": users, "shelf_code": items, "rating": liked.astype(int)})


def fitted(ratings, features):
    return GS1MC(rank=1, max_iter=3).fit(ratings, item_features=features)


def biases(model):
    return model.item_factors_.bias.sort_index()


@pytest.mark.parametrize("container", ["pandas", "arrow types", "arrow", "polars", "csv", "parquet", "jsonl"])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_model(ratings, spelling, container, tmp_path):
    kind, cells = SPELLINGS[spelling]
    frame = pd.DataFrame({"x": cells, "shelf_code": range(40)})[::-1].reset_index(drop=True)
    path = tmp_path / f"items.{container}"
    if container == "csv":
        frame.to_csv(path, index=False)
    elif container == "parquet":
        frame.to_parquet(path)
    elif container == "jsonl":
        path.write_text("\n".join(json.dumps(row, default=str) for row in frame.to_dict("records")))
    elif container == "arrow types":
        frame = pa.table(frame).to_pandas(types_mapper=pd.ArrowDtype)
    elif container != "pandas":
        frame = pa.table(frame) if container == "arrow" else pl.from_arrow(pa.table(frame))
    model = fitted(ratings, read_attributes(path, "item", id_name="shelf_code") if path.exists() else frame)
    assert model.features_[["feature", "kind"]].to_numpy().tolist() == [["x", kind]]
    assert_allclose(biases(model), biases(fitted(ratings, pd.DataFrame({"x": PRICES}))), atol=1e-3)


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (["10", "20"] * 3, "category"),
        (["01", "02", "03"], "category"),
        (["2020-01-01", "soon"], "category"),
        (pd.Categorical([0.5, 1.5]), "category"),
        ([b"\xff", b"\xfe"], "category"),
        ([1.5, "2.5"], "number"),
        ([[1, 2], [2, 3]], "tags"),
        ([["a"], []], "tags"),
        ([[0, 1, 0], [1, 1, 0]], "embedding"),
        ([[0.5, 1], None, []], "embedding"),
        (["1,250", None, "NA", "7"], "number"),
        (pd.period_range("2020-01", periods=3, freq="M"), "date"),
    ],
)
def test_kinds(cells, kind):
    assert Encoding.learned_from(pd.DataFrame({"x": cells})).readings["x"].kind == kind


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_saved_model_folds_in_as_it_was_fitted(ratings, spelling, tmp_path):
    frame = pd.DataFrame({"shelf_code": range(40), "x": SPELLINGS[spelling][1]})
    fitted(ratings, frame[:30]).save(tmp_path / "model.fastmc")
    model = fastmc.load(tmp_path / "model.fastmc")
    assert model.features_.kind.tolist() == [SPELLINGS[spelling][0]]
    later = model.fold_in(item_features=frame[30:].reset_index(drop=True))
    assert_allclose(biases(later), biases(fitted(ratings, frame)), atol=1e-5)


def test_a_later_table_does_not_change_the_reading():
    encoding = Encoding.learned_from(pd.DataFrame({"x": ["0,5", "2,0"], "y": ["1.5", "big"]}).loc[[0, 1, 0, 1]])
    later = encoding.covariates(pd.DataFrame({"x": ["1,250"], "y": ["1.5"]}))
    assert later[NUMBERS][0, 0] == 0
    assert later["y"].columns.tolist() == [0]


@pytest.mark.parametrize(("first", "later"), [(PRICES, DAYS), (DAYS, PRICES), (VECTORS, [[0.5]] * 40)])
def test_a_later_table_of_another_kind_is_refused(ratings, first, later):
    with pytest.raises(InputError, match=r"feature x held .* when the model was fitted"):
        fitted(ratings, pd.DataFrame({"x": first})).fold_in(item_features=pd.DataFrame({"x": later}))


def test_an_embedding_has_one_length():
    with pytest.raises(InputError, match="lists of 1 and of 2 numbers"):
        Encoding.learned_from(pd.DataFrame({"x": [[0.5], [0.5, 1.5]]}))


def test_a_stray_word_does_not_turn_numbers_into_labels():
    column = pd.Series([*map(str, PRICES), "about 5"])
    with pytest.raises(InputError, match='holds numbers, and also "about 5"'):
        Encoding.learned_from(column.to_frame("x"))
    assert Encoding.learned_from(column.astype("category").to_frame("x")).readings["x"].kind == "category"


def test_the_ids_of_a_file(tmp_path):
    path = tmp_path / "items.csv"
    path.write_text("price,Shelf Code\n3,7\n4,8\n")
    assert read_attributes(path, "item", id_name="shelf_code").price.to_dict() == {7: 3, 8: 4}
    path.write_text("item,price\n7,3\n8,4\nTotal,7\n")
    with pytest.raises(InputError, match='line 4: "Total" sums up'):
        read_attributes(path, "item")


def test_an_older_model_keeps_its_columns(ratings):
    """0.3.0 took the ids under their own name for a number, and dates for labels. It recorded no readings."""
    frame = pd.DataFrame({"shelf_code": range(40), "day": DAYS[:2] * 20, "time": pd.to_datetime(DAYS)})
    older = frame.astype({"day": "category"}).rename_axis("item")
    model = fitted(ratings, older[:30])
    items = model.model_.items
    model.model_.items = replace(items, encoding=replace(items.encoding, recorded={}))
    assert_allclose(biases(model.fold_in(item_features=frame[30:])), biases(fitted(ratings, older)), atol=1e-5)


@pytest.mark.parametrize("name", ["code", "Unnamed: 0"])
def test_row_numbers_are_no_ids_where_a_column_holds_them(ratings, name):
    frame = pd.DataFrame({name: range(39, -1, -1), "x": PRICES[::-1]})
    with pytest.raises(InputError, match=f'"{name}" could hold them.* Call the right column "item"'):
        fitted(ratings, frame)
    model = fitted(ratings, frame.rename(columns={name: "item"}))
    assert_allclose(biases(model), biases(fitted(ratings, pd.DataFrame({"x": PRICES}))))
    assert len(fitted(ratings, frame.rename_axis("item")).features_) == 2


def test_the_report(ratings, caplog, tmp_path):
    frame = pd.DataFrame({"price": PRICES, "shelf_code": range(40), "aisle": ["a", "b"] * 20, "shop": 7, "note": None})
    frame["title"] = [f"t{number}" for number in range(40)]
    expected = [
        ["item", "price", "number", 1, None],
        ["item", "aisle", "category", 2, None],
        ["item", "shop", "number", 1, "constant"],
        ["item", "note", "number", 1, "empty"],
        ["item", "title", "category", 0, "unique"],
    ]
    with caplog.at_level(logging.INFO, "fastmc"):
        report = fitted(ratings, frame).features_.astype(object)
    assert report.where(report.notna(), None).to_numpy().tolist() == expected
    assert 'item feature "title": dropped' in caplog.text

    ratings.to_csv(tmp_path / "ratings.csv", index=False)
    frame.to_csv(tmp_path / "items.csv", index=False)
    command = ["fit", f"{tmp_path}/ratings.csv", f"--item-features={tmp_path}/items.csv", f"--out={tmp_path}/m.fastmc"]
    assert 'item feature "aisle": category (2 labels)' in CliRunner().invoke(app, command).output
    facts = json.loads(CliRunner().invoke(app, [*command, "--json"]).stdout)
    assert [list(use.values()) for use in facts["model"]["features"]] == expected
    folds = CliRunner().invoke(app, ["evaluate", *command[1:3], "--folds=2", "--json"])
    assert json.loads(folds.stdout)["features"] == facts["model"]["features"]


@pytest.mark.parametrize("time", ["1500282615559", "2017-07-17T16:10Z", "Mon Jul 17 16:10:15 WIB 2017", "7 Jul 2017"])
def test_times_are_no_titles(time, tmp_path):
    path = tmp_path / "titles.csv"
    path.write_text(f"when,comment-id,votes,said\n{time},1,30,More trains\n")
    assert read_titles(path).to_dict() == {1: "More trains"}
    path.write_text(f"when,comment-id,votes\n{time},1,30\n")
    with pytest.raises(InputError, match="--titles-column"):
        read_titles(path)
    assert read_titles(path, column="votes").to_dict() == {1: "30"}
