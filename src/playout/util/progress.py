"""Progress bars on stderr, shown only on a terminal and only for work that takes a while."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

QUIET_SECONDS = 0.5
_screen = threading.Lock()  # Held by the one bar on screen; nested and parallel work stays silent.


@contextmanager
def progress(label: str, total: float | None = None) -> Iterator[Callable[..., None]]:
    """Yield `update(done, note="")`, to be called from Python between slices of work."""
    if not (sys.stderr and sys.stderr.isatty() and _screen.acquire(blocking=False)):
        yield lambda done, note="": None
        return
    began = time.monotonic()
    bar = None

    def update(done: float, note: str = "") -> None:
        nonlocal bar
        if bar is None and time.monotonic() - began > QUIET_SECONDS:
            from rich import console
            from rich import progress as rich

            columns = rich.Progress.get_default_columns()
            notes = rich.TextColumn("{task.fields[note]}", markup=False)
            screen = console.Console(stderr=True)
            bar = rich.Progress(*columns, notes, console=screen, transient=True, redirect_stdout=False)
            stack.enter_context(bar).add_task(label, total=total, note="")
        if bar is not None:
            bar.update(bar.task_ids[0], completed=done, note=note)

    with ExitStack() as stack:
        stack.callback(_screen.release)
        yield update
