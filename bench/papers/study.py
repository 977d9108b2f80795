"""What all experiments share: their size, their saved runs, and tuning."""

import itertools
import sys
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from support.datasets import load, reference_split

_QUICK_USERS = 100
_QUICK_ITEMS = 150
_QUICK_RATINGS = 500


@dataclass(frozen=True)
class Study:
    folder: Path  # of the runs' figures
    quick: bool = False
    reuse: bool = False
    _made: set = field(default_factory=set)

    def sized(self, full, quick):
        return quick if self.quick else full

    def seeds(self, count):
        return range(self.sized(count, 2))

    def rows(self, name):
        """A data set, or for a quick study a small part of it."""
        rows = load(name)
        if self.quick:
            rows = rows[rows.item.isin(rows.item.value_counts().index[:_QUICK_ITEMS])]
            rows = rows[rows.user.isin(rows.user.drop_duplicates().sample(_QUICK_USERS, random_state=0))]
        return rows

    def split(self, seed, share=0.95, graded=False):
        """The reference split of ML-100K. A quick study trains on the start of it."""
        split = reference_split("ml-100k", seed, share, graded)
        return split._replace(train=split.train[: self.sized(None, _QUICK_RATINGS)])

    def grid(self, **choices):
        """Every combination of the choices; for a quick study, the middle one."""
        settings = [dict(zip(choices, values, strict=True)) for values in itertools.product(*choices.values())]
        return self.sized(settings, [settings[len(settings) // 2]])

    def runs(self, name, records):
        """The records as a frame. They come from a generator, which does not run if saved records are reused."""
        path = self.folder / f"{name}.parquet"
        if name not in self._made and not (self.reuse and path.exists()):
            print(f"running {name}", file=sys.stderr, flush=True)
            unfinished = path.with_suffix(".part")
            pd.DataFrame(records).to_parquet(unfinished)
            unfinished.replace(path)
            self._made.add(name)
        return pd.read_parquet(path)
