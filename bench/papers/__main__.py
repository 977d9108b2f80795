"""Redo the papers' experiments, and write their tables and figures into docs/papers.md."""

import argparse
import re
from pathlib import Path

import pytest
from threadpoolctl import threadpool_limits

from bench.papers import attacks, clustering, completion
from bench.papers.study import Study
from support.datasets import data_folder

ROOT = Path(__file__).parents[2]
PAGE = ROOT / "docs/papers.md"
EXPERIMENTS = {
    "synthetic": completion.synthetic,
    "accuracy": completion.accuracy,
    "convergence": clustering.convergence,
    "maps": clustering.latent,
    "injected": attacks.injected,
    "hired": attacks.hired,
    "spam": attacks.spam,
    "amazon": attacks.amazon,
}


def with_table(page, name, table):
    """The page, with `table` between the comments <!-- name --> and <!-- end -->."""
    place = f"(<!-- {name} -->).*?(<!-- end -->)"
    page, count = re.subn(place, lambda match: f"{match[1]}\n\n{table}\n\n{match[2]}", page, flags=re.DOTALL)
    if count != 1:
        raise ValueError(f"{PAGE.name} must have one place for the table {name}, and has {count}.")
    return page


def publish(results, page):
    for name, result in results.items():
        if isinstance(result, bytes):
            (page.parent / "papers").mkdir(exist_ok=True)
            (page.parent / "papers" / name).write_bytes(result)
        else:
            page.write_text(with_table(page.read_text("utf-8"), name, result), "utf-8")
            print(result, end="\n\n", flush=True)


def main(arguments=None):
    parser = argparse.ArgumentParser("python -m bench.papers", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="experiment", help=f"by default all: {', '.join(EXPERIMENTS)}")
    parser.add_argument("--quick", action="store_true", help="run tiny sizes, and write to a copy of the page")
    parser.add_argument("--reuse", action="store_true", help="keep the runs that an earlier call finished")
    parser.add_argument("--runs", type=Path, default=ROOT / ".papers", help="the folder for each run's figures")
    options = parser.parse_args(arguments)
    names = options.names or list(EXPERIMENTS)
    unknown = [name for name in names if name not in EXPERIMENTS]
    if unknown:
        parser.error(f"there is no experiment {unknown[0]!r}. Choose from {', '.join(EXPERIMENTS)}.")
    try:
        if names != ["synthetic"]:
            data_folder()
    except pytest.skip.Exception as missing:
        parser.error(f"every experiment but synthetic {missing}")

    study = Study(options.runs / ("quick" if options.quick else "full"), options.quick, options.reuse)
    study.folder.mkdir(parents=True, exist_ok=True)
    page = PAGE
    if options.quick:
        page = study.folder / PAGE.name
        page.write_bytes(PAGE.read_bytes())
    with threadpool_limits(1):
        for name in names:
            publish(EXPERIMENTS[name](study), page)
    print(f"wrote {page}")


if __name__ == "__main__":
    main()
