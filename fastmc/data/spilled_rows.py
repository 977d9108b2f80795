"""Rows that are worked out from a store. They lie in temporary files, whose pages the system can drop."""

import numpy as np
from numpy.typing import DTypeLike

from fastmc._typing import Array
from fastmc.data.rows import ReadableRows, SparseRows
from fastmc.runtime.memory import check_memory
from fastmc.runtime.scratch import check_scratch_space, has_scratch_folder, scratch_array
from fastmc.runtime.workers import spans

_MOST_IN_MEMORY = 1 << 20  # cells; so few are not worth a file


class SpillingMixin(ReadableRows):
    """The tables that are made from these rows are spilled too."""

    def blank(self, indptr: Array, n_columns: int, code_type: DTypeLike) -> "SpilledRows":
        n_cells = int(indptr[-1])
        return SpilledRows(indptr, spilled_array(n_cells, np.uint32), spilled_array(n_cells, code_type), n_columns)

    def select(self, keep: Array) -> "SpilledRows":
        selected = self.blank(self.indptr_of(keep), self.n_columns, self.code_type)
        start = 0
        for span in spans(self.n_cells):
            columns, codes = (array[keep[span]] for array in self.cells(span))
            stop = start + len(columns)
            selected.columns[start:stop] = columns
            selected.codes[start:stop] = codes
            start = stop
        return selected


class SpilledRows(SpillingMixin, SparseRows):
    """Their arrays serve wherever those in memory do."""

    def numbered(self) -> "SpilledRows":
        numbers = spilled_array(self.n_cells, np.uint32)
        for span in spans(self.n_cells):
            numbers[span] = np.arange(span.start, span.stop, dtype=np.uint32)
        return SpilledRows(self.indptr, self.columns, numbers, self.n_columns)


def spilled_array(n_cells: int, dtype: DTypeLike) -> Array:
    """Room for an entry for each cell: in a temporary file, or in memory if they are few or no folder takes one."""
    n_bytes = n_cells * np.dtype(dtype).itemsize
    job = f"A copy of {n_cells:,} ratings"
    if n_cells > _MOST_IN_MEMORY and has_scratch_folder():
        check_scratch_space(n_bytes, job)
        return scratch_array(n_cells, dtype)
    check_memory(n_bytes, job, "Name a folder for temporary files in TMPDIR, or use a larger machine.")
    return np.empty(n_cells, dtype)
