# Part of lasso.pyx: the data that both solvers work on, and small operations on it.

cdef enum:
    LANES = 16
    NO_MEMORY = -1  # what a solver returns in place of "changed" or "unchanged"

cdef double TOLERANCE = 1e-7  # a violation below this share of λ counts as none
cdef double FLOAT32_ERROR = 1e-6  # the largest error of a correlation in float32
cdef int MAX_EXTRA_ATOMS = 256  # beyond the number of columns; more give the elastic net's exact optimum, but slowly


cdef struct Matrix:
    const float* values
    const int64_t* indptr  # NULL if the matrix is dense
    const int32_t* columns
    Py_ssize_t width  # a multiple of 16

cdef struct Solution:
    # The support: the atoms whose weights are not 0.
    Py_ssize_t size
    Py_ssize_t capacity  # a multiple of 16
    void* memory  # holds the next four arrays
    int32_t* atoms
    double* weights
    double* signs  # stored separately, because rounding can move a weight just across 0
    # A square root J of the inverse: JᵀJ = (Gram + ρI)⁻¹. It is zero outside size × size. It is as stable as a
    # Cholesky factor, but its updates work on whole rows and need no triangular solve.
    double* inverse_root
    double penalty  # λ
    double ridge  # ρ
    double descent_error  # how far coordinate descent may be from its optimum

cdef struct Workspace:
    Matrix atoms
    Matrix targets
    Py_ssize_t target  # the one that is being solved
    int32_t* candidates  # the atoms that may join its support
    Py_ssize_t n_candidates
    # These have an entry for each column.
    double* residual
    float* residual32  # precise enough to choose atoms
    double* new_atom  # the atom that is joining the support; zero between uses
    # These have an entry for each atom of the support.
    double* weights_in_residual  # the weights that `residual32` was last updated for
    double* products  # with the new atom
    double* root_products  # J times the products
    double* direction  # JᵀJ times the products


cdef Matrix as_matrix(points) except *:
    """A view of `PackedPoints`, which must stay alive."""
    cdef const float[::1] values = points.values
    cdef const int64_t[::1] indptr = points.indptr
    cdef const int32_t[::1] columns = points.columns
    cdef const int64_t* row_starts = &indptr[0] if indptr.shape[0] else NULL
    return Matrix(&values[0], row_starts, &columns[0], points.width)


cdef inline floating dot_row(const Matrix* matrix, Py_ssize_t row, const floating* x) noexcept nogil:
    """matrix[row]·x"""
    cdef floating total = 0
    cdef const float* dense_row = matrix.values + row * matrix.width
    cdef Py_ssize_t k
    if matrix.indptr == NULL:
        for k in range(matrix.width & -LANES):  # the mask tells the compiler that there is no remainder
            total += dense_row[k] * x[k]
    else:
        for k in range(matrix.indptr[row], matrix.indptr[row + 1]):
            total += matrix.values[k] * x[matrix.columns[k]]
    return total


cdef inline void add_row(const Matrix* matrix, Py_ssize_t row, double scale, floating* x) noexcept nogil:
    """x += scale × matrix[row]"""
    cdef const float* dense_row = matrix.values + row * matrix.width
    cdef floating factor = <floating>scale
    cdef Py_ssize_t k
    if matrix.indptr == NULL:
        for k in range(matrix.width & -LANES):
            x[k] += factor * dense_row[k]
    else:
        for k in range(matrix.indptr[row], matrix.indptr[row + 1]):
            x[matrix.columns[k]] += factor * matrix.values[k]


cdef inline Py_ssize_t whole_vectors(Py_ssize_t size) noexcept nogil:
    """`size`, rounded up to vectors of eight doubles. The arrays are padded with zeros that far."""
    return (size + 7) & -8


cdef inline double dot(const double* x, const double* y, Py_ssize_t size) noexcept nogil:
    cdef double total = 0
    cdef Py_ssize_t k
    for k in range(whole_vectors(size)):
        total += x[k] * y[k]
    return total


cdef inline void add_scaled(double scale, const double* x, double* y, Py_ssize_t size) noexcept nogil:
    """y += scale × x"""
    cdef Py_ssize_t k
    for k in range(whole_vectors(size)):
        y[k] += scale * x[k]


cdef inline void set_to_zero(double* x, Py_ssize_t size) noexcept nogil:
    memset(x, 0, whole_vectors(size) * sizeof(double))


cdef bint reserve(Solution* solution, Py_ssize_t size, bint with_inverse_root) noexcept nogil:
    """Make room for `size` atoms. Returns False if there is no memory."""
    if size <= solution.capacity:
        return True
    cdef Py_ssize_t capacity = (size + size // 2 + LANES) & -LANES
    cdef Py_ssize_t n_root_rows = capacity if with_inverse_root else 0
    cdef void* memory = calloc(capacity * (3 + n_root_rows) + 8, sizeof(double))  # 8 more, for the alignment
    if memory == NULL:
        return False
    cdef double* weights = <double*>((<size_t>memory + 63) // 64 * 64)  # so that no vector crosses a cache line
    cdef double* signs = weights + capacity
    cdef int32_t* atoms = <int32_t*>(weights + 2 * capacity)
    cdef double* inverse_root = weights + 3 * capacity
    cdef Py_ssize_t row
    if solution.size:
        memcpy(weights, solution.weights, solution.size * sizeof(double))
        memcpy(signs, solution.signs, solution.size * sizeof(double))
        memcpy(atoms, solution.atoms, solution.size * sizeof(int32_t))
    if with_inverse_root:
        for row in range(solution.size):
            memcpy(inverse_root + row * capacity, root_row(solution, row), solution.size * sizeof(double))
    free(solution.memory)
    solution.memory = memory
    solution.capacity = capacity
    solution.weights = weights
    solution.signs = signs
    solution.atoms = atoms
    solution.inverse_root = inverse_root
    return True


cdef inline double* root_row(const Solution* solution, Py_ssize_t row) noexcept nogil:
    return solution.inverse_root + row * solution.capacity


cdef inline bint is_full(const Solution* solution, const Workspace* work) noexcept nogil:
    return solution.size >= work.atoms.width + MAX_EXTRA_ATOMS


cdef inline void round_residual(Workspace* work) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(work.atoms.width & -LANES):
        work.residual32[k] = <float>work.residual[k]
