"""The forms of `candidates=` and `exclude=`, in Python and in the command."""

import io
import os
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from fastmc import GS1MC, InputError, Ratings

USERS = ["u1", "u2"]


@pytest.fixture(scope="module")
def numbered_model(train):
    """Its users and items are numbers, so any column of small integers looks like ids."""
    return GS1MC(max_iter=2).fit(train.assign(user=train.user.str[1:].astype(int), item=train.item.str[1:].astype(int)))


def best_items(model, users):
    """The two best items of each user."""
    return model.recommend(users, 2).item.unique().tolist()


def assert_same_lists(lists, expected):
    assert lists[["user", "item"]].to_numpy().tolist() == expected[["user", "item"]].to_numpy().tolist()


def without_items(model, users, items):
    lists = model.recommend(users, 120)
    return lists[~lists.item.isin(items)]


def without_pairs(model, users, pairs):
    lists = model.recommend(users, 120)
    return lists[[pair not in pairs for pair in zip(lists.user, lists.item, strict=True)]]


def test_candidates_and_exclusions_combine(model):
    ranked = model.recommend("u1", 200).item.tolist()
    every_second = ranked[::2]
    assert model.recommend("u1", 3, candidates=["unknown", *every_second[::-1]]).item.tolist() == every_second[:3]
    assert model.recommend("u1", 3, exclude=[*ranked[:2], "unknown"]).item.tolist() == ranked[2:5]
    assert model.recommend("u1", 3, candidates=ranked[:3], exclude=ranked[1]).item.tolist() == [ranked[0], ranked[2]]


def test_too_few_candidates_make_an_empty_list(model, train):
    assert model.recommend("u1", candidates=set(train.item[train.user == "u1"])).empty
    assert model.recommend("u1", candidates=[]).empty


def test_pairs_are_excluded_for_unknown_users_too(model):
    for_known = model.recommend("u1", 2).item.tolist()
    for_new = model.recommend("new", 2).item.tolist()
    pairs = [("u1", for_known[0]), ("u2", for_known[1]), ("new", for_new[0]), ("u1", "unknown")]
    lists = model.recommend(["u1", "new", "other"], 1, exclude=pairs)
    assert lists.item.tolist() == [for_known[1], for_new[1], for_new[0]]
    assert model.recommend("new", 1, exclude={"new": for_new[0]}).item.tolist() == [for_new[1]]


ITEM_FORMS = {
    "item and title": lambda items: pd.DataFrame({"item": items, "title": "Tea"}),
    "title and item": lambda items: pd.DataFrame({"title": "Tea", "item": items}),
    "item and stock": lambda items: pd.DataFrame({"item": items, "stock": 1}),
    "id and stock": lambda items: pd.DataFrame({"id": items, "stock": 1}),
    "several facts": lambda items: pl.DataFrame({"productId": items, "stock": 2, "price": 0.5, "rating": 4}),
    "tags": lambda items: pd.DataFrame({"item": items, "tags": [["hot"]] * len(items)}),
    "indexed by item": lambda items: pd.DataFrame({"item": items, "stock": 1}).set_index("item"),
    "one column": lambda items: pd.DataFrame({"item": items}),
    "one column of any name": lambda items: pa.table({"sold out": items}),
    "one column without a name": pd.DataFrame,
    "a column vector": lambda items: np.array(items)[:, None],
    "rows of one cell": lambda items: [(item,) for item in items],
    "a series": lambda items: pd.Series(items, index=range(1, len(items) + 1)),
    "a series by title": lambda items: pd.Series(items, index=[f"title {item}" for item in items]),
    "an index": pd.Index,
    "an iterator": iter,
}


@pytest.mark.parametrize("form", ITEM_FORMS)
@pytest.mark.parametrize("ids", ["text", "numbers"])
def test_a_table_without_users_gives_items_for_everybody(model, numbered_model, ids, form):
    fitted, users = (model, USERS) if ids == "text" else (numbered_model, [1, 2])
    items = best_items(fitted, users)
    lists = fitted.recommend(users, 120, exclude=ITEM_FORMS[form](items))
    assert_same_lists(lists, without_items(fitted, users, items))
    assert set(fitted.recommend(users, candidates=ITEM_FORMS[form](items)).item) == set(items)


