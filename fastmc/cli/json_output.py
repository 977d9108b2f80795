"""Prints the one object of `--json`."""

import json
import math
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from fastmc.cli.terminal import binary_stdout

if TYPE_CHECKING:
    import pandas as pd


def print_json(facts: Mapping[str, Any]) -> None:
    print(json.dumps(_to_json_types(facts), indent=2))


def print_json_with_rows(facts: Mapping[str, Any], batches: "Iterable[pd.DataFrame]") -> None:
    """Add the key "rows". The rows may not fit in memory, so each batch is printed as it arrives."""
    from fastmc.io.writers.result_tables import json_lines

    encoded_batches = json_lines(batches)  # before any output, since this may refuse the request
    stream = binary_stdout()
    entries = [f"{json.dumps(key)}: {json.dumps(value)}, " for key, value in _to_json_types(facts).items()]
    stream.write("".join(["{", *entries, '"rows": [']).encode())
    separator = b"\n"
    for lines in encoded_batches:
        stream.write(separator + lines.rstrip().replace(b"\n", b",\n"))
        separator = b",\n"
    stream.write(b"\n]}\n")


def _to_json_types(value: Any) -> Any:
    """A frame becomes a list of rows, with its index if that has a name. NaN and infinity become null."""
    import pandas as pd

    if isinstance(value, pd.DataFrame):
        value = value.reset_index(drop=value.index.name is None).to_dict("records")
    if isinstance(value, Mapping):
        return {str(key): _to_json_types(entry) for key, entry in value.items()}
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [_to_json_types(entry) for entry in value]
    if value is None or value is pd.NA or (isinstance(value, float) and not math.isfinite(value)):
        return None
    return value if isinstance(value, str | int | float) else str(value)
