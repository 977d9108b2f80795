from fastmc._typing import Array
from fastmc.kernels.clustering.atom_search import PackedPoints, SearchArrays

class LassoBatch:
    @property
    def n_pending(self) -> int: ...
    def __init__(
        self,
        atoms: PackedPoints,
        targets: PackedPoints,
        own_atoms: Array,
        gamma: float,
        l1_ratio: float,
        arrays: SearchArrays,
    ) -> None: ...
    def improve(self) -> None: ...
    def supports(self) -> tuple[Array, Array, Array]: ...
