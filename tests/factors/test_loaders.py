"""Files whose checksums are valid and whose contents are not, and files that change while they are in use."""

import os
import shutil

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import fastmc
from fastmc import CDMC, GS1MC, InputError
from fastmc.data.array_ops import checksums
from fastmc.data.validation import rows_ascend
from fastmc.io.store.index import fingerprint
from fastmc.io.store.opening import index_at
from fastmc.io.store.store_folder import CONTENTS, INDEX, file_digest
from fastmc.runtime.archive import read_archive, write_archive
from tests.fuzzing.edits import write_unchecked
from tests.fuzzing.running import outcome_in_this_process
from tests.fuzzing.samples import make_samples
from tests.helpers import frame, p_like, triples


def edit(path, place, value):
    """`place` is an array's name and an index, or the keys of an entry in the document."""
    document, arrays = read_archive(path)
    holder = arrays if place[0] in arrays else document
    for key in place[:-1]:
        holder = holder[key]
    holder[place[-1]] = value
    write_unchecked(path, document, arrays)


def renew_checksums(store):
    document, arrays = read_archive(store / INDEX)
    for name in document["files"]:
        arrays[f"{name}.checksums"] = checksums(np.fromfile(store / name, np.uint8))
    digest = file_digest(store / CONTENTS)
    document |= {"contents": digest, "fingerprint": fingerprint(digest, arrays.values())}
    write_archive(store / INDEX, document, arrays)


@pytest.fixture
def path(model, tmp_path):
    model.save(tmp_path / "model.fastmc")
    return tmp_path / "model.fastmc"


@pytest.fixture
def store(train, tmp_path):
    fastmc.prepare(train, tmp_path / "store")
    return tmp_path / "store"


def test_random_edits_are_refused_or_harmless(tmp_path):
    samples = make_samples(tmp_path)
    outcomes = [outcome_in_this_process(case, samples, tmp_path / "work") for case in range(150)]
    assert [outcome for outcome in outcomes if outcome.verdict == "failed"] == []
    assert 40 < sum(outcome.verdict == "refused" for outcome in outcomes) < 110


@pytest.mark.parametrize(
    ("place", "value", "cause"),
    [
        (("model", "seed"), -1, "model.seed cannot be -1"),
        (("model", "solver"), 7, "model.solver cannot be 7"),
        (("model", "losses"), [], "no losses"),
        (("model", "losses", 0), np.nan, "holds NaN"),
        (("model", "scale", "like_at"), 17, "scale is out of order"),
        (("model", "grades"), [[2], [4.5, 5]], "level_table does not fit"),
        (("model", "user", "ids"), ["a", "a"], "user id occurs twice"),
        (("model", "user", "ids", 0), 0.5, "neither text nor an integer"),
        (("model", "item", "count_edges", -1), 2**40, "counts are out of range"),
        (("parameters", "colour"), 1, "colour"),
        (("item_prior_table", (2, 3)), 1e12, "does not fit the rank"),
        (("user_counts", 0), -5, "user_counts has a value out of range"),
        (("history_items", 1), 0, "history_items is out of order"),
    ],
)
def test_an_edited_model_is_refused_with_the_cause(path, place, value, cause):
    edit(path, place, value)
    with pytest.raises(InputError, match=f"is damaged.*{cause}.*Restore it"):
        fastmc.load(path)


@pytest.mark.parametrize(
    ("place", "value"),
    [
        (("user_factors", (0, 1, 2)), -1),
        (("item_tightness", 3), 1e-9),
        (("item_pattern", (0, 0)), 3e38),
        (("user_effects_0", (0, 0)), 1e19),
        (("user_prior_table", (0, 2)), -3),
        (("level_table", (1, 0)), np.inf),
    ],
)
def test_a_learned_value_out_of_range_spoils_a_model(path, model, train, held_out, place, value):
    edit(path, place, value)
    spoiled = fastmc.load(path)
    with pytest.raises(InputError, match="is spoiled"):
        spoiled.recommend()
    assert_array_equal(p_like(GS1MC().fit(train, init=spoiled), held_out), p_like(model, held_out))