PAIR_FORMS = {
    "a frame": lambda pairs: pairs,
    "columns swapped": lambda pairs: pairs[["item", "user"]],
    "no names": lambda pairs: pairs.set_axis([0, 1], axis=1),
    "other names": lambda pairs: pairs.set_axis(["who", "what"], axis=1),
    "polars": lambda pairs: pl.DataFrame(pairs.to_dict("list")),
    "an array": lambda pairs: pairs.to_numpy(),
    "Ratings": lambda pairs: Ratings.from_frame(pairs.assign(rating=1)),
    "a list": lambda pairs: pairs.to_numpy().tolist(),
    "a set": lambda pairs: set(pairs.itertuples(index=False)),
    "a zip": lambda pairs: zip(pairs.user, pairs.item, strict=True),
    "a MultiIndex": pd.MultiIndex.from_frame,
    "a MultiIndex, swapped": lambda pairs: pd.MultiIndex.from_frame(pairs).swaplevel(),
    "a MultiIndex without names": lambda pairs: pd.MultiIndex.from_tuples(pairs.itertuples(index=False, name=None)),
    "an index of tuples": lambda pairs: pd.MultiIndex.from_frame(pairs).to_flat_index(),
    "a series of tuples": lambda pairs: pairs.apply(tuple, axis=1),
    "a series of lists": lambda pairs: pairs.groupby("user").item.apply(list),
    "a series of sets": lambda pairs: pairs.groupby("user").item.agg(set),
    "a series of arrays": lambda pairs: pairs.groupby("user").item.unique(),
    "a mapping's entries": lambda pairs: pairs.groupby("user").item.apply(list).to_dict().items(),
    "a series by user": lambda pairs: pairs.set_index("user").item,
    "a series by userId": lambda pairs: pairs.set_index("user").item.rename(None).rename_axis("userId"),
    "counts by pair": lambda pairs: pairs.value_counts(),
    "a frame by user": lambda pairs: pairs.set_index("user"),
    "a frame by pair": lambda pairs: pairs.assign(rating=1).set_index(["user", "item"]),
}


@pytest.mark.parametrize("form", PAIR_FORMS)
@pytest.mark.parametrize("ids", ["text", "numbers"])
def test_pairs_are_excluded_user_by_user(model, numbered_model, ids, form):
    fitted, users = (model, USERS) if ids == "text" else (numbered_model, [1, 2])
    pairs = fitted.recommend(users, 2)[["user", "item"]].iloc[:3]
    lists = fitted.recommend(users, 120, exclude=PAIR_FORMS[form](pairs))
    assert_same_lists(lists, without_pairs(fitted, users, set(pairs.itertuples(index=False))))
    offered = fitted.recommend(users, candidates=PAIR_FORMS[form](pairs))
    assert offered[["user", "item"]].to_numpy().tolist() == pairs.to_numpy().tolist()


def test_known_users_before_the_items_make_pairs_whatever_their_column_is_called(model):
    item = best_items(model, "u1")[0]
    expected = without_pairs(model, USERS, {("u1", item)})
    for exclude in pd.DataFrame({"shopper": ["u1"], "item": [item]}), pd.Series({"u1": item}):
        assert_same_lists(model.recommend(USERS, 120, exclude=exclude), expected)


def test_the_names_of_the_training_columns_count(thumbs):
    ratings = thumbs[:3000].set_axis(["shopper", "code", "rating"], axis=1)
    model = GS1MC(max_iter=1).fit(Ratings.from_frame(ratings, user="shopper", item="code"))
    users = ratings.shopper.unique()[:2].tolist()
    item = best_items(model, users)[0]
    for_one = model.recommend(users, 5, exclude=pd.DataFrame({"code": [item], "shopper": users[:1]}))
    for_all = model.recommend(users, 5, exclude=pd.DataFrame({"code": [item], "stock": users[:1]}))
    assert_same_lists(for_one, model.recommend(users, 5, exclude={users[0]: item}))
    assert_same_lists(for_all, model.recommend(users, 5, exclude=item))


