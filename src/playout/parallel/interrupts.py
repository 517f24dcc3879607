"""Ctrl-C where Python's own handling will not do: in a run that must be saved first, and in a finaliser."""

from __future__ import annotations

import _thread
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_PATIENCE_SECONDS = 0.6  # How long Ctrl-C waits for the slice under way.
_AGAIN_SECONDS = 0.01


class DeferredInterrupt:
    """Holds Ctrl-C back until the slice has ended, since a learner stopped within one cannot be saved.

    A second Ctrl-C, or a slice that will not end, goes through.
    """

    def __init__(self) -> None:
        self.pending = False
        self.timer = threading.Timer(_PATIENCE_SECONDS, _thread.interrupt_main)
        self.active = (
            threading.current_thread() is threading.main_thread()
            and signal.getsignal(signal.SIGINT) is signal.default_int_handler
        )
        self.saving = False

    def __enter__(self) -> DeferredInterrupt:
        if self.active:
            signal.signal(signal.SIGINT, self._hear)
        return self

    def __exit__(self, kind: Any, *_: Any) -> None:
        self.timer.cancel()
        if self.active:
            signal.signal(signal.SIGINT, signal.default_int_handler)
        if self.pending and kind is None:
            raise KeyboardInterrupt

    def _hear(self, *_: Any) -> None:
        if self.pending:
            raise KeyboardInterrupt
        self.pending = True
        if not self.saving:
            self.timer.start()

    @contextmanager
    def unhurried(self) -> Iterator[None]:
        """A block that the first Ctrl-C waits for, however long it takes."""
        self.saving = True
        if self.pending:
            self.timer.cancel()
        yield
        self.saving = False
        if self.pending:
            raise KeyboardInterrupt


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