@pytest.mark.parametrize(
    "estimator", [GS1MC(solver="map", penalty=1e-6), GS1MC(solver="map", penalty=1e9), GS1MC(rank=256), CDMC(2, 1)]
)
def test_the_ranges_leave_room_for_extreme_fits(estimator, tmp_path):
    table = frame(*((user, item, (user + item) % 2) for user in range(12) for item in range(9)))
    expected = p_like(estimator.fit(table, checkpoint=tmp_path), table)
    estimator.fit(table, checkpoint=tmp_path).save(tmp_path / "model")
    assert_array_equal(p_like(fastmc.load(tmp_path / "model"), table), expected)


def test_features_that_are_wider_than_their_labels_are_refused(train, tmp_path):
    path = tmp_path / "model"
    groups = pd.Series({user: number % 3 for number, user in enumerate(train.user.unique())})
    GS1MC(max_iter=1).fit(train, user_groups=groups).save(path)
    edit(path, ("model", "picks", "features", "user", 1), 4)
    with pytest.raises(InputError, match="user features do not fit their labels and numbers"):
        fastmc.load(path)


def test_a_label_may_look_like_an_empty_cell(tmp_path):
    stored = fastmc.prepare(frame((1, 1, "NA"), (2, 1, "x")), tmp_path / "store", likes="NA", dislikes="x")
    GS1MC().fit(stored).save(tmp_path / "model")
    assert fastmc.load(tmp_path / "model").classes_.tolist() == ["x", "NA"]


@pytest.mark.parametrize(
    ("place", "value", "cause"),
    [
        (("schedule", "stride"), 1e19, "schedule.stride cannot be"),
        (("schedule", "age"), -(2**62), "schedule.age cannot be"),
        (("losses",), [], "no losses"),
        (("has_pattern",), False, "effects are not those of this fit"),
        (("user_tightness", 0), -1, "user_tightness has a value out of range"),
        (("margins", 0), np.nan, "margins has a value out of range"),
    ],
)
def test_an_edited_checkpoint_is_refused_with_the_cause(train, tmp_path, place, value, cause):
    GS1MC(max_iter=4).fit(train, checkpoint=tmp_path)
    edit(tmp_path / "state.npz", place, value)
    with pytest.raises(InputError, match=f"is damaged .*{cause}.*delete its state.npz"):
        GS1MC().fit(train, checkpoint=tmp_path)


@pytest.mark.parametrize("name", ["state.npz", "pattern.npz"])
def test_a_checkpoint_replaces_no_other_file(train, model, tmp_path, name):
    for write in lambda file: np.savez(file, mine=np.arange(3)), lambda file: model.save(file, overwrite=True):
        write(tmp_path / name)
        before = (tmp_path / name).read_bytes()
        with pytest.raises(InputError, match=f"would replace .*{name}.*name another folder"):
            GS1MC(max_iter=4).fit(train, checkpoint=tmp_path)
        assert {file.name: file.read_bytes() for file in tmp_path.iterdir()} == {name: before}


def test_a_checkpoint_clears_only_its_own_scratch(train, path, tmp_path):
    GS1MC(max_iter=1).fit(train, checkpoint=tmp_path)
    path.rename(tmp_path / ".fastmc-kept.part")
    (tmp_path / ".fastmc-killed.part").write_bytes((tmp_path / "state.npz").read_bytes()[:500])
    GS1MC(max_iter=2).fit(train, checkpoint=tmp_path)
    assert sorted(file.name for file in tmp_path.iterdir()) == [".fastmc-kept.part", "pattern.npz", "state.npz"]


@pytest.mark.parametrize(
    ("place", "value", "cause"),
    [
        (("values", 0), 9, "values is not finite and ascending"),
        (("value_counts", 0), 0, "value_counts does not fit"),
        (("users",), ["a", "a"], "user id occurs twice"),
        (("time_unit",), "x", "time_unit cannot be 'x'"),
    ],
)
def test_a_store_with_edited_contents_is_refused(store, place, value, cause):
    edit(store / CONTENTS, place, value)
    renew_checksums(store)
    with pytest.raises(InputError, match=f"is damaged .contents.npz: .*{cause}"):
        fastmc.open_store(store)