@pytest.mark.parametrize(
    ("exclude", "message"),
    [
        (pd.DataFrame({"shopper": [1, 2], "item": [3, 4]}), 'whether the column "shopper" holds users'),
        (pd.DataFrame({"item": [3, 3], "shopper": [1, 2]}), 'whether the column "shopper" holds users'),
        (pd.DataFrame({"user": [1, 2]}), "no item column"),
        (pd.Series([5, 0], pd.Index([3, 4], name="item"), name="stock"), "pass their index"),
        ([(1, 3), 4], "entry 1 .* another form"),
        ([(1, 3), (1, 3, 4)], "entry 1 .* another form"),
    ],
)
def test_an_unclear_form_is_refused(numbered_model, exclude, message):
    with pytest.raises(InputError, match=message):
        numbered_model.recommend(1, exclude=exclude)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"exclude": [("i1", "u1")]}, "items of exclude="),
        ({"exclude": pd.DataFrame({"user": ["u1"], "title": ["Tea"]})}, "items of exclude="),
        ({"exclude": pd.DataFrame({"item": ["tea"]})}, "items of exclude="),
        ({"exclude": pd.DataFrame({"user": ["U1"], "item": ["i1"]})}, "users of exclude="),
        ({"candidates": ["tea"]}, "items of candidates="),
    ],
)
def test_ids_of_which_none_is_known_need_allow_unknown(model, options, message):
    with pytest.raises(InputError, match=f"None of the 1 {message}"):
        model.recommend("u1", **options)
    lists = model.recommend("u1", allow_unknown=True, **options)
    assert len(lists) == (0 if "candidates" in options else 10)


@pytest.mark.parametrize("exclude", [[], {}, pd.DataFrame(columns=["user", "item"]), pd.Series([], dtype=object)])
def test_nothing_to_exclude_is_no_error(model, exclude):
    assert_same_lists(model.recommend("u1", exclude=exclude), model.recommend("u1"))


def lists_of_command(run, options):
    out, _ = run(f"recommend model.fastmc --users 1,2 --top 120 {options}")
    return pd.read_csv(io.StringIO(out))


@pytest.mark.parametrize(
    ("header", "line", "options"),
    [
        ("item,title\n", "{},Green tea\n", ""),
        ("item,stock\n", "{},1\n", ""),
        ("title;stock;movieId\n", ";;{}\n", ""),
        ("code,stock\n", "{},1\n", "--item code"),
        ("item\n", "{}\n", ""),
        ("", "{}\n", ""),
        ("", '{{"item":{}}}\n', ""),
    ],
)
def test_the_command_excludes_a_file_of_items(run, numbered_model, header, line, options):
    numbered_model.save("model.fastmc")
    items = best_items(numbered_model, [1, 2])
    Path("sold-out").write_text(header + "".join(map(line.format, items)))
    lists = lists_of_command(run, f"--exclude sold-out {options}")
    assert_same_lists(lists, without_items(numbered_model, [1, 2], items))


def test_the_command_reads_items_from_parquet_files_and_from_a_pipe(run, numbered_model):
    numbered_model.save("model.fastmc")
    items = best_items(numbered_model, [1, 2])
    expected = without_items(numbered_model, [1, 2], items)
    for item in items:
        pd.DataFrame({"item": [item]}).to_parquet(f"sold-{item}.parquet")
    assert_same_lists(lists_of_command(run, "--exclude 'sold-*.parquet'"), expected)

    reading_end, writing_end = os.pipe()
    with os.fdopen(writing_end, "w") as pipe:
        pd.DataFrame({"item": items, "title": "Tea"}).to_csv(pipe, index=False)
    with os.fdopen(reading_end):
        assert_same_lists(lists_of_command(run, f"--exclude /dev/fd/{reading_end}"), expected)


def test_the_command_asks_about_an_unclear_file(run, numbered_model):
    numbered_model.save("model.fastmc")
    item = best_items(numbered_model, [1])[0]
    Path("bought.csv").write_text(f"shopper,item\n1,{item}\n")
    assert "name it with --user" in run("recommend model.fastmc --exclude bought.csv", status=2)[1]
    lists = lists_of_command(run, "--exclude bought.csv --user shopper")
    assert_same_lists(lists, without_pairs(numbered_model, [1, 2], {(1, item)}))

    Path("bought.csv").write_text(f"user,item\nann,{item}\n")
    assert "None of the 1 users" in run("recommend model.fastmc --exclude bought.csv", status=2)[1]
    run("recommend model.fastmc --exclude bought.csv --allow-unknown")
