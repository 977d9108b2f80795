"""The long run, with bounds checks. It prints each failure, and `--first N --cases 1` runs case N again."""

import argparse
import collections
import sys
import tempfile
from pathlib import Path

from tests.fuzzing import bounds


def main():
    parser = argparse.ArgumentParser("python -m tests.fuzzing", description=__doc__)
    parser.add_argument("--cases", type=int, default=10_000)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--verbose", action="store_true", help="print the other cases too")
    options = parser.parse_args()
    bounds.switch_on()
    from tests.fuzzing.running import outcomes

    verdicts = collections.Counter()
    with tempfile.TemporaryDirectory() as folder:
        for outcome in outcomes(range(options.first, options.first + options.cases), Path(folder)):
            verdicts[outcome.verdict] += 1
            if outcome.verdict == "failed" or options.verbose:
                print(*map(ascii, outcome), flush=True)
    print(", ".join(f"{verdicts[verdict]:,} {verdict}" for verdict in ("refused", "harmless", "failed")))
    return 1 if verdicts["failed"] else 0


sys.exit(main())