@pytest.mark.parametrize(
    ("name", "dtype", "change", "cause"),
    [
        ("by_user.columns", "<u4", np.flip, "impossible values"),
        ("by_item.codes", "u1", lambda codes: codes + 1, "impossible values"),
        ("by_item.codes", "u1", np.flip, "by user and by item differ"),
    ],
)
def test_a_store_with_edited_ratings_is_refused(store, name, dtype, change, cause):
    change(np.fromfile(store / name, dtype)).tofile(store / name)
    renew_checksums(store)
    with pytest.raises(InputError, match=cause):
        fastmc.AttackDetector().fit(fastmc.open_store(store))
    with pytest.raises(InputError, match=cause):
        fastmc.AttackDetector().fit(fastmc.open_store(store).split()[0])


def move_a_rating_by_user(store):
    columns = np.fromfile(store / "by_user.columns", "<u4")
    columns[np.flatnonzero(np.diff(columns.astype(int)) > 1)[0]] += 1
    columns.tofile(store / "by_user.columns")
    renew_checksums(store)


def test_a_model_copies_no_ratings_that_differ_between_the_directions(store, monkeypatch):
    """Its file would not open, as the history would not fit the counts."""
    monkeypatch.setattr("fastmc.factors.training.suits_neighbours", lambda *_: True)
    move_a_rating_by_user(store)
    with pytest.raises(InputError, match="by user and by item differ"):
        GS1MC(max_iter=4).fit(fastmc.open_store(store))


def test_a_part_of_a_store_is_refused_if_a_rating_has_moved_in_one_direction(store):
    """Its marks would fall on other ratings by item, and so held-out ones would enter the fit."""
    move_a_rating_by_user(store)
    with pytest.raises(InputError, match="by user and by item differ"):
        GS1MC(max_iter=1).fit(fastmc.open_store(store).split()[0])


def test_an_older_version_is_refused_if_its_directions_differ_in_size(train, tmp_path):
    """The second day outgrows the first, so their ratings are merged, and only the stamps tell them apart."""
    store = tmp_path / "store"
    address = fastmc.prepare(train[::3], store).by_user.address
    fastmc.prepare(train.drop(train.index[::3]), store, append=True)
    manifest, _ = read_archive(store / INDEX)
    (part,) = manifest["parts"]
    file = store / f"{part['prefix']}by_item.stamps"
    stamps = np.fromfile(file, np.uint8)
    stamps[stamps.argmax()] = 0
    stamps.tofile(file)
    archive = store / part["archive"][0]
    document, arrays = read_archive(archive)
    write_unchecked(archive, document, arrays | {"by_item.stamps.checksums": checksums(stamps)})
    part["archive"][1] = file_digest(archive)
    write_unchecked(store / INDEX, manifest, {})
    with pytest.raises(InputError, match="by user and by item differ"):
        index_at(address).indptr("by_item")


def test_the_order_in_a_row_is_checked_across_blocks():
    indptr = np.array([0, 0, 3, 3, 6])
    columns = np.array([1, 4, 7, 2, 2, 5], np.uint32)
    assert [rows_ascend(indptr, columns, slice(cell, cell + 1)) for cell in range(6)] == [1, 1, 1, 1, 0, 1]


@pytest.mark.parametrize("name", ["by_user.columns", "by_user.codes"])
@pytest.mark.parametrize(
    ("change", "cause"), [(lambda old: bytes(len(old)), "has changed"), (lambda _: b"", "0 bytes")]
)
def test_a_file_copied_over_an_open_store_is_noticed(store, held_out, name, change, cause):
    ratings = fastmc.open_store(store)
    model = GS1MC(max_iter=2).fit(ratings)
    uses = ratings.to_frame, model.recommend, lambda: model.fold_in(held_out).recommend()
    expected = [use() for use in uses]
    status = (store / name).stat()
    content = (store / name).read_bytes()

    (store / name).write_bytes(change(content))
    os.utime(store / name, ns=(status.st_atime_ns, status.st_mtime_ns))  # as `cp -p` may leave it
    for use in uses:
        with pytest.raises(InputError, match=f"is damaged .*{name}.* {cause}"):
            use()

    (store / name).write_bytes(content)
    for use, before in zip(uses, expected, strict=True):
        pd.testing.assert_frame_equal(use(), before)


def test_an_open_store_outlives_its_folder(store):
    ratings = fastmc.open_store(store)
    before = triples(ratings)
    fastmc.prepare(frame((1, 2, 3)), store)
    assert triples(ratings) == before
    shutil.rmtree(store)
    assert triples(ratings) == before
