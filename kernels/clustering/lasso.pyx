# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""The Lasso and the elastic net, for a batch of targets x and a dictionary of atoms a_j of unit length:

    min ½‖x − Σ c_j a_j‖² + λ‖c‖₁ + ½ρ‖c‖²        λ = max |a_j·x| / γ        ρ = λ(1 − τ)/τ

An unused atom "violates" the conditions for an optimum if its correlation with the residual is above λ.

This is a working-set method. In each round, `atom_search` finds candidates for each target, and `LassoBatch.improve`
solves the problem on those candidates and the support. A target is finished when no candidate violates. With a large
ridge ρ, coordinate descent converges quickly. Otherwise it stalls on similar atoms, so an exact active-set method is
used.

The Lasso needs no more atoms than there are columns. But the ridge spreads the weight over all similar atoms, so a
support stops growing at MAX_EXTRA_ATOMS beyond that number. Its weights are then optimal for the atoms that it has.
"""

from cython cimport floating
from libc.math cimport INFINITY, copysign, fabs, sqrt
from libc.stdint cimport int32_t, int64_t, uint16_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy, memset

import numpy as np

from fastmc.kernels.arrays import aligned_zeros, padded_width

include "lasso_state.pxi"
include "lasso_solvers.pxi"

cdef extern from *:
    """
    #if defined(__x86_64__) && defined(__GLIBC__) && __GNUC__ >= 11
    #pragma GCC diagnostic ignored "-Wattributes"
    #define int_for_each_cpu __attribute__((flatten, target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default"))) int
    #else
    #define int_for_each_cpu int
    #endif
    """
    # A function that returns this type is compiled for each vector width, so that one wheel is fast everywhere.
    ctypedef int int_for_each_cpu

cdef double MIN_RIDGE_FOR_DESCENT = 0.1
cdef int ENOUGH_CANDIDATES = 32  # for the active-set method; more save rounds, but make each of its steps slower
cdef int BISECTION_STEPS = 6


cdef int_for_each_cpu solve_target(Solution* solution, Workspace* work, Py_ssize_t target) noexcept nogil:
    """Returns whether the solution changed, or NO_MEMORY. Leaves the new residual in `work.residual32`."""
    cdef Py_ssize_t k
    work.target = target
    memset(work.residual, 0, work.atoms.width * sizeof(double))
    add_row(&work.targets, target, 1, work.residual)
    for k in range(solution.size):
        add_row(&work.atoms, solution.atoms[k], -solution.weights[k], work.residual)
    if solution.ridge >= MIN_RIDGE_FOR_DESCENT:
        return solve_by_descent(solution, work)
    return solve_by_active_set(solution, work)


cdef inline float raise_threshold(const float* values, int n_values, float low, float high) noexcept nogil:
    """A threshold from `low` to `high`, found by bisection, above which about ENOUGH_CANDIDATES values remain."""
    cdef int _, k, n_above
    cdef float middle
    for _ in range(BISECTION_STEPS):
        middle = (low + high) / 2
        n_above = 0
        for k in range(n_values):
            n_above += values[k] > middle
        if n_above >= ENOUGH_CANDIDATES:
            low = middle
        else:
            high = middle
    return low


def _aligned_doubles(n_rows, n_columns):
    return aligned_zeros(n_rows, 2 * n_columns).view(np.float64)


cdef class LassoBatch:
    """The problems of some targets. Alternate `AtomSearch.run` and `improve` until `n_pending` is 0.

    `own_atoms` has the atom that each target may not use, or -1. `arrays` are new `SearchArrays`. The unfinished
    targets occupy their first slots: slot s is lane s % 16 of group s // 16.
    """

    cdef readonly Py_ssize_t n_pending
    cdef Py_ssize_t n_targets
    cdef Solution* solutions
    cdef int32_t[::1] target_of_slot
    cdef const int32_t[::1] own_atoms
    cdef double gamma
    cdef double l1_ratio
    cdef float[:, :, ::1] residuals
    cdef uint16_t[:, ::1] excluded
    cdef const float[:, :, ::1] correlations
    cdef const float[:, :, ::1] best_atoms
    cdef float[::1] slot_correlations  # those of one slot, side by side
    cdef Workspace work
    cdef object work_arrays  # keeps alive what the pointers of `work` point to

    def __cinit__(self, atoms, targets, const int32_t[::1] own_atoms, double gamma, double l1_ratio, arrays):
        self.own_atoms = own_atoms
        self.gamma = gamma
        self.l1_ratio = l1_ratio
        self.residuals, self.excluded, self.correlations, self.best_atoms = arrays
        self.slot_correlations = aligned_zeros(self.correlations.shape[1])
        self.target_of_slot = np.zeros(len(own_atoms), np.int32)
        self.allocate_workspace(atoms, targets)
        self.solutions = <Solution*>calloc(len(own_atoms), sizeof(Solution))
        if self.solutions == NULL:
            raise MemoryError
        self.n_targets = len(own_atoms)
        self.n_pending = self.n_targets

        cdef Py_ssize_t target
        with nogil:
            for target in range(self.n_targets):
                solve_target(&self.solutions[target], &self.work, target)  # no candidates yet: sets the residual
                self.fill_slot(target, target)

    def __dealloc__(self):
        for target in range(self.n_targets):
            free(self.solutions[target].memory)
        free(self.solutions)

    def improve(self):
        """Solve with the atoms that the search found. The targets that changed get slots for the next round."""
        cdef Py_ssize_t slot, target
        cdef Py_ssize_t n_changed = 0
        cdef Py_ssize_t n_groups = (self.n_pending + LANES - 1) // LANES
        cdef int outcome = False
        cdef bint any_violates
        cdef Solution* solution
        with nogil:
            memset(&self.excluded[0, 0], 0, n_groups * self.excluded.strides[0])
            for slot in range(self.n_pending):
                target = self.target_of_slot[slot]
                solution = &self.solutions[target]
                any_violates = self.choose_candidates(solution, slot)
                if not (any_violates or solution.descent_error):
                    continue
                outcome = solve_target(solution, &self.work, target)
                if outcome == NO_MEMORY:
                    break
                if outcome:
                    self.fill_slot(n_changed, target)
                    n_changed += 1
        if outcome == NO_MEMORY:
            raise MemoryError
        self.n_pending = n_changed

    def supports(self):
        """The size of each target's support; then the atoms and the weights of all targets, one after another."""
        cdef Py_ssize_t target, k
        cdef Py_ssize_t position = 0
        cdef int64_t[::1] sizes = np.empty(self.n_targets, np.int64)
        for target in range(self.n_targets):
            sizes[target] = self.solutions[target].size
        cdef int32_t[::1] atoms = np.empty(np.sum(sizes), np.int32)
        cdef double[::1] weights = np.empty(len(atoms))
        for target in range(self.n_targets):
            for k in range(sizes[target]):
                atoms[position] = self.solutions[target].atoms[k]
                weights[position] = self.solutions[target].weights[k]
                position += 1
        return np.asarray(sizes), np.asarray(atoms), np.asarray(weights)

    cdef allocate_workspace(self, atoms, targets):
        cdef double[:, ::1] by_column = _aligned_doubles(2, atoms.width)
        cdef double[:, ::1] by_atom = _aligned_doubles(4, padded_width(atoms.n_rows) + 2 * LANES)  # loops overrun
        cdef float[::1] residual32 = aligned_zeros(atoms.width)
        cdef int32_t[::1] candidates = np.zeros(atoms.n_rows, np.int32)
        self.work_arrays = atoms, targets, by_column, by_atom, residual32, candidates
        self.work = Workspace(
            atoms=as_matrix(atoms),
            targets=as_matrix(targets),
            target=0,
            candidates=&candidates[0],
            n_candidates=0,
            residual=&by_column[0, 0],
            residual32=&residual32[0],
            new_atom=&by_column[1, 0],
            weights_in_residual=&by_atom[0, 0],
            products=&by_atom[1, 0],
            root_products=&by_atom[2, 0],
            direction=&by_atom[3, 0],
        )

    cdef inline bint choose_candidates(self, Solution* solution, Py_ssize_t slot) noexcept nogil:
        """Take the best of the buckets' atoms as candidates, and return whether any violates."""
        cdef Py_ssize_t group = slot // LANES
        cdef Py_ssize_t lane = slot % LANES
        cdef int bucket
        cdef int n_buckets = self.correlations.shape[1]
        cdef float* correlations = &self.slot_correlations[0]
        cdef float largest = 0
        for bucket in range(n_buckets):
            correlations[bucket] = self.correlations[group, bucket, lane]
            largest = max(largest, correlations[bucket])
        if solution.penalty == 0:  # the first round, in which the residual is the target itself
            solution.penalty = max(largest, FLOAT32_ERROR) / self.gamma
            solution.ridge = solution.penalty * (1 - self.l1_ratio) / self.l1_ratio

        cdef float threshold = max(min(CANDIDATE_SHARE * solution.penalty, solution.penalty - FLOAT32_ERROR), 0)
        if solution.ridge < MIN_RIDGE_FOR_DESCENT:  # coordinate descent is cheap enough to take them all
            threshold = raise_threshold(correlations, n_buckets, threshold, largest)
        cdef int n_candidates = 0
        for bucket in range(n_buckets):
            self.work.candidates[n_candidates] = <int32_t>self.best_atoms[group, bucket, lane]
            n_candidates += correlations[bucket] > threshold
        self.work.n_candidates = n_candidates
        return n_candidates > 0 and largest > solution.penalty - FLOAT32_ERROR

    cdef inline void fill_slot(self, Py_ssize_t slot, Py_ssize_t target) noexcept nogil:
        """Give the search the residual of the target that was just solved, and the atoms to skip."""
        cdef Py_ssize_t group = slot // LANES
        cdef Py_ssize_t lane = slot % LANES
        cdef Py_ssize_t k
        self.target_of_slot[slot] = target
        for k in range(self.residuals.shape[1]):
            self.residuals[group, k, lane] = self.work.residual32[k]
        for k in range(self.solutions[target].size):
            self.excluded[group, self.solutions[target].atoms[k]] |= 1 << lane
        if self.own_atoms[target] >= 0:
            self.excluded[group, self.own_atoms[target]] |= 1 << lane
