"""What the commands show. Results go to standard output, and everything else to standard error."""

import contextlib
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import pandas as pd
import rich.console
import rich.progress

from fastmc.completion.gs1mc import GS1MC
from fastmc.completion.problem import Progress
from fastmc.data.files.writing import write_table, write_text
from fastmc.evaluation import FIGURES, Evaluation

_USUAL_SWEEPS = 15
_TITLES = {"log_loss": "log-loss", "auc": "AUC", "calibration_error": "calibration error", "ndcg": "NDCG"}


def note(text: str) -> None:
    print(text, file=sys.stderr)


@contextlib.contextmanager
def progress_bar(doing: str) -> Iterator[Progress | None]:
    """A bar on a terminal, which pulses until the callback reports sweeps. Elsewhere, nothing."""
    if not sys.stderr.isatty():
        yield None
        return
    columns = (
        rich.progress.TextColumn("{task.description}", markup=False),
        rich.progress.BarColumn(),
        rich.progress.TimeElapsedColumn(),
    )
    console = rich.console.Console(stderr=True)
    with rich.progress.Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(doing, total=None)
        yield lambda sweep: bar.update(
            task,
            description=f"{doing}: sweep {sweep.number}, training loss {sweep.loss:,.4f}",
            completed=sweep.number,
            total=sweep.number if sweep.converged else max(_USUAL_SWEEPS, sweep.number + 1),
        )


def describe_fit(model: GS1MC, seconds: float) -> None:
    note(f"scale: {model.scale_}")
    ending = "" if model.converged_ else ", cut short"
    note(f"fitted at rank {model.rank_} in {model.n_iter_} sweeps{ending}, {seconds:.2f} s")


def emit(frames: Iterable[pd.DataFrame], out: Path | None) -> None:
    if out is None:
        write_text(frames, sys.stdout.buffer)
        return
    with progress_bar(f"Writing {out}"):
        n_rows = write_table(frames, out)
    note(f"wrote {n_rows:,} rows to {out}")


def show_evaluation(result: Evaluation) -> None:
    print(f"{result.n_ratings:,} held-out ratings, {result.n_unseen:,} with an unseen user or item\n")
    _show(result.to_frame().rename(index=_titles(result.top), columns={"baseline": "biases only"}))
    if len(result.by_activity) > 1:
        print("\nBy the user's number of training ratings (biases only in brackets)\n")
        bands, titles = result.by_activity.rename_axis(None), _titles(result.top)
        table = pd.DataFrame({"ratings": bands["ratings"].map("{:,}".format)})
        for name in "accuracy", "log_loss", "auc", "ndcg":
            pairs = zip(bands[name], bands[f"baseline_{name}"], strict=True)
            table[titles[name]] = [f"{ours:.3f} ({baseline:.3f})".replace("nan", "-") for ours, baseline in pairs]
        _show(table)


def show_folds(folds: pd.DataFrame, top: int) -> None:
    print(f"Over {len(folds)} folds\n")
    ours, baseline = folds[list(FIGURES)], folds[[f"baseline_{name}" for name in FIGURES]]
    table = pd.DataFrame({"model": ours.mean(), "deviation": ours.std(), "biases only": baseline.mean().to_numpy()})
    _show(table.rename(index=_titles(top)))


def _titles(top: int) -> dict[str, str]:
    return {name: _TITLES.get(name, name) + f"@{top}" * (name in ("ndcg", "recall")) for name in FIGURES}


def _show(table: pd.DataFrame) -> None:
    print(table.to_string(float_format="{:.4f}".format, na_rep="-", col_space=max(10, 16 * (table.shape[1] > 3))))
