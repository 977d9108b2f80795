# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""The Lasso and the elastic net, for a batch of targets over atoms of unit length:

    min ½‖x − Σ c_j a_j‖² + λ‖c‖₁ + ½ρ‖c‖²        λ = max |a_j·x| / γ        ρ = λ(1 − τ)/τ

The work goes in rounds. `pose` hands the residuals to kernels.screening, which finds each one's best atom in each
bucket, and `improve` solves the problem on those atoms and the support. A target is done when no atom enters.
Coordinate descent serves where the ridge makes it converge. It stalls on coherent atoms, so the rest is solved on an
exact active set.

The Lasso needs no more atoms than it has dimensions. The ridge spreads the weight over all atoms that are nearly
equal, so a support stops growing at SPARE_ATOMS beyond that. It then has the optimum for its own atoms.
"""

from cython cimport floating
from libc.math cimport INFINITY, copysign, fabs, sqrt
from libc.stdint cimport int32_t, int64_t, uint16_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy, memset

import numpy as np

from fastmc.kernels.arrays import aligned_zeros

cdef extern from *:
    """
    #if defined(__x86_64__) && defined(__GLIBC__) && __GNUC__ >= 11
    #pragma GCC diagnostic ignored "-Wattributes"
    #define int_for_each_cpu __attribute__((flatten, target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default"))) int
    #else
    #define int_for_each_cpu int
    #endif
    """
    # A function that returns this is compiled for each vector width, so that one wheel is fast everywhere.
    ctypedef int int_for_each_cpu

cdef enum:
    LANES = 16

cdef double TOLERANCE = 1e-7  # of λ: a smaller violation is none
cdef double PROMISE = 0.7  # of λ: a candidate with this correlation stays one, for it may violate again
cdef int ENOUGH_CANDIDATES = 32
cdef double ROUGHNESS = 1e-6  # the error of a correlation in float32, at most
cdef double LEAST_PIVOT = 1e-13
cdef double TINY = 1e-100
cdef double RIDGE_FOR_DESCENT = 0.1
cdef int SPARE_ATOMS = 256


cdef struct Rows:
    const float* values
    const int64_t* indptr  # NULL where the rows are dense
    const int32_t* columns
    Py_ssize_t depth  # a multiple of 16

cdef struct Solution:
    Py_ssize_t size, capacity  # the capacity is a multiple of 16
    void* memory
    int32_t* atoms
    double* weights
    double* signs  # kept apart, since rounding can carry a weight just across 0
    # A square root J of the inverse: JᵀJ = (Gram + ρI)⁻¹, zero outside size × size. It is as stable as a Cholesky
    # factor, and its updates are whole rows, with no triangular solve to wait for.
    double* root
    double penalty, ridge
    double slack  # how far coordinate descent may be from its optimum

cdef struct Work:
    Rows atoms
    Rows targets
    Py_ssize_t target
    double* residual  # depth
    float* rough  # the residual in float32, which serves to choose atoms
    double* entering  # depth, zero between uses
    double* applied  # the weights that `rough` reflects; this and the next three have a place for each atom
    double* products
    double* half
    double* direction
    int32_t* candidates
    Py_ssize_t n_candidates


cdef inline floating dot_row(const Rows* rows, Py_ssize_t row, const floating* x) noexcept nogil:
    cdef floating total = 0
    cdef const float* values = rows.values + row * rows.depth
    cdef Py_ssize_t k
    if rows.indptr == NULL:
        for k in range(rows.depth & -LANES):  # tells the compiler that there is no remainder
            total += values[k] * x[k]
    else:
        for k in range(rows.indptr[row], rows.indptr[row + 1]):
            total += rows.values[k] * x[rows.columns[k]]
    return total


cdef inline void add_row(const Rows* rows, Py_ssize_t row, double scale, floating* x) noexcept nogil:
    cdef const float* values = rows.values + row * rows.depth
    cdef floating factor = <floating>scale
    cdef Py_ssize_t k
    if rows.indptr == NULL:
        for k in range(rows.depth & -LANES):
            x[k] += factor * values[k]
    else:
        for k in range(rows.indptr[row], rows.indptr[row + 1]):
            x[rows.columns[k]] += factor * rows.values[k]


cdef inline double dot(const double* x, const double* y, Py_ssize_t size) noexcept nogil:
    """This and `add_scaled` run on to the end of a vector, over zeros."""
    cdef double total = 0
    cdef Py_ssize_t k
    for k in range((size + 7) & -8):
        total += x[k] * y[k]
    return total


cdef inline void add_scaled(double scale, const double* x, double* y, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t k
    for k in range((size + 7) & -8):
        y[k] += scale * x[k]


cdef inline void clear(double* x, Py_ssize_t size) noexcept nogil:
    memset(x, 0, ((size + 8) & -8) * sizeof(double))


cdef bint reserve(Solution* s, Py_ssize_t size, bint with_root) noexcept nogil:
    """Make room for `size` atoms. False if there is no memory."""
    if size <= s.capacity:
        return True
    cdef Py_ssize_t row, capacity = (size + size // 2 + LANES) & -LANES
    cdef void* memory = calloc(capacity * (3 + capacity * with_root) + 8, sizeof(double))
    if memory == NULL:
        return False
    cdef double* block = <double*>((<size_t>memory + 63) // 64 * 64)  # so that no vector straddles two cache lines
    if s.size:
        memcpy(block, s.weights, s.size * sizeof(double))
        memcpy(block + capacity, s.signs, s.size * sizeof(double))
        memcpy(block + 2 * capacity, s.atoms, s.size * sizeof(int32_t))
    for row in range(s.size * with_root):
        memcpy(block + (3 + row) * capacity, s.root + row * s.capacity, s.size * sizeof(double))
    free(s.memory)
    s.weights, s.signs, s.atoms = block, block + capacity, <int32_t*>(block + 2 * capacity)
    s.root, s.capacity, s.memory = block + 3 * capacity, capacity, memory
    return True


cdef inline bint is_full(const Solution* s, const Work* w) noexcept nogil:
    return s.size >= w.atoms.depth + SPARE_ATOMS


cdef inline void round_residual(Work* w) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(w.atoms.depth & -LANES):
        w.rough[k] = <float>w.residual[k]


cdef inline void times_root(const Solution* s, const double* x, double* out) noexcept nogil:
    """out = Jᵀx, then zeros to the end of a vector. There is always room for one more atom."""
    cdef Py_ssize_t row, first, k
    cdef double sums[LANES]
    for first in range(0, s.size + 1, 16):  # Cython makes a C loop only of a literal step
        for k in range(LANES):
            sums[k] = 0
        for row in range(s.size):
            for k in range(LANES):
                sums[k] += x[row] * s.root[row * s.capacity + first + k]
        for k in range(LANES):
            out[first + k] = sums[k]


cdef inline void leave(Solution* s, Work* w, Py_ssize_t place) noexcept nogil:
    """Take an atom out of the support. A reflection gathers its column of J in the last row, and both go."""
    cdef Py_ssize_t row, last = s.size - 1
    cdef double* normal = w.half
    cdef double* entries
    clear(normal, s.size)
    for row in range(s.size):
        normal[row] = s.root[row * s.capacity + place]
    cdef double length = copysign(sqrt(dot(normal, normal, s.size)), normal[last])
    normal[last] += length
    cdef double scale = -1 / (length * normal[last])
    times_root(s, normal, w.direction)
    for row in range(last):
        entries = s.root + row * s.capacity
        add_scaled(scale * normal[row], w.direction, entries, s.size)
        entries[place] = entries[last]
        entries[last] = 0
    clear(s.root + last * s.capacity, last)
    add_row(&w.atoms, s.atoms[place], w.applied[place], w.rough)
    s.atoms[place], s.weights[place], s.signs[place] = s.atoms[last], s.weights[last], s.signs[last]
    w.applied[place], w.products[place] = w.applied[last], w.products[last]
    s.size = last


cdef inline bint enter(Solution* s, Work* w, int32_t atom) noexcept nogil:
    """If an atom violates, raise its weight to the optimum while the support stays at its own, or leaves at 0."""
    cdef double weight = 0, pivot, step, rate, fastest
    cdef Py_ssize_t k, blocking
    add_row(&w.atoms, atom, 1, w.entering)
    cdef double square = dot_row(&w.atoms, atom, w.entering) + s.ridge
    cdef double correlation = dot_row(&w.targets, w.target, w.entering)
    for k in range(s.size):
        w.products[k] = dot_row(&w.atoms, s.atoms[k], w.entering)
        correlation -= s.weights[k] * w.products[k]
    add_row(&w.atoms, atom, -1, w.entering)
    cdef double sign = copysign(1, correlation), violation = fabs(correlation) - s.penalty
    if violation <= TOLERANCE * s.penalty:
        return False
    while True:
        pivot = square
        for k in range(s.size):
            w.half[k] = dot(s.root + k * s.capacity, w.products, s.size)
            pivot -= w.half[k] * w.half[k]
        pivot = max(pivot, LEAST_PIVOT)  # an atom in the support's span can enter only by pushing one out
        times_root(s, w.half, w.direction)
        fastest, blocking = pivot / violation, -1
        for k in range(s.size):
            rate = sign * s.signs[k] * w.direction[k] / max(s.signs[k] * s.weights[k], TINY)
            if rate > fastest:
                fastest, blocking = rate, k
        step = 1 / fastest
        add_scaled(-sign * step, w.direction, s.weights, s.size)
        weight += sign * step
        if blocking < 0:
            break
        violation = max(violation - step * pivot, TINY)
        leave(s, w, blocking)
    w.direction[s.size] = -1
    add_scaled(-1 / sqrt(pivot), w.direction, s.root + s.size * s.capacity, s.size + 1)
    s.atoms[s.size], s.weights[s.size], s.signs[s.size], w.applied[s.size] = atom, weight, sign, 0
    s.size += 1
    for k in range(s.size):
        add_row(&w.atoms, s.atoms[k], w.applied[k] - s.weights[k], w.rough)
        w.applied[k] = s.weights[k]
    return True


cdef inline int solve_exactly(Solution* s, Work* w) noexcept nogil:
    """Let the worst violator enter, until none of the candidates is one."""
    cdef Py_ssize_t k, kept, best
    cdef float pull, strongest, bar = s.penalty - ROUGHNESS, promise = PROMISE * bar
    cdef int changed = False
    round_residual(w)
    for k in range(s.size):
        w.applied[k] = s.weights[k]
    while True:
        strongest, best, kept = bar, -1, 0
        for k in range(w.n_candidates):
            w.candidates[kept] = w.candidates[k]
            pull = abs(dot_row(&w.atoms, w.candidates[k], w.rough))
            # Only a comparison may raise the bar. After a NaN, `best` could name a candidate that is not kept.
            best = kept if pull > strongest else best
            strongest = pull if pull > strongest else strongest
            kept += pull > promise
        if best < 0 or is_full(s, w):
            return changed
        if not reserve(s, s.size + 1, True):
            return -1
        changed |= enter(s, w, w.candidates[best])
        w.n_candidates, w.candidates[best] = kept - 1, w.candidates[kept - 1]


cdef inline int descend(Solution* s, Work* w) noexcept nogil:
    """Coordinate descent, only as far as this round's violations make worthwhile."""
    cdef Py_ssize_t k, other, kept = 0
    cdef double pull, weight, violation, goal = 0, least = s.penalty * TOLERANCE
    cdef uint64_t random = s.size
    if not reserve(s, s.size + w.n_candidates, False):
        return -1
    for k in range(w.n_candidates):
        violation = fabs(dot_row(&w.atoms, w.candidates[k], w.residual)) - s.penalty
        if violation > 10 * least and not is_full(s, w):
            s.atoms[s.size], s.weights[s.size], goal = w.candidates[k], 0, max(goal, violation / 10)
            s.size += 1
    if goal == 0 and s.slack <= least:
        return False
    s.slack = INFINITY
    while s.slack > max(goal, least):
        s.slack = 0
        for k in range(s.size):
            # In a fixed order, coherent atoms undo each other's steps.
            random = random * 6364136223846793005ULL + 1442695040888963407ULL
            other = k + <Py_ssize_t>((random >> 32) * (s.size - k) >> 32)
            s.atoms[k], s.atoms[other] = s.atoms[other], s.atoms[k]
            s.weights[k], s.weights[other] = s.weights[other], s.weights[k]
            pull = s.weights[k] + dot_row(&w.atoms, s.atoms[k], w.residual)
            weight = copysign(max(fabs(pull) - s.penalty, 0), pull) / (1 + s.ridge)
            add_row(&w.atoms, s.atoms[k], s.weights[k] - weight, w.residual)
            s.slack, s.weights[k] = max(s.slack, fabs(weight - s.weights[k]) * (1 + s.ridge)), weight
    for k in range(s.size):
        s.atoms[kept], s.weights[kept] = s.atoms[k], s.weights[k]
        kept += s.weights[k] != 0
    s.size = kept
    round_residual(w)
    return True


