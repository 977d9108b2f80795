"""BLAS keeps to one thread while fastmc runs."""

from tests.helpers import run_python

COUNT_THREADS_AFTER_AN_IMPORT = """
    from threadpoolctl import threadpool_info, threadpool_limits
    from fastmc.runtime.workers import Workers

    with Workers():
        pass
    import scipy.linalg

    with threadpool_limits(2), Workers():
        print({library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"})
"""


def test_a_library_that_loads_after_the_first_job_is_limited_too():
    assert run_python(COUNT_THREADS_AFTER_AN_IMPORT).strip() == "{1}"
