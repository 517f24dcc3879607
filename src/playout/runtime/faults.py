"""Turning a fault in the user's code into one message that shows the user's line."""

import functools
import inspect
import linecache
import os
import sys
import sysconfig
import time
import traceback
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import CodeType, FrameType
from typing import Any, NamedTuple

from playout.errors import InterpretedWarning, ModelError, PlayoutError

_PACKAGE = Path(__file__).parents[1]
_LIBRARY_FOLDERS = {
    Path(folder).resolve()  # Homebrew reaches its Python through links.
    for folder in (
        str(_PACKAGE),
        os.path.dirname(os.__file__),
        os.path.join(sys.base_exec_prefix, "DLLs"),  # Windows keeps the standard extension modules here.
        *map(sysconfig.get_path, ("stdlib", "platstdlib", "purelib", "platlib")),
    )
}
_INSTALL_FOLDER_NAMES = {"site-packages", "dist-packages"}

FOREIGN_RANDOMNESS = (
    "this draws random numbers that playout cannot see, which would make exact answers wrong and seeds useless.\n"
    "Draw from the rng argument, which has NumPy's names: rng.integers, rng.random, rng.draw(distribution)."
)
HIDDEN_STATE = (
    "this changes something outside the state, which playout cannot see: methods rerun steps, in any order.\n"
    "Keep all that changes in the state. Fill tables in __init__, or with functools.cache."
)


class Differs(Exception):
    """Compiled code raises this, with the reason, where Python would give another answer."""


class Place(NamedTuple):
    file: str
    line: int

    def say(self, message: str) -> str:
        """`message`, whose first line follows the place and comes before the source line."""
        first, *rest = message.split("\n")
        source = linecache.getline(self.file, self.line).strip()
        quoted = [f"    {source}"] if source else []
        return "\n".join([f"{Path(self.file).name}:{self.line}: {first}", *quoted, *rest])


def code_of(function: Any) -> CodeType | None:
    """The code that runs when a function, method, partial or callable object is called."""
    function = inspect.unwrap(getattr(function, "func", function))
    return getattr(function, "__code__", None) or getattr(type(function).__call__, "__code__", None)


def place_of(function: Any) -> Place:
    code = code_of(function)
    return Place(code.co_filename, code.co_firstlineno) if code else Place(repr(function), 0)


@functools.lru_cache(4096)
def is_library(file: str) -> bool:
    """Whether a file belongs to Python, to an installed package or to playout. The zoo counts as the user's."""
    if file.startswith("<"):
        return file.startswith("<frozen")
    path = Path(file)
    if path.is_relative_to(_PACKAGE / "zoo"):
        return False
    if _INSTALL_FOLDER_NAMES.intersection(path.parts):
        return True
    return not _LIBRARY_FOLDERS.isdisjoint(Path(os.path.realpath(path.parent), path.name).parents)


def explain(error: Exception, function: Any, context: str) -> PlayoutError:
    """The error to raise for an exception that came out of the user's `function`."""
    place = home = place_of(function)
    for frame, line in traceback.walk_tb(error.__traceback__):
        file = frame.f_code.co_filename
        # Numba makes up frames without globals.
        if frame.f_globals and (file == home.file or not is_library(file)):
            place = Place(file, line)
    if isinstance(error, PlayoutError):
        first, *rest = str(error).split("\n")
        return type(error)(place.say("\n".join([first, context, *rest])))
    return ModelError(place.say(f"{type(error).__name__}: {error}\n{context}"))


def return_place(function: Any, call: Callable[[], Any]) -> Place:
    """The line at which `function` returns when `call` runs it."""
    code = code_of(function)
    places = [place_of(function)]
    previous = sys.getprofile()

    def watch(frame: FrameType, event: str, _: Any) -> None:
        if event == "return" and frame.f_code is code:
            places.append(Place(frame.f_code.co_filename, frame.f_lineno))

    sys.setprofile(watch)
    try:
        with suppress(Exception):
            call()
    finally:
        sys.setprofile(previous)
    return places[-1]


class _Found(BaseException):
    """Ends a traced run."""


def changing_line(observe: Callable[[], Any], run: Callable[[], Any]) -> Place | None:
    """The first of the user's lines in `run()` after which `observe()` has changed, if a second finds it."""
    before = observe()
    previous = sys.gettrace()
    deadline = time.monotonic() + 1
    places: list[Place | None] = [None]

    def trace(frame: FrameType, event: str, _: Any) -> Any:
        if is_library(frame.f_code.co_filename):
            return None
        if time.monotonic() > deadline:
            places.append(None)
            raise _Found
        if observe() != before:
            raise _Found
        at = frame.f_back if event == "return" and frame.f_back else frame
        while at.f_back and is_library(at.f_code.co_filename):
            at = at.f_back
        places[0] = Place(at.f_code.co_filename, at.f_lineno)
        return trace

    sys.settrace(trace)
    try:
        with suppress(Exception):
            run()
    except _Found:
        return places[-1]
    finally:
        sys.settrace(previous)
    return None


def warn_interpreted(place: Place, subject: str, reason: str) -> None:
    message = f"{subject} runs in the interpreter, about 100 times slower than compiled: {reason}"
    warnings.warn_explicit(place.say(message), InterpretedWarning, "playout", 0, registry=_warned)


_warned: dict[Any, Any] = {}
