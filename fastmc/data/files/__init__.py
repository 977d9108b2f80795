"""Tables in files: CSV, TSV and Parquet."""
