"""Find a peer's best settings on the reference split: python -m bench.peers.tune libmf ml-100k douban

With `lists` in place of a library, it tunes EASE, RP3β and item-kNN on the sets' splits for lists.
LIBMF's Python wrapper never frees a fit, so ten million ratings take about 20 GB.
"""

import itertools
import sys

from bench.peers import neighbours
from bench.peers.recommenders import Libmf, LightFm
from support.datasets import list_split, reference_split

# Ranks, L2 penalties and learning rates.
# LightFM applies its penalty to all weights after each rating, so it must be tiny.
GRIDS = {
    "libmf": (Libmf, (16, 32, 64), (0.002, 0.005, 0.01, 0.02), (0.05, 0.1, 0.2)),
    "lightfm": (LightFm, (16, 64, 128), (0, 1e-6), (0.05, 0.1, 0.2)),
}
EPOCHS = 3, 5, 10, 20, 30


def best_settings(library, name):
    """The three lowest log-losses, each with its settings."""
    peer_class, *grid = GRIDS[library]
    peer = peer_class(reference_split(name))
    results = []
    for settings in itertools.product(*grid):
        previous_loss = 1.0
        for epochs in EPOCHS:
            loss = peer.fitted(*settings, epochs).loss()
            if loss > previous_loss:  # it has begun to overfit
                break
            results.append((loss, (*settings, epochs)))
            previous_loss = loss
    return sorted(results)[:3]


def tune_lists(name):
    table = neighbours.Table(list_split(name))
    for rival in neighbours.CHOICES:
        if rival is not neighbours.ease or len(table.item_ids) <= neighbours.MOST_DENSE_ITEMS:
            ndcg, settings = neighbours.best_settings(rival, table)
            print(name, rival.__name__, f"{ndcg:.4f} {settings}", sep="   ", flush=True)


if __name__ == "__main__":
    for name in sys.argv[2:]:
        if sys.argv[1] == "lists":
            tune_lists(name)
            continue
        best = best_settings(sys.argv[1], name)
        print(name, *(f"{loss:.4f} {settings}" for loss, settings in best), sep="   ", flush=True)
