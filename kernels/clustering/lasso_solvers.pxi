# Part of lasso.pyx: the two solvers. Each optimises one target's weights over its support and its candidates.
# It returns whether the solution changed, or NO_MEMORY, and leaves the new residual in `residual32`.

# An atom stays a candidate while its correlation is above this share of λ, because it may soon violate. A lower share
# saves rounds, but checks more candidates at each step.
cdef double CANDIDATE_SHARE = 0.7
cdef double MIN_PIVOT = 1e-13
cdef double TINY = 1e-100  # keeps a divisor above 0


cdef inline int solve_by_active_set(Solution* solution, Workspace* work) noexcept nogil:
    """Add the candidate with the largest violation to the support, until no candidate violates."""
    cdef Py_ssize_t k, n_kept, best
    cdef float correlation, largest
    cdef float threshold = solution.penalty - FLOAT32_ERROR
    cdef float candidate_threshold = CANDIDATE_SHARE * threshold
    cdef int changed = False
    round_residual(work)
    for k in range(solution.size):
        work.weights_in_residual[k] = solution.weights[k]
    while True:
        largest = threshold
        best = -1
        n_kept = 0
        for k in range(work.n_candidates):  # without branches, which the processor could not predict
            work.candidates[n_kept] = work.candidates[k]
            correlation = abs(dot_row(&work.atoms, work.candidates[k], work.residual32))
            # max() could let a NaN through, and then `best` could name a candidate that is not kept.
            best = n_kept if correlation > largest else best
            largest = correlation if correlation > largest else largest
            n_kept += correlation > candidate_threshold
        if best < 0 or is_full(solution, work):
            return changed
        if not reserve(solution, solution.size + 1, True):
            return NO_MEMORY
        changed |= add_if_violating(solution, work, work.candidates[best])
        work.n_candidates = n_kept - 1
        work.candidates[best] = work.candidates[n_kept - 1]


cdef inline bint add_if_violating(Solution* solution, Workspace* work, int32_t atom) noexcept nogil:
    """Check an atom in float64. If it violates, add it to the support and return True."""
    cdef Py_ssize_t k
    add_row(&work.atoms, atom, 1, work.new_atom)
    cdef double diagonal = dot_row(&work.atoms, atom, work.new_atom) + solution.ridge
    cdef double correlation = dot_row(&work.targets, work.target, work.new_atom)
    for k in range(solution.size):
        work.products[k] = dot_row(&work.atoms, solution.atoms[k], work.new_atom)
        correlation -= solution.weights[k] * work.products[k]
    add_row(&work.atoms, atom, -1, work.new_atom)

    cdef double violation = fabs(correlation) - solution.penalty
    if violation <= TOLERANCE * solution.penalty:
        return False
    add_atom(solution, work, atom, diagonal, copysign(1, correlation), violation)
    for k in range(solution.size):
        add_row(&work.atoms, solution.atoms[k], work.weights_in_residual[k] - solution.weights[k], work.residual32)
        work.weights_in_residual[k] = solution.weights[k]
    return True


cdef inline void add_atom(
    Solution* solution, Workspace* work, int32_t atom, double diagonal, double sign, double violation
) noexcept nogil:
    """Grow the atom's weight to its optimum, while the other weights stay optimal. Those that reach 0 are removed."""
    cdef double weight = 0
    cdef double pivot, step, rate, highest_rate
    cdef Py_ssize_t k, blocking
    while True:
        pivot = find_direction(solution, work, diagonal)
        # A rate is 1 / the step at which the violation ends, or at which another weight reaches 0.
        highest_rate = pivot / violation
        blocking = -1
        for k in range(solution.size):
            rate = sign * solution.signs[k] * work.direction[k] / max(solution.signs[k] * solution.weights[k], TINY)
            if rate > highest_rate:
                highest_rate = rate
                blocking = k
        step = 1 / highest_rate
        add_scaled(-sign * step, work.direction, solution.weights, solution.size)
        weight += sign * step
        if blocking < 0:
            break
        violation = max(violation - step * pivot, TINY)
        remove_atom(solution, work, blocking)

    cdef Py_ssize_t last = solution.size
    work.direction[last] = -1
    add_scaled(-1 / sqrt(pivot), work.direction, root_row(solution, last), last + 1)
    solution.atoms[last] = atom
    solution.weights[last] = weight
    solution.signs[last] = sign
    work.weights_in_residual[last] = 0
    solution.size += 1


cdef inline double find_direction(const Solution* solution, Workspace* work, double diagonal) noexcept nogil:
    """Fill `work.direction`: how the support's weights fall as the new atom's grows. Returns the Schur complement."""
    cdef double pivot = diagonal
    cdef Py_ssize_t k
    for k in range(solution.size):
        work.root_products[k] = dot(root_row(solution, k), work.products, solution.size)
        pivot -= work.root_products[k] * work.root_products[k]
    times_root_transposed(solution, work.root_products, work.direction)
    return max(pivot, MIN_PIVOT)  # an atom in the span of the support can join only by replacing another


