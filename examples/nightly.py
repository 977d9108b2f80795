"""A nightly job: add the day's logs to a store, fit from last night's model, and write everybody's lists.

As it stands, it writes to nightly/. For a real job, `home` may be an address such as s3://bucket/recommender, and
`client` a Dask scheduler's address. The job then needs no shared disk.
"""

from pathlib import Path

import fastmc


def run_night(home: str, date: str, last_date: str | None, client: str | None = None) -> None:
    """After a crash, call it again with the same dates. No rating counts twice, and the fit is resumed."""
    ratings = fastmc.prepare(f"{home}/logs/{date}/*.parquet", f"{home}/store", append=True)
    last_model = None if last_date is None else fastmc.load(f"{home}/{last_date}/model.fastmc")
    model = fastmc.GS1MC().fit(ratings, init=last_model, client=client, checkpoint=f"{home}/{date}/checkpoint")
    n_rows = model.recommend_to_parquet(f"{home}/{date}/lists", n=10, client=client)
    model.save(f"{home}/{date}/model.fastmc", lists=True)  # last, so that it marks a finished night
    print(f"{date}: {model.n_iter_} sweeps, {n_rows:,} recommendations")


if __name__ == "__main__":
    # Made-up logs: a history, and then a day's new ratings.
    thumbs = fastmc.generate_ratings(100_000, n_users=2000, n_items=500)
    logs = {"2025-03-01": thumbs.iloc[:98_000], "2025-03-02": thumbs.iloc[98_000:]}
    last_date = None
    for date, log in logs.items():
        if Path(f"nightly/{date}/model.fastmc").exists():
            print(f"{date}: already done")
        else:
            Path(f"nightly/logs/{date}").mkdir(parents=True, exist_ok=True)
            log.to_parquet(f"nightly/logs/{date}/thumbs.parquet")
            run_night("nightly", date, last_date)
        last_date = date
