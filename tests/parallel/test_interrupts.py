import signal
import sys
import time

import pytest

from playout.parallel.interrupts import hearing_ctrl_c


class Finalised:
    def __init__(self, error):
        self.error = error

    def __del__(self):
        raise self.error


def test_ctrl_c_in_a_finaliser_is_heard_and_other_errors_are_passed_on(monkeypatch):
    dropped = []
    monkeypatch.setattr(sys, "unraisablehook", dropped.append)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt), hearing_ctrl_c():
            Finalised(ValueError)
            Finalised(KeyboardInterrupt)
            for _ in range(1000):
                time.sleep(0.01)
    finally:
        signal.signal(signal.SIGINT, before)
    assert [error.exc_type for error in dropped] == [ValueError] and sys.unraisablehook == dropped.append