cdef int_for_each_cpu improve_one(Solution* s, Work* w, Py_ssize_t target) noexcept nogil:
    """Whether the solution changed, or -1 if there is no memory. Leaves the residual in `w.rough`."""
    cdef Py_ssize_t k
    w.target = target
    memset(w.residual, 0, w.atoms.depth * sizeof(double))
    add_row(&w.targets, target, 1, w.residual)
    for k in range(s.size):
        add_row(&w.atoms, s.atoms[k], -s.weights[k], w.residual)
    return descend(s, w) if s.ridge >= RIDGE_FOR_DESCENT else solve_exactly(s, w)


cdef Rows rows_of(points) except *:
    cdef const float[::1] values = points.values
    cdef const int64_t[::1] indptr = points.indptr
    cdef const int32_t[::1] columns = points.columns
    cdef const int64_t* starts = &indptr[0] if indptr.shape[0] else NULL
    return Rows(&values[0], starts, &columns[0], points.depth)


cdef class Batch:
    """Some targets on their way to the optimum. The arrays that it shares with the screen hold 16 targets a group."""

    cdef Work work
    cdef Solution* solutions
    cdef Py_ssize_t n_targets
    cdef const int32_t[::1] own_atoms
    cdef int32_t[::1] pending
    cdef float[::1] strengths
    cdef double gamma, l1_ratio
    cdef object alive  # what the pointers point into
    cdef readonly Py_ssize_t n_pending

    def __cinit__(self, atoms, targets, const int32_t[::1] own_atoms, double gamma, double l1_ratio):
        """`own_atoms` has the atom that each target may not use, or -1."""
        cdef double[:, ::1] vectors = aligned_zeros(2, 2 * atoms.depth).view(np.float64)
        cdef double[:, ::1] lists = aligned_zeros(4, 2 * (atoms.n_rows + 2 * LANES & -LANES)).view(np.float64)
        cdef float[::1] rough = aligned_zeros(atoms.depth)
        cdef int32_t[::1] candidates = np.zeros(atoms.n_rows, np.int32)
        self.alive = atoms, targets, vectors, lists, rough, candidates
        self.work = Work(
            atoms=rows_of(atoms), targets=rows_of(targets), target=0,
            residual=&vectors[0, 0], rough=&rough[0], entering=&vectors[1, 0],
            applied=&lists[0, 0], products=&lists[1, 0], half=&lists[2, 0], direction=&lists[3, 0],
            candidates=&candidates[0], n_candidates=0,
        )
        self.own_atoms, self.gamma, self.l1_ratio = own_atoms, gamma, l1_ratio
        self.strengths = aligned_zeros(atoms.n_rows)
        self.pending = np.arange(len(own_atoms), dtype=np.int32)
        self.solutions = <Solution*>calloc(len(own_atoms), sizeof(Solution))
        if self.solutions == NULL:
            raise MemoryError
        self.n_pending = self.n_targets = len(own_atoms)

    def __dealloc__(self):
        for target in range(self.n_targets):
            free(self.solutions[target].memory)
        free(self.solutions)

    def pose(self, float[:, :, ::1] residuals, uint16_t[:, ::1] closed):
        """Set up the first round."""
        cdef Py_ssize_t target
        with nogil:
            self.work.n_candidates = 0
            for target in range(self.n_targets):
                improve_one(&self.solutions[target], &self.work, target)
                self.pose_one(target, target, residuals, closed)

    def improve(
        self,
        const float[:, :, ::1] scores,
        const float[:, :, ::1] picks,
        float[:, :, ::1] residuals,
        uint16_t[:, ::1] closed,
    ):
        """Take in what the screen found, and set up the next round for the targets that changed."""
        cdef Py_ssize_t slot, target, n_changed = 0
        cdef int changed = 0
        cdef bint violates
        cdef Solution* s
        cdef Work* w = &self.work
        with nogil:
            memset(&closed[0, 0], 0, (self.n_pending + LANES - 1) // LANES * closed.strides[0])
            for slot in range(self.n_pending):
                target = self.pending[slot]
                s = &self.solutions[target]
                violates = self.choose_candidates(s, scores, picks, slot)
                if (violates or s.slack) and (changed := improve_one(s, w, target)):
                    if changed < 0:
                        break
                    self.pose_one(target, n_changed, residuals, closed)
                    n_changed += 1
        if changed < 0:
            raise MemoryError
        self.n_pending = n_changed

    def supports(self):
        """The size of each target's support, then their atoms and their weights, one target after another."""
        cdef Py_ssize_t target, k, at = 0
        cdef int64_t[::1] sizes = np.empty(self.n_targets, np.int64)
        for target in range(self.n_targets):
            sizes[target] = self.solutions[target].size
        cdef int32_t[::1] atoms = np.empty(np.sum(sizes), np.int32)
        cdef double[::1] weights = np.empty(len(atoms))
        for target in range(self.n_targets):
            for k in range(sizes[target]):
                atoms[at], weights[at] = self.solutions[target].atoms[k], self.solutions[target].weights[k]
                at += 1
        return np.asarray(sizes), np.asarray(atoms), np.asarray(weights)

    cdef inline bint choose_candidates(
        self, Solution* s, const float[:, :, ::1] scores, const float[:, :, ::1] picks, Py_ssize_t slot
    ) noexcept nogil:
        """Take the strongest of the buckets' atoms, and say whether any violates. The first round sets λ and ρ."""
        cdef int _, bucket, count, n_buckets = scores.shape[1]
        cdef float* strengths = &self.strengths[0]
        cdef float highest = 0
        for bucket in range(n_buckets):
            strengths[bucket] = scores[slot // LANES, bucket, slot % LANES]
            highest = max(highest, strengths[bucket])
        if s.penalty == 0:
            s.penalty = max(highest, ROUGHNESS) / self.gamma
            s.ridge = s.penalty * (1 - self.l1_ratio) / self.l1_ratio
        cdef float bar = max(min(PROMISE * s.penalty, s.penalty - ROUGHNESS), 0), ceiling = highest, trial
        for _ in range(6 if s.ridge < RIDGE_FOR_DESCENT else 0):  # descent is cheap enough for them all
            trial, count = (bar + ceiling) / 2, 0
            for bucket in range(n_buckets):
                count += strengths[bucket] > trial
            bar, ceiling = (trial, ceiling) if count >= ENOUGH_CANDIDATES else (bar, trial)
        count = 0
        for bucket in range(n_buckets):
            self.work.candidates[count] = <int32_t>picks[slot // LANES, bucket, slot % LANES]
            count += strengths[bucket] > bar
        self.work.n_candidates = count
        return count > 0 and highest > s.penalty - ROUGHNESS

    cdef inline void pose_one(
        self, Py_ssize_t target, Py_ssize_t slot, float[:, :, ::1] residuals, uint16_t[:, ::1] closed
    ) noexcept nogil:
        cdef Py_ssize_t k, group = slot // LANES, lane = slot % LANES
        self.pending[slot] = target
        for k in range(residuals.shape[1]):
            residuals[group, k, lane] = self.work.rough[k]
        for k in range(self.solutions[target].size):
            closed[group, self.solutions[target].atoms[k]] |= 1 << lane
        if self.own_atoms[target] >= 0:
            closed[group, self.own_atoms[target]] |= 1 << lane
