"""Tiny sound files of each kind. Each can write an edited copy of itself, and use that."""

import shutil
from functools import partial

import numpy as np
import pandas as pd

import fastmc
from fastmc import CDMC, GS1MC, ImplicitRecommender
from fastmc.data.array_ops import checksums
from fastmc.io.store.index import fingerprint
from fastmc.io.store.store_folder import CONTENTS, INDEX, file_digest
from fastmc.runtime.archive import read_archive
from tests.fuzzing import uses
from tests.fuzzing.edits import edit_archive, edited_array, pick, write_unchecked
from tests.helpers import STORED

_N_USERS, _N_ITEMS = 40, 24
_OF_AN_OLD_RELEASE = STORED / "models-0.3.0"
_GROUPS = {"user_groups": {f"u{user}": user % 3 for user in range(_N_USERS + 3)}}
_FEATURES = {
    "item_features": {item: {"size": item, "tags": [item % 2, "x"]} for item in range(_N_ITEMS + 3)},
    **_GROUPS,
}


def _edit_file(random, path):
    document, arrays = read_archive(path)
    edit = edit_archive(random, document, arrays)
    write_unchecked(path, document, arrays)
    return f"{path.name}: {edit}"


class ModelSample:
    """`rated` is what the model has seen, and `new` what it has not."""

    def __init__(self, path, rated, new, **attributes):
        self.path = path
        self.rated = rated
        self.new = new
        self.attributes = attributes
        model = fastmc.load(path).model_
        self.user_rows = pd.Index(model.users.ids.ids).get_indexer(rated.user)
        self.item_rows = pd.Index(model.items.ids.ids).get_indexer(rated.item)

    def edit(self, random, copy):
        return _edit_file(random, copy)

    def use(self, copy):
        uses.use_model(copy, self)


class StoreSample:
    def __init__(self, path, table, **options):
        fastmc.prepare(table, path, **options)
        self.path = path

    def edit(self, random, copy):
        name = pick(random, [INDEX, CONTENTS, CONTENTS, None, None])
        index, arrays = read_archive(copy / INDEX)
        if name == INDEX:
            before = index["fingerprint"]
            edit = f"{INDEX}: {edit_archive(random, index, arrays)}"
            if index.get("fingerprint") != before:
                write_unchecked(copy / INDEX, index, arrays)
                return edit
        elif name == CONTENTS:
            edit = _edit_file(random, copy / CONTENTS)
            index["contents"] = file_digest(copy / CONTENTS)
        else:
            edit = _edit_cells(random, copy, index, arrays)
        index["fingerprint"] = fingerprint(file_digest(copy / CONTENTS), arrays.values())
        write_unchecked(copy / INDEX, index, arrays)
        return edit

    def use(self, copy):
        uses.use_store(copy)


class AppendedStoreSample:
    """Its first part has merged two versions, with ratings that were replaced. A third version has its own part."""

    def __init__(self, path, table, new, **options):
        self.path = path
        self._new = new
        again = table[:200].assign(time=table.time.max())
        third = pd.concat([new[::2], again[:9].assign(time=again.time + pd.Timedelta(1, "h"))])
        days = table[100:300], pd.concat([again, table[300:]]), third
        self._fingerprints = [fastmc.prepare(day, path, append=True, **options).by_user.address[1] for day in days]

    def edit(self, random, copy):
        index, _ = read_archive(copy / INDEX)
        part = pick(random, index["parts"])
        archive = pick(random, [index["contents"], index["versions"], part["archive"], None, None, INDEX])
        if archive == INDEX:
            return _edit_file(random, copy / INDEX)
        if archive is None:
            archive = part["archive"]
            document, arrays = read_archive(copy / archive[0])
            edit = _edit_cells(random, copy, document, arrays, part["prefix"])
            write_unchecked(copy / archive[0], document, arrays)
        else:
            edit = _edit_file(random, copy / archive[0])
        archive[1] = file_digest(copy / archive[0])
        write_unchecked(copy / INDEX, index, {})
        return edit

    def use(self, copy):
        uses.attempt(*(partial(uses.use_version, copy, fingerprint) for fingerprint in self._fingerprints))
        uses.use_store(copy)
        day = pd.concat([self._new, *(self._new.assign(user=f"newer{number}") for number in range(9))])
        fastmc.prepare(day, copy, append=True, n_jobs=1).to_frame()


def _edit_cells(random, copy, index, arrays, prefix=""):
    name = pick(random, index["files"])
    file = copy / (prefix + name)
    numbers, edit = edited_array(random, np.fromfile(file, index["files"][name]))
    numbers.tofile(file)
    index["files"][name] = numbers.dtype.str
    arrays[f"{name}.checksums"] = checksums(np.fromfile(file, np.uint8))
    return f"{name} {edit}"


class CheckpointSample:
    def __init__(self, path, table, n_sweeps, parameters, **attributes):
        self.path = path
        self._table = table
        self._attributes = attributes
        self._parameters = parameters | {"n_jobs": 1, "max_iter": n_sweeps + 4}
        GS1MC(**parameters, max_iter=n_sweeps).fit(table, checkpoint=path, **attributes)

    def edit(self, random, copy):
        return _edit_file(random, pick(random, [*sorted(copy.iterdir()), copy / "state.npz", copy / "state.npz"]))

    def use(self, copy):
        model = GS1MC(**self._parameters).fit(self._table, checkpoint=copy, **self._attributes)
        assert np.isfinite(model.loss_curve_).all()
        model.save(copy / "model")
        uses.check_answers(uses.load_own_file(copy / "model"), self._table)


