"""Ctrl-C that arrives where Python cannot raise it."""

import _thread
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_AGAIN_SECONDS = 0.01


@contextmanager
def hearing_ctrl_c() -> Iterator[None]:
    """Repeat a Ctrl-C that Python drops because it fell in a finaliser or in a callback from C.

    Compiling and importing spend much of their time in those.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    usual = sys.unraisablehook

    def hear(dropped: Any) -> None:
        if issubclass(dropped.exc_type, KeyboardInterrupt):
            threading.Timer(_AGAIN_SECONDS, _thread.interrupt_main).start()
        else:
            usual(dropped)

    sys.unraisablehook = hear
    try:
        yield
    finally:
        sys.unraisablehook = usual
