"""A cluster without a shared disk: everything lies in a bucket."""

import io
import runpy
from pathlib import Path

import distributed
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastmc
from tests.buckets import files_in, put


def read_parts(address):
    return pd.concat([pd.read_parquet(io.BytesIO(part)) for part in files_in(address).values()], ignore_index=True)


def test_a_fit_and_its_parts(bucket, s3_server, train, held_out, model):
    ratings = fastmc.prepare(train, f"{bucket}/store")
    put(f"{bucket}/pairs/1.parquet", held_out[:100].to_parquet(index=False))
    put(f"{bucket}/pairs/2.parquet", held_out[100:].to_parquet(index=False))
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster, set_as_default=False) as client:
        fitted = fastmc.GS1MC().fit(ratings, client=client, checkpoint=f"{bucket}/run")
        s3_server.requests.clear()
        fitted.save(f"{bucket}/model")
        assert not [request for request in s3_server.requests if request.method == "GET" and ".by_" in request.path]
        loaded = fastmc.load(f"{bucket}/model")
        loaded.recommend_to_parquet(f"{bucket}/lists", n=3, client=client)
        loaded.predict_to_parquet(f"{bucket}/scores", f"{bucket}/pairs", client=client)

        s3_server.allows = lambda request: not request.path.endswith("part-00001.parquet")
        with pytest.raises(OSError, match="lack the permission"):
            loaded.predict_to_parquet(f"{bucket}/more", f"{bucket}/pairs", client=client)
        s3_server.allows = lambda request: True

    assert not files_in(f"{bucket}/more")
    assert read_parts(f"{bucket}/lists")["item"].tolist() == loaded.recommend(n=3)["item"].tolist()
    assert_allclose(read_parts(f"{bucket}/scores")["p_like"], model.predict_frame(held_out)["p_like"], atol=1e-3)


def test_the_nightly_example(bucket, inner_client, train):
    run_night = runpy.run_path(str(Path(__file__).parents[2] / "examples/nightly.py"))["run_night"]
    for date, last_date, log in ("monday", None, train[:-200]), ("tuesday", "monday", train[-200:]):
        put(f"{bucket}/jobs/logs/{date}/1.parquet", log.to_parquet(index=False))
        run_night(f"{bucket}/jobs", date, last_date, inner_client)
    assert len(fastmc.open_store(f"{bucket}/jobs/store")) == len(train)
    for date in "monday", "tuesday":
        lists = fastmc.load(f"{bucket}/jobs/{date}/model.fastmc").recommend()
        assert read_parts(f"{bucket}/jobs/{date}/lists")["item"].tolist() == lists["item"].tolist()