def copy_of(sample, folder):
    copy = shutil.copytree if sample.path.is_dir() else shutil.copyfile
    return copy(sample.path, folder / "copy")


def make_samples(folder):
    """The samples, by name."""
    stars, new = _stars()
    dated = _with_dates(stars)
    words = _as_words(stars).assign(time=np.arange(len(stars)) / 2)
    samples = [
        StoreSample(folder / "store", dated),
        StoreSample(folder / "store of words", words, likes="yes", dislikes="no", missing="?"),
        StoreSample(folder / "store of clicks", dated.rename(columns={"rating": "count"}), implicit=True),
        AppendedStoreSample(folder / "appended store", dated, _with_dates(new)),
        AppendedStoreSample(folder / "appended clicks", dated, _with_dates(new), implicit=True),
        CheckpointSample(folder / "early checkpoint", stars, 1, {}),
        CheckpointSample(folder / "checkpoint", stars, 8, {}, **_FEATURES),
        CheckpointSample(folder / "map checkpoint", stars, 2, {"solver": "map"}, **_GROUPS),
        *_model_samples(folder, stars, new),
        *_old_model_samples(),
    ]
    return {sample.path.name: sample for sample in samples}


def _model_samples(folder, stars, new):
    def sample(name, model, rated=stars, new=new, history=True, **attributes):
        model.save(folder / name, history=history)
        return ModelSample(folder / name, rated, new, **attributes)

    plain = GS1MC(n_jobs=1).fit(stars)
    yield sample("plain", plain)
    yield sample("no history", plain, new=new[new.user == "new"], history=False)
    yield sample("features", GS1MC(rank=17, scale=(1, 5), n_jobs=1).fit(stars, **_FEATURES), **_FEATURES)
    words = _as_words(stars)
    yield sample("map", GS1MC(solver="map", n_jobs=1).fit(words, **_GROUPS), words, _as_words(new), **_GROUPS)
    yield sample("of a store", GS1MC(n_jobs=1).fit(fastmc.open_store(folder / "store")))
    part = fastmc.open_store(folder / "store").without(users=stars.user.iloc[0])
    over_part = GS1MC(n_jobs=1).fit(part).fold_in(_with_dates(new)[::2])
    rated = pd.concat([stars[stars.user != stars.user.iloc[0]], new[::2]])
    yield sample("folded into a part of a store", over_part, rated, _with_dates(new)[1::2])
    yield sample("clusters", CDMC(2, 2, n_jobs=1).fit(stars, **_GROUPS), **_GROUPS)
    votes = stars.assign(rating=np.sign(stars.rating - 3))
    poll = CDMC(3, 1, n_jobs=1).fit(votes)
    yield sample("segments with passes", poll, votes, new.assign(rating=np.sign(new.rating - 3)))
    yield sample("clusters by choice", CDMC(2, 2, by="choice", n_jobs=1).fit(stars))
    dated = _with_dates(new)
    clicks = ImplicitRecommender(n_jobs=1).fit(_with_dates(stars), **_FEATURES)
    yield sample("clicks", clicks, new=dated, **_FEATURES)
    yield sample("clicks without history", clicks, new=dated[dated.user == "new"], history=False)
    folded = GS1MC(n_jobs=1).fit(_with_dates(stars)).fold_in(dated[::2])
    yield sample("folded with times", folded, pd.concat([stars, new[::2]]), dated[1::2])


def _old_model_samples():
    """Formats 1 and 2."""
    rated = pd.read_csv(_OF_AN_OLD_RELEASE / "ratings.csv")
    new = rated[:8].drop_duplicates("item").assign(user="new")
    for name in "plain", "cdmc-ssc", "cdmc-spoiled":
        yield ModelSample(_OF_AN_OLD_RELEASE / f"{name}.fastmc", rated, new)


def _as_words(stars):
    return stars.assign(rating=np.where(stars.rating > 3, "yes", "no"))


def _with_dates(table):
    hours = np.random.default_rng(0).permutation(len(table))
    return table.assign(time=pd.Timestamp("2024-01-31") + pd.to_timedelta(hours, "h"))


def _stars():
    """Ratings by two kinds of user; and later ones, some with a new user or item."""
    random = np.random.default_rng(0)
    users, items = np.nonzero(random.random((_N_USERS + 1, _N_ITEMS + 1)) < 0.6)
    logits = 2.5 * (-1.0) ** (users + items) + random.logistic(size=len(users))
    names = np.where(users == _N_USERS, "new", [f"u{user}" for user in users])
    table = pd.DataFrame({"user": names, "item": items, "rating": 1 + np.searchsorted([-3, -1.5, 0, 2], logits)})
    is_new = (users == _N_USERS) | (items == _N_ITEMS) | (random.random(len(users)) < 0.05)
    return table[~is_new], table[is_new]
