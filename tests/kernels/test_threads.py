import time

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from oddsmith import ParameterError
from oddsmith.kernels.threads import run_in_order, thread_count


def test_results_arrive_in_order():
    def slow_at_first(item):
        time.sleep(0.01 * (item == 0))
        return item

    results = []
    run_in_order(slow_at_first, range(20), results.append, threads=4)
    assert results == list(range(20))


def test_the_first_failure_is_raised_and_blas_is_released():
    def fail_from_three(item):
        if item >= 3:
            raise KeyError(item)

    run_in_order(str, [1], print, threads=1)
    with threadpool_limits(2):
        before = threadpool_info()
        with pytest.raises(KeyError, match="3"):
            run_in_order(fail_from_three, range(9), print, threads=3)
        assert threadpool_info() == before


def test_thread_count(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert (thread_count(), thread_count(3)) == (1, 3)
    with pytest.raises(ParameterError, match="n_jobs"):
        thread_count(0)
