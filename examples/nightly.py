"""A nightly job: from logs to a store, a warm fit that can resume, and everybody's lists. Writes to nightly/."""

import shutil
from pathlib import Path

import fastmc

HOME = Path("nightly")


def run_night(date: str) -> None:
    """After a crash, call it again with the same date."""
    tonight = HOME / date
    latest = HOME / "latest.fastmc"
    tonight.mkdir(exist_ok=True)
    if (tonight / "model.fastmc").exists():
        model = fastmc.load(tonight / "model.fastmc")
    else:
        # A model finds who rated what in its store, so each night keeps its own.
        store = tonight / "store"
        ratings = fastmc.open_store(store) if store.exists() else fastmc.prepare(HOME / "logs/*.parquet", store)
        last_model = fastmc.load(latest) if latest.exists() else None
        model = fastmc.GS1MC().fit(ratings, init=last_model, checkpoint=tonight / "checkpoint")
        model.save(tonight / "model.fastmc")
    shutil.rmtree(tonight / "checkpoint", ignore_errors=True)
    n_rows = model.recommend_to_parquet(tonight / "lists", n=10)
    model.save(latest)
    print(f"{date}: {model.n_iter_} sweeps, {n_rows:,} recommendations")


if __name__ == "__main__":
    # Made-up logs: a history, and then a day's new ratings.
    thumbs = fastmc.generate_ratings(100_000, n_users=2000, n_items=500)
    (HOME / "logs").mkdir(parents=True, exist_ok=True)
    logs = {"2025-03-01": thumbs.iloc[:98_000], "2025-03-02": thumbs.iloc[98_000:]}
    for date, log in logs.items():
        log.to_parquet(HOME / f"logs/{date}.parquet")
        run_night(date)
