"""Work on a Dask cluster. The side with more rows is cut into shards, and each shard stays on one worker."""