cdef inline void times_root_transposed(const Solution* solution, const double* x, double* out) noexcept nogil:
    """out = Jᵀx, followed by zeros to the end of a vector. The caller has reserved room for one more atom."""
    cdef Py_ssize_t row, first, k
    cdef double sums[LANES]
    for first in range(0, solution.size + 1, 16):  # Cython makes a C loop only if the step is a literal
        for k in range(LANES):
            sums[k] = 0
        for row in range(solution.size):
            for k in range(LANES):
                sums[k] += x[row] * root_row(solution, row)[first + k]
        for k in range(LANES):
            out[first + k] = sums[k]


cdef inline void remove_atom(Solution* solution, Workspace* work, Py_ssize_t index) noexcept nogil:
    """Remove an atom from the support. The last atom takes its index."""
    cdef Py_ssize_t last = solution.size - 1
    remove_from_root(solution, work, index)
    add_row(&work.atoms, solution.atoms[index], work.weights_in_residual[index], work.residual32)
    solution.atoms[index] = solution.atoms[last]
    solution.weights[index] = solution.weights[last]
    solution.signs[index] = solution.signs[last]
    work.weights_in_residual[index] = work.weights_in_residual[last]
    work.products[index] = work.products[last]
    solution.size = last


cdef inline void remove_from_root(Solution* solution, Workspace* work, Py_ssize_t column) noexcept nogil:
    """A Householder reflection moves all of J's column into the last row. Then that row and the column are dropped."""
    cdef Py_ssize_t row
    cdef Py_ssize_t last = solution.size - 1
    cdef double* normal = work.root_products  # free until the next `find_direction`
    cdef double* entries
    set_to_zero(normal, solution.size)
    for row in range(solution.size):
        normal[row] = root_row(solution, row)[column]
    cdef double length = copysign(sqrt(dot(normal, normal, solution.size)), normal[last])
    normal[last] += length
    cdef double scale = -1 / (length * normal[last])
    times_root_transposed(solution, normal, work.direction)
    for row in range(last):
        entries = root_row(solution, row)
        add_scaled(scale * normal[row], work.direction, entries, solution.size)
        entries[column] = entries[last]
        entries[last] = 0
    set_to_zero(root_row(solution, last), solution.size)


cdef inline int solve_by_descent(Solution* solution, Workspace* work) noexcept nogil:
    """Coordinate descent, to a tenth of the largest violation. Later rounds bring smaller ones, and finish the job."""
    cdef Py_ssize_t k
    cdef double violation
    cdef double goal = 0
    cdef double final_goal = solution.penalty * TOLERANCE
    cdef uint64_t random_state = solution.size
    if not reserve(solution, solution.size + work.n_candidates, False):
        return NO_MEMORY
    for k in range(work.n_candidates):
        violation = fabs(dot_row(&work.atoms, work.candidates[k], work.residual)) - solution.penalty
        if violation > 10 * final_goal and not is_full(solution, work):
            solution.atoms[solution.size] = work.candidates[k]
            solution.weights[solution.size] = 0
            solution.size += 1
            goal = max(goal, violation / 10)
    if goal == 0 and solution.descent_error <= final_goal:
        return False
    solution.descent_error = INFINITY
    while solution.descent_error > max(goal, final_goal):
        solution.descent_error = descent_sweep(solution, work, &random_state)
    drop_zero_weights(solution)
    round_residual(work)
    return True


cdef inline double descent_sweep(Solution* solution, Workspace* work, uint64_t* random_state) noexcept nogil:
    """Update each weight once, and return the largest error that this corrected.

    The order is random. In a fixed order, similar atoms would undo each other's steps.
    """
    cdef Py_ssize_t k, other
    cdef double correlation, weight
    cdef double largest_error = 0
    for k in range(solution.size):
        other = k + random_below(solution.size - k, random_state)
        solution.atoms[k], solution.atoms[other] = solution.atoms[other], solution.atoms[k]
        solution.weights[k], solution.weights[other] = solution.weights[other], solution.weights[k]
        correlation = solution.weights[k] + dot_row(&work.atoms, solution.atoms[k], work.residual)
        weight = copysign(max(fabs(correlation) - solution.penalty, 0), correlation) / (1 + solution.ridge)
        add_row(&work.atoms, solution.atoms[k], solution.weights[k] - weight, work.residual)
        largest_error = max(largest_error, fabs(weight - solution.weights[k]) * (1 + solution.ridge))
        solution.weights[k] = weight
    return largest_error


cdef inline Py_ssize_t random_below(Py_ssize_t limit, uint64_t* state) noexcept nogil:
    """A draw from Knuth's 64-bit linear congruential generator."""
    state[0] = state[0] * 6364136223846793005ULL + 1442695040888963407ULL
    return <Py_ssize_t>((state[0] >> 32) * limit >> 32)


cdef inline void drop_zero_weights(Solution* solution) noexcept nogil:
    cdef Py_ssize_t k
    cdef Py_ssize_t n_kept = 0
    for k in range(solution.size):
        solution.atoms[n_kept] = solution.atoms[k]
        solution.weights[n_kept] = solution.weights[k]
        n_kept += solution.weights[k] != 0
    solution.size = n_kept
