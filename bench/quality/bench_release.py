"""Held-out log-loss beside that of a released fastmc."""

import numpy as np
import pytest

from bench.peers.release import Release
from fastmc import GS1MC
from support.datasets import held_out_loss, reference_split

GRADED = "ml-100k", "ml-1m", "douban", "amazon", "bowling-green-passes", "jester"
BINARY = *GRADED, "bowling-green", "senate", "generated-10m", "long-tailed-3m"


@pytest.mark.parametrize(("name", "graded"), [(name, False) for name in BINARY] + [(name, True) for name in GRADED])
def test_log_loss_over_five_splits(report, name, graded, tmp_path):
    differences = []
    with Release(tmp_path) as release:
        for seed in range(5):
            split = reference_split(name, seed, graded=graded)
            release.use(split)
            _, their_loss = release.fit(like_at=split.like_at)
            differences.append(held_out_loss(GS1MC(like_at=split.like_at).fit(split.train), split) - their_loss)
    report(f"{name}{' graded' * graded}: log-loss minus the release's", f"{np.mean(differences):+.4f}")
