"""Groups and features."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

from fastmc import GS1MC, InputError
from tests.helpers import loss, p_like

GENRES = np.array(["western", "musical"])


@pytest.fixture(scope="module")
def world():
    """Users love one genre or the other, and everybody likes old items. Items from 150 on have no ratings."""
    random = np.random.default_rng(0)
    items = pd.DataFrame({"genre": GENRES[np.arange(200) % 2], "year": random.integers(1950, 2020, 200)})
    users, rated = np.nonzero(random.random((200, 200)) < 0.25)
    logits = np.where(users % 2 == rated % 2, 1.5, -1.5) - (items.year.to_numpy()[rated] - 1985) / 20
    data = pd.DataFrame(
        {"user": users, "item": rated, "rating": (random.logistic(size=len(logits)) < logits).astype(int)}
    )
    return data[data.item < 150], data[data.item >= 150], items


SHAPES = {
    "frame by index": lambda items: items,
    "frame with a column of ids": lambda items: items.rename_axis("itemId").reset_index().iloc[::-1],
    "polars": lambda items: pl.from_pandas(items.rename_axis("item").reset_index()),
    "mapping of records": lambda items: items.to_dict("index"),
    "tags and dates": lambda items: items.assign(
        genre=[[genre, "film"] for genre in items.genre], year=pd.to_datetime(items.year.astype(str), format="%Y")
    ),
    "flags, gaps and noise": lambda items: pd.get_dummies(items).assign(
        title=[f"t{k}" for k in range(200)], nothing=np.nan, same=3, year=items.year.where(items.index != 3)
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_new_item_with_features_gets_a_real_prediction(world, shape):
    old, new, items = world
    model = GS1MC().fit(old, item_features=SHAPES[shape](items))
    assert loss(model, new, 1) < 0.5 < 0.68 < loss(GS1MC().fit(old), new, 1)
    assert model.predict_frame(new).unseen_item.all()


@pytest.mark.parametrize("solver", ["variational", "map"])
@pytest.mark.parametrize("kind", [dict, pd.Series])
def test_a_new_user_is_predicted_by_group(world, solver, kind):
    data = world[0]
    groups = kind({user: GENRES[user % 2] for user in range(200)})
    model = GS1MC(solver=solver).fit(data[data.user < 150], user_groups=groups)
    assert loss(model, data[data.user >= 150], 1) < 0.51


def test_features_can_arrive_later(world):
    old, new, items = world
    at_once = GS1MC().fit(old, item_features=items)
    later = GS1MC().fit(old, item_features=items[:150]).fold_in(item_features=items[150:])
    assert_allclose(p_like(later, new), p_like(at_once, new), atol=1e-6)
    assert later.recommend(0, 5, by="like", candidates=range(150, 200)).item.mod(2).eq(0).all()
    few = new[new.user < 12]
    rest = new[new.user >= 12]
    assert loss(later.fold_in(few), rest, 1) < loss(later, rest, 1) + 0.02
    with pytest.raises(InputError, match=r"fitted with feature genre, feature year.*given feature year"):
        later.fold_in(item_features=items[["year"]])


def test_features_that_carry_nothing_do_no_harm(model, train, held_out):
    random = np.random.default_rng(0)
    noise = pd.DataFrame(random.normal(size=(300, 20)), [f"u{user}" for user in range(300)])
    fitted = GS1MC().fit(train, user_features=noise.assign(town=random.choice(list("abcdefgh"), 300)))
    assert loss(fitted, held_out) < loss(model, held_out) + 0.003


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"item_features": pd.DataFrame({"x": [1, 2]})}, "None of the 2 items of item_features"),
        ({"user_groups": ["north"]}, "must be a mapping"),
        ({"user_groups": {}}, "is empty"),
        ({"user_groups": pd.Series([1, 2], ["u1", "u1"])}, '"u1" twice'),
        ({"user_features": {"u1": np.inf}}, "infinite"),
        ({"user_features": pl.DataFrame({"x": [1]})}, "no column of ids"),
    ],
)
def test_bad_attributes(train, options, message):
    with pytest.raises(InputError, match=message):
        GS1MC().fit(train, **options)


def test_attributes_of_only_unknown_ids_can_be_allowed(model, train, held_out):
    fitted = GS1MC().fit(train, user_groups={"ann": "north"}, user_features={"bo": 1.0}, allow_unknown=True)
    assert loss(fitted, held_out) == pytest.approx(loss(model, held_out), abs=1e-3)
