"""What all experiments share: their size, their saved runs, and tuning."""

import itertools
import sys
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from support.datasets import load, reference_split

_QUICK_USERS, _QUICK_ITEMS, _QUICK_RATINGS = 100, 150, 500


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
        """A data set, or for a quick study a corner of it."""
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
        """A frame of the records, which come from a generator, so that saved ones cost nothing."""
        path = self.folder / f"{name}.parquet"
        if name not in self._made and not (self.reuse and path.exists()):
            print(f"running {name}", file=sys.stderr, flush=True)
            pd.DataFrame(records).to_parquet(unfinished := path.with_suffix(".part"))
            unfinished.replace(path)
            self._made.add(name)
        return pd.read_parquet(path)
