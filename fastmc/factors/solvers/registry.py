"""The solvers that have a name."""

from fastmc.factors.solvers.map_solver import MapSolver
from fastmc.factors.solvers.solver import Solver
from fastmc.factors.solvers.variational import VariationalSolver

SOLVERS: dict[str, type[Solver]] = {"variational": VariationalSolver, "map": MapSolver}
