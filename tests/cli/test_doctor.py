import json
import os

from tests.helpers import run_python

DOCTOR = """
    import sys
    from fastmc.cli import main
    sys.argv[1:] = ["doctor", "--json"]
    main()
"""

JOBS = """
    import sys
    import distributed, fastmc, pandas as pd, scipy.sparse
    from fastmc.cli import app, precompile
    for command in sys.argv[1:]:
        assert not app(command.split(), standalone_mode=False)
    fastmc.load("m").fold_in([(1, 2, 1), (-1, 2, 0)])
    new = pd.DataFrame({"user": [1, -1], "item": 2, "rating": [1, 0], "time": 10**6})
    fastmc.load("timed").fold_in(new).fold_in(new.assign(time=5)).recommend([1, -1], exclude=[3, 4])
    fastmc.load("bare").fold_in(new[1:]).recommend([-1], exclude={-1: [3]})
    fastmc.GS1MC().fit(fastmc.generate_ratings(240_000, 80_000, 32_000, long_tailed=True))
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp", "processes": False}
    with distributed.LocalCluster(n_workers=2, **options) as cluster:
        model = fastmc.GS1MC(max_iter=2).fit(fastmc.open_store("stars"), client=cluster.scheduler_address)
        model.recommend_to_parquet("lists", client=cluster.scheduler_address)
        fastmc.ImplicitRecommender().fit(fastmc.open_store("click-store"), client=cluster.scheduler_address)
    ring = [(user, item, 1) for user in range(-20, 0) for item in range(-20, 0)]
    honest = pd.read_csv("thumbs.csv").drop(columns="time")
    fastmc.AttackDetector().fit(pd.concat([honest, pd.DataFrame(ring, columns=honest.columns)]))
    words = scipy.sparse.random(200, 900, 0.02, "csr", random_state=0)
    for points in fastmc.generate_subspace_points(500, 40)[0], words, words.astype("float32"):
        fastmc.SparseSubspaceClustering(3).fit(points)
    kernels = precompile.kernels()
    compiled = [(kernel.__name__, *kernel.stats.cache_misses) for kernel in kernels if kernel.stats.cache_misses]
    unused = [kernel.__name__ for kernel in kernels if not kernel.signatures]
    print(compiled + unused)
"""


def test_after_doctor_the_jobs_compile_nothing(tmp_path, train, held_out, thumbs):
    options = {"cwd": tmp_path, "env": os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}}
    facts = json.loads(run_python(DOCTOR, **options))
    assert facts["cache"].startswith(str(tmp_path))
    assert facts["n_compiled"] > 20
    assert facts["n_cached"] == 0
    assert facts["vector_bits"] in (128, 256, 512)

    train.to_csv(tmp_path / "stars.csv", index=False)
    held_out.to_csv(tmp_path / "later-stars.csv", index=False)
    thumbs[70_000:75_000].to_csv(tmp_path / "later-thumbs.csv", index=False)
    timed = thumbs[:70_000].assign(time=thumbs.index[:70_000])
    timed.to_csv(tmp_path / "thumbs.csv", index=False)
    timed.astype("int32").to_parquet(tmp_path / "thumbs.parquet")
    (tmp_path / "new-ids.csv").write_text("user,item,rating\na,a,5\nu1,a,1\n")
    (tmp_path / "items.csv").write_text("item,genre,year\ni1,a,1\ni2,b,2\n")
    jobs = [
        "fit stars.csv --item-features items.csv --out m",
        "fit stars.csv --init m --out m",
        "predict m stars.csv --interval 0.9",
        "recommend m --by like",
        "recommend m --exclude stars.csv",
        "fit thumbs.csv --max-iter 5 --out timed",
        "fit thumbs.csv --max-iter 5 --no-history --out bare",
        "recommend bare --exclude thumbs.parquet --users 1,2",
        "evaluate later-thumbs.csv --model bare",
        "evaluate thumbs.parquet --by-time --rank 40",
        "evaluate stars.csv --solver map --folds 2 --max-iter 5",
        "scores stars.csv",
        "cluster stars.csv",
        "cluster thumbs.csv --by choice --user-clusters 3 --item-clusters 3",
        "cluster stars.csv --method ssc --user-clusters 2 --item-clusters 2 --max-iter 2",
        "detect stars.csv --method uma",
        "simulate thumbs.csv --kinds camouflaged,hired,copied --per-target 10 --burst 0.01",
        "demo",
        "evaluate stars.csv --implicit",
        "fit thumbs.parquet --implicit --out clicks",
        "recommend clicks --for later-thumbs.csv --candidates thumbs.csv --explain",
        "prepare thumbs.csv --implicit --out click-store",
        "evaluate click-store --by-time",
        "prepare stars.csv --out stars",
        "prepare later-stars.csv --out later-stars",
        "prepare thumbs.parquet --out thumbs",
        "fit stars --out m",
        "fit stars --no-graded --init m --out m",
        "recommend m",
        "evaluate later-stars --model m",
        "evaluate thumbs --by-time",
        "fit thumbs --solver map --max-iter 5 --out m",
        "cluster stars",
        "cluster thumbs --by choice --user-clusters 3 --item-clusters 3",
        "detect stars --method uma",
        "detect thumbs",
        "simulate stars",
        "prepare later-stars.csv --out days --append",
        "prepare stars.csv --out days --append",
        "prepare new-ids.csv --out days --append",
        "fit days --out daily",
        "recommend daily",
    ]
    # An unused kernel fails too, because these jobs then prove nothing about it.
    assert run_python(JOBS, *jobs, **options).splitlines()[-1] == "[]"
