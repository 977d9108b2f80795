"""Result tables in every format."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastmc import InputError
from fastmc.io.writers.result_tables import check_no_formula, write_table

FORMULAS = ["=1+1", "+cmd|' /C calc'!A0", "@SUM(A1)", "-2+3", "\tx", " =A1", "-A1", "@ann", "=\n1"]
PLAIN = ["-7", "+1.5", "-1e-3", "-", "a=b", 'a,"b"', "007", "née"]
SUFFIXES = ".csv", ".tsv", ".parquet", ".jsonl"


def read(path):
    if path.suffix == ".parquet":
        return pd.read_parquet(path).to_dict("records")
    if path.suffix == ".jsonl":
        return [json.loads(line) for line in path.read_bytes().splitlines()]
    sep = "\t" if path.suffix == ".tsv" else ","
    return pd.read_csv(path, sep=sep, dtype={"user": str}, keep_default_na=False).to_dict("records")


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_every_format_holds_the_same_rows(tmp_path, suffix):
    table = pd.DataFrame({"user": PLAIN, "item": np.uint64(2**64 - 1), 'a,\t"b"': -0.5, "seen": True})
    assert write_table([table[:0], table[:3], table[3:]], tmp_path / f"out{suffix}") == len(PLAIN)
    assert read(tmp_path / f"out{suffix}") == table.to_dict("records")


@pytest.mark.parametrize("formula", FORMULAS)
def test_a_formula_is_refused_kept_or_escaped(tmp_path, formula):
    table = pd.DataFrame({"user": [*PLAIN, formula], "p": -0.5})
    path = tmp_path / "out.csv"
    for refused in table, table[:1].rename(columns={"p": formula}):
        with pytest.raises(InputError, match="starts like a formula"):
            write_table([refused], path)
    with pytest.raises(InputError, match="starts like a formula"):
        check_no_formula(np.array([-7, None, formula], object))
    assert not path.exists()
    for choice, written in ("exact", formula), ("spreadsheet", f"'{formula}"):
        write_table([table.assign(**{formula: 1})], path, choice)
        assert read(path) == [{"user": user, "p": -0.5, written: 1} for user in [*PLAIN, written]]


@given(st.lists(st.text("=+-@ \t\r\n\"',1a(", min_size=2), min_size=1))
def test_no_cell_for_a_spreadsheet_computes(tmp_path_factory, cells):
    path = tmp_path_factory.mktemp("table") / "out.csv"
    write_table([pd.DataFrame({"user": cells, "p": 1})], path, "spreadsheet")
    for cell, row in zip(cells, read(path), strict=True):
        assert row["user"] in (cell, f"'{cell}")
        assert row["user"][0] not in "=+-@\t\r" or row["user"][1:].isdigit()


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_an_old_table_survives_a_crash(tmp_path, suffix):
    def frames():
        yield pd.DataFrame({"user": PLAIN})
        raise KeyboardInterrupt

    path = tmp_path / f"out{suffix}"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_table(frames(), path)
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_text_from_beyond_two_gigabytes_of_a_column(tmp_path, suffix):
    letters = np.zeros(2**31 + 5, np.uint8)  # untouched, and so without memory
    letters[-5:] = list(b"annbo")
    ends = np.array([0, 2**31, 2**31 + 3, 2**31 + 5])
    users = pa.LargeStringArray.from_buffers(3, pa.py_buffer(ends), pa.py_buffer(letters))[1:]
    path = tmp_path / f"out{suffix}"
    write_table([pd.DataFrame({"user": pd.arrays.ArrowStringArray(users), "p": 1})], path)
    assert read(path) == [{"user": "ann", "p": 1}, {"user": "bo", "p": 1}]


def test_threads_keep_the_order_of_rows(tmp_path, monkeypatch):
    monkeypatch.setattr("fastmc.io.writers.result_tables._ROWS_PER_WRITE", 7)
    table = pd.DataFrame({"user": [f"u{row}" for row in range(200)], "p": np.arange(200) / 8})
    path = tmp_path / "out.csv"
    assert write_table([table[:90], table[90:]], path, n_jobs=2) == 200
    assert read(path) == table.to_dict("records")
