"""Find LIBMF's best settings on the reference split: python -m bench.tune_libmf ml-100k douban

Its Python wrapper never frees a fit, so ten million ratings take about 20 GB.
"""

import itertools
import sys

from bench.datasets import reference_split
from bench.peers import Libmf
from fastmc.metrics import log_loss

RANKS, PENALTIES, STEPS, EPOCHS = (16, 32, 64), (0.002, 0.005, 0.01, 0.02), (0.05, 0.1, 0.2), (5, 10, 20, 30)


def best_settings(name):
    split = reference_split(name)
    peer, results = Libmf(split), []
    for shape in itertools.product(RANKS, PENALTIES, STEPS):
        last = 1.0
        for epochs in EPOCHS:
            peer.fit(*shape, epochs)
            loss = log_loss(split.liked, peer.predict())
            if loss > last:  # it has begun to overfit
                break
            results.append((last := loss, (*shape, epochs)))
    return sorted(results)[:3]


if __name__ == "__main__":
    for name in sys.argv[1:]:
        print(name, *(f"{loss:.4f} {settings}" for loss, settings in best_settings(name)), sep="   ", flush=True)
