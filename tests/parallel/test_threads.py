import threading
import time

import pytest

from playout.parallel import run_together, stop_if_interrupted


def work_until_stopped(stopped):
    deadline = time.monotonic() + 30
    try:
        while time.monotonic() < deadline:
            stop_if_interrupted()
            time.sleep(0.001)
    except KeyboardInterrupt:
        stopped.set()
        raise


def test_results_come_in_the_order_of_the_jobs():
    assert run_together([lambda: time.sleep(0.01) or "slow", lambda: "quick"]) == ["slow", "quick"]


def test_a_failure_stops_nested_jobs_and_is_the_error_that_is_raised():
    stopped, finished = threading.Event(), threading.Event()

    def nested():
        run_together([lambda: work_until_stopped(stopped)])
        finished.set()

    with pytest.raises(ZeroDivisionError):
        run_together([nested, lambda: 1 / 0])
    assert stopped.is_set() and not finished.is_set()


def test_a_failure_that_is_caught_does_not_stop_the_job_around_it():
    def outer():
        with pytest.raises(ZeroDivisionError):
            run_together([lambda: 1 / 0])
        stop_if_interrupted()
        return "went on"

    assert run_together([outer]) == ["went on"]
