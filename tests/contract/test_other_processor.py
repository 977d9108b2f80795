"""What is pickled, saved or sent to Dask gives the same answers on a processor of another vector width."""

import os
import pickle
import platform

import distributed
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import fastmc
from fastmc.kernels.simd.tiles import HEIGHT
from tests.attacks.shops import shop
from tests.helpers import ROOT, frame, run_python

# A narrow processor cannot run wide code. There, the tiles alone become high, and LLVM spills them to memory.
NARROW = {"NUMBA_CPU_NAME": "x86-64", "NUMBA_CPU_FEATURES": "+sse2"}
WIDE = "import fastmc.kernels.processor as processor; processor.has_wide_registers = lambda: True"
IS_WIDE = HEIGHT == 16 and platform.machine() in ("x86_64", "AMD64")


@pytest.fixture(scope="module")
def other_width(tmp_path_factory):
    """The environment of a process with the other width, and the code that it must run first."""
    if IS_WIDE:
        return NARROW, "pass"
    return {"NUMBA_CACHE_DIR": str(tmp_path_factory.mktemp("kernels"))}, WIDE


@pytest.fixture(scope="module")
def fitted():
    """Estimators whose caches are full."""
    ratings = shop(150, 100)
    estimators = {
        "GS1MC": fastmc.GS1MC().fit(ratings),
        "CDMC": fastmc.CDMC(2, 2).fit(ratings),
        "detector": fastmc.AttackDetector().fit(ratings),
        "UMA": fastmc.UMA(max_iter=3).fit(ratings),
        "subspaces": fastmc.SparseSubspaceClustering(5).fit(fastmc.generate_subspace_points(100)[0]),
    }
    return estimators, answers(estimators)


def answers(estimators):
    new = frame((1000, 1, 5), (1000, 2, 1), (1000, 3, 4))
    frames = [estimators["detector"].users_, estimators["UMA"].user_factors_, estimators["CDMC"].user_clusters_]
    frames.append(pd.DataFrame(estimators["subspaces"].representation_.toarray()))
    for model in estimators["GS1MC"], estimators["CDMC"]:
        frames += [model.recommend(range(40), n=3), model.similar_items(range(20), n=3)]
        frames += [model.predict_frame(shop(150, 100)[:200], interval=0.9), model.fold_in(new).recommend([1000], n=3)]
    return frames


def assert_same(frames, expected):
    for actual, wanted in zip(frames, expected, strict=True):
        assert_frame_equal(actual, wanted, check_dtype=False, atol=1e-3)


def test_pickles_and_model_files(fitted, other_width, tmp_path):
    estimators, expected = fitted
    environment, preamble = other_width
    (tmp_path / "sent").write_bytes(pickle.dumps(estimators))
    for name in "GS1MC", "CDMC":
        estimators[name].save(tmp_path / name)
    code = f"""
        {preamble}
        import pickle, pathlib, fastmc
        sys.path.append(sys.argv[1])
        from tests.contract.test_other_processor import HEIGHT, answers
        received = pickle.loads(pathlib.Path("sent").read_bytes())
        loaded = received | dict(GS1MC=fastmc.load("GS1MC"), CDMC=fastmc.load("CDMC"))
        pathlib.Path("answers").write_bytes(pickle.dumps((HEIGHT, answers(received) + answers(loaded))))
    """
    run_python(code, ROOT, cwd=tmp_path, env=os.environ | environment)
    height, frames = pickle.loads((tmp_path / "answers").read_bytes())
    assert height != HEIGHT
    assert_same(frames, expected * 2)


@pytest.mark.parametrize("offset", [0, 1, 4])
@pytest.mark.parametrize("writable", [True, False])
def test_arrays_that_arrive_misaligned_or_read_only(fitted, offset, writable):
    """As from joblib's memory maps, or from a shared object store."""
    estimators, expected = fitted
    buffers = []
    head = pickle.dumps(estimators, 5, buffer_callback=buffers.append)
    memory = bytearray if writable else bytes
    moved = [memoryview(memory(bytes(offset) + buffer.raw().tobytes()))[offset:] for buffer in buffers]
    received = pickle.loads(head, buffers=moved)
    assert_same(answers(received), expected)
    warm = [fastmc.GS1MC(max_iter=2).fit(shop(150, 100), init=group["GS1MC"]) for group in (received, estimators)]
    assert_allclose(warm[0].loss_curve_, warm[1].loss_curve_, rtol=1e-5)


def test_dask_workers(fitted, other_width, tmp_path):
    def height():
        from fastmc.kernels.simd.tiles import HEIGHT

        return HEIGHT

    model = fitted[0]["GS1MC"]
    environment, preamble = other_width
    store = fastmc.prepare(shop(150, 100), tmp_path / "store")
    options = {"n_workers": 1, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(env=environment, **options) as local,
        distributed.Client(local, set_as_default=False) as client,
    ):
        client.run(exec, preamble, {})
        assert HEIGHT not in client.run(height).values()
        model.recommend_to_parquet(tmp_path / "lists", range(40), n=3, client=client)
        remote = fastmc.GS1MC().fit(store, client=client)
    assert_same([pd.read_parquet(tmp_path / "lists")], [model.recommend(range(40), n=3)])
    assert np.abs(remote.predict_proba(store) - model.predict_proba(store)).max() < 1e-3
