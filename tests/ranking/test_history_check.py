"""A model without its history refuses excluded pairs that contradict its counts."""

import pandas as pd
import pytest

from fastmc import GS1MC, InputError, load
from tests.helpers import frame

RATED = {"ann": "ab", "bo": "ac", "cy": "ad", "di": "ae", "ed": "af"}


def pairs_of(items_by_user):
    return {user: list(items) for user, items in items_by_user.items()}


def without_history(model, folder):
    model.save(folder / "model", history=False)
    return load(folder / "model")


@pytest.fixture(scope="module")
def small_model(tmp_path_factory):
    rows = [(user, item, int(item == "a")) for user, items in RATED.items() for item in items]
    return without_history(GS1MC(max_iter=1).fit(frame(*rows)), tmp_path_factory.mktemp("small"))


@pytest.mark.parametrize(
    ("excluded", "message"),
    [
        ({"ann": "a"}, 'user "ann" has 2 ratings, and 1 of them'),
        ({"ann": "bcd"}, 'item "a" has 5 ratings, at least 1 of them by these users'),
        ({"ann": "ab", "bo": "ab"}, 'item "b" has 1 ratings, and the excluded pairs would give it 2'),
        ({"ann": "abc", "bo": "abc", "cy": "abc"}, "these users have 6 ratings, and at most 5"),
    ],
)
def test_pairs_that_cannot_be_the_history_are_refused(small_model, excluded, message):
    with pytest.raises(InputError, match=message):
        small_model.recommend(list(excluded), exclude=pairs_of(excluded))


@pytest.mark.parametrize("users", [None, ["ann"], ["ann", "bo", "new"], ["new"]])
@pytest.mark.parametrize("more", [{}, {"ann": "abc"}, {"new": "b"}, {"bo": "acz"}])
def test_the_history_passes_with_any_other_pairs(small_model, users, more):
    lists = small_model.recommend(users, exclude=pairs_of(RATED | more))
    assert not any(item in RATED.get(user, "") for user, item in zip(lists.user, lists.item, strict=True))


def test_a_longer_table_of_other_pairs_is_refused_for_one_user(model, train, tmp_path):
    next_items = {f"i{number}": f"i{(number + 1) % 120}" for number in range(120)}
    shifted = train.assign(item=train.item.map(next_items))
    longer = pd.concat([shifted, shifted.drop_duplicates("user").assign(item="i0")])
    with pytest.raises(InputError, match=r'item "i\d+" has \d+ ratings'):
        without_history(model, tmp_path).recommend("u1", exclude=longer)


def test_the_pairs_of_a_user_who_was_folded_in_pass(model, train, tmp_path):
    twin = train[train.user == "u1"].assign(user="twin")
    folded = without_history(model, tmp_path).fold_in(twin)
    assert len(folded.recommend("twin", exclude=twin)) == 10
    assert len(folded.recommend("twin", exclude=pd.concat([train, twin]))) == 10
