"""A user's program: the three jobs, in Python and as commands. `check.sh` runs it, and mypy checks its types."""

import json
import subprocess
import sys
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.metrics import adjusted_rand_score
from typing_extensions import assert_type

import fastmc


def command(line: str) -> Any:
    program = Path(sys.executable).with_name("fastmc")
    return json.loads(subprocess.check_output([program, *line.split(), "--json", "--quiet"]))


assert Path(fastmc.__file__).is_relative_to(sys.prefix), "this is not an installed copy"
for name in "py.typed", "kernels/clustering/lasso.pyi", "report/templates/page.html":
    assert (resources.files("fastmc") / name).is_file(), name

planted = fastmc.generate_clustered_ratings("blobs", 400, 200, observed=0.4, n_clusters=3)
planted.ratings.to_csv("ratings.csv", index=False)
ratings = assert_type(fastmc.read_ratings("ratings.csv"), fastmc.Ratings)

# Predict
train, test = ratings.split(test=0.05)
model = assert_type(fastmc.GS1MC().fit(train), fastmc.GS1MC)
result = assert_type(fastmc.evaluate(model, test), fastmc.Evaluation)
assert assert_type(result["log_loss"], float) < result.baseline["log_loss"] - 0.02
assert command("evaluate ratings.csv")["figures"] == dict(result)
model.save("model.fastmc")
loaded: fastmc.GS1MC = fastmc.load("model.fastmc")
lists = assert_type(loaded.recommend([0], n=3), pd.DataFrame)
assert [row["item"] for row in command("recommend model.fastmc --users 0 --top 3")["rows"]] == list(lists["item"])
assert assert_type(model.predict_proba([(0, 0)]), NDArray[Any]).shape == (1, 2)

# Cluster
groups = assert_type(fastmc.CDMC(3, 3).fit(ratings), fastmc.CDMC)
clusters = assert_type(groups.user_clusters_, pd.DataFrame)["cluster"]
assert adjusted_rand_score(planted.user_clusters, clusters) > 0.8
command("cluster ratings.csv --user-clusters 3 --item-clusters 3 --out clusters.csv")
assert np.array_equal(pd.read_csv("clusters.csv")["cluster"], clusters)

# Detect: thirty accounts attack one item within a few minutes.
timed = planted.ratings.assign(time=np.random.default_rng(0).integers(10**7, size=len(planted.ratings)))
target = timed.groupby("item")["rating"].mean().idxmin()
fakes = pd.DataFrame({"user": range(1000, 1030), "item": target, "rating": 1, "time": range(5_000_000, 5_000_300, 10)})
pd.concat([timed, fakes]).to_csv("attacked.csv", index=False)
detector = assert_type(fastmc.AttackDetector().fit(fastmc.read_ratings("attacked.csv")), fastmc.AttackDetector)
flagged = assert_type(detector.users_, pd.DataFrame).query("flagged").index
assert set(fakes["user"]) <= set(flagged)
assert command("detect attacked.csv")["n_flagged"] == len(flagged) < 35

if TYPE_CHECKING:
    assert_type(fastmc.datasets.load_movielens(), fastmc.Ratings)
    assert_type(fastmc.report.detection_page(detector).html, str)
    assert_type(fastmc.metrics.auc(np.ones(1), np.ones(1)), float)
    # Under --strict, each of these comments is an error unless mypy finds the mistake.
    fastmc.GS1MC(rank="high")  # type: ignore[arg-type]
    fastmc.read_rating("ratings.csv")  # type: ignore[attr-defined]

print(f"The three jobs run from {Path(fastmc.__file__).parent} on Python {sys.version.split()[0]}.")
