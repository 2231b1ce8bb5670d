from concurrent.futures import ThreadPoolExecutor

import scipy.linalg  # noqa: F401  It loads a BLAS of its own.
from threadpoolctl import threadpool_info

from del_opt._support.blas_threads import one_blas_thread


def blas_threads():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


def test_threads_that_overlap_leave_blas_as_it_was():
    before = blas_threads()
    with ThreadPoolExecutor(1) as other:
        second = one_blas_thread()
        with one_blas_thread():
            other.submit(second.__enter__).result()
            assert blas_threads() <= {1}
        other.submit(second.__exit__, None, None, None).result()
    assert blas_threads() == before
