import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastmc
from fastmc import GS1MC, InputError
from fastmc.runtime.archive import read_archive, write_archive
from tests.helpers import STORED, frame


@pytest.fixture
def path(model, tmp_path):
    model.save(tmp_path / "model.fastmc")
    return tmp_path / "model.fastmc"


@pytest.mark.parametrize("parameters", [{}, {"solver": "map", "penalty": 1.5}, {"rank": np.int64(20), "scale": (1, 5)}])
def test_a_loaded_model_does_all_that_the_saved_one_does(train, held_out, tmp_path, parameters):
    groups = {f"u{user}": user % 3 for user in range(310)}
    features = None if "solver" in parameters else {f"i{k}": {"size": k, "tags": [k % 2, "x"]} for k in range(130)}
    model = GS1MC(**parameters).fit(train, user_groups=groups, item_features=features)
    model.save(tmp_path / "model")
    loaded = fastmc.load(tmp_path / "model")
    assert (loaded.get_params(), loaded.scale_, loaded.loss_curve_) == (
        model.get_params(),
        model.scale_,
        model.loss_curve_,
    )
    for use in (
        lambda fitted: fitted.predict_frame([("u305", "i125"), ("new", "i1"), ("u1", "i1")]),
        lambda fitted: fitted.recommend(),
        lambda fitted: fitted.similar_items(),
        lambda fitted: fitted.fold_in(held_out, user_groups={"new": 1}).recommend(),
        lambda fitted: GS1MC(**parameters).fit(train, init=fitted).predict_frame(held_out),
    ):
        pd.testing.assert_frame_equal(use(loaded), use(model))


@pytest.mark.parametrize("ids", [[2**64 - 1, 0], [-(2**63), 5], ["007", 'é\0"\n'], [7, "x"], [2**70, 1]])
@pytest.mark.parametrize("labels", [[False, True], ["no", "yes"], [-1, 1]])
def test_ids_and_labels_survive(tmp_path, ids, labels):
    GS1MC().fit(pd.DataFrame({"user": pd.Series(ids, dtype=object), "item": 1, "rating": labels})).save(tmp_path / "m")
    loaded = fastmc.load(tmp_path / "m")
    assert set(loaded.user_factors_.index) == set(ids)
    assert list(map(repr, loaded.classes_.tolist())) == list(map(repr, labels))


def test_format_1_still_opens():
    """The stored files are what a release wrote. They never change."""
    model = fastmc.load(STORED / "format-1.fastmc")
    expected = pd.read_csv(STORED / "format-1.csv")
    # The pick model is built anew, so it may order the same items differently.
    lists = expected[["user", "item"]].merge(model.recommend(expected.user.unique(), 3))
    assert lists.item.tolist() == expected.item.tolist()
    assert_allclose(lists.p_like, expected.p_like, atol=1e-5)
    assert not model.fold_in(frame(("new", 1, 5))).predict_frame([("new", 1)]).unseen_user[0]


def test_format_2_still_opens():
    model = fastmc.load(STORED / "format-2.fastmc")
    expected = pd.read_csv(STORED / "format-2.csv", index_col="user")
    assert_allclose(model.user_clusters_, expected.drop(columns="p_like"), atol=1e-5)
    # The file has P(like) of the item that came first then. It is still near the top.
    lists = model.recommend(n=10)
    assert np.isclose(lists.p_like, expected.p_like[lists.user], atol=1e-5).sum() >= len(expected)
    assert model.fold_in(frame((99, 1, 1))).user_clusters_.probability[99] >= 0.5
    model = fastmc.load(STORED / "format-2-store.fastmc", store=STORED / "store-1")
    expected = pd.read_csv(STORED / "format-2-store.csv")
    lists = expected[["user", "item"]].merge(model.recommend(n=10))
    assert_allclose(lists.p_like, expected.p_like, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("history_items", lambda array: array + 1000),
        ("history_levels", lambda array: array + 16),
        ("history_indptr", lambda array: np.r_[0, 10**9, array[2:]]),
        ("user_factors", lambda array: array[:-1]),
        ("item_prior_table", lambda array: array * np.nan),
        ("item_effects_0", lambda array: array[1:]),
    ],
)
def test_parts_that_do_not_fit_never_reach_a_kernel(path, name, change):
    document, arrays = read_archive(path)
    write_archive(path, document, arrays | {name: change(arrays[name])})
    with pytest.raises(InputError, match="is damaged"):
        fastmc.load(path)


def test_a_pickle_is_never_loaded(path):
    with zipfile.ZipFile(path, "a") as archive, archive.open("extra.npy", "w") as member:
        np.save(member, np.array([json], object)[:0], allow_pickle=True)
    with pytest.raises(InputError, match="allow_pickle"):
        fastmc.load(path)


def test_a_newer_format_asks_for_an_upgrade(path):
    document, arrays = read_archive(path)
    write_archive(path, document | {"format": 4}, arrays)
    with pytest.raises(InputError, match=r"format version 4.*Upgrade"):
        fastmc.load(path)


def test_a_private_file_stays_private_and_a_missing_folder_is_named(model, path):
    path.chmod(0o600)
    model.save(path)
    assert path.stat().st_mode & 0o777 == 0o600
    with pytest.raises(InputError, match="does not exist"):
        model.save(path.parent / "absent" / "model")
