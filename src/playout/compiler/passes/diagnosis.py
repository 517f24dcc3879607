"""Saying why, and at which of the user's lines, compiling failed or compiled code gave a call up."""

import ctypes
import os
import pickle
import re
from collections.abc import Sequence
from typing import NamedTuple

from playout.compiler.passes.wording import in_users_words
from playout.runtime.faults import Differs, Place

FIRST_PLACE = 2
"""A call that fails at `scan.places[i]` has the status `FIRST_PLACE + i`, where Numba's own is 1."""

_WORDINGS = {
    r"\(step: <class 'playout.*\s+(.+)": r"\1",
    r"Untyped global name '(.+?)'": r"compiled code cannot use \1",
    r"name '(\w+)' is not defined": r"compiled code cannot use \1",
    r"All arguments must be Sets, got \((.+)\)": r"compiled code cannot order \1",
    r"dict of .* stands where there is (a dict of \(.*?\))": r"the state is \1, and needs those keys in one order",
    r"Unknown attribute '(.+?)' of type": r"compiled code cannot use .\1 here",
    r"Cannot unify (.+?) and (.+?) for": r"a value is sometimes \1 and sometimes \2",
    r"Can't unify return type": "this returns unlike things in different cases",
    r"yield in a closure|a generator|generator\(": "compiled code cannot use a generator here",
    r"Use of unsupported opcode \((\w+)": r"compiled code lacks this syntax (\1)",
    r"imprecise type: list": "compiled code cannot tell what this empty list is to hold",
    r">>> uniform\((.+)\)": r"a loop or an index goes over unlike things, \1",
    r"(?s).*Error: (?:Failed in [^\n]+\n\s*)*(?!Failed in|No impl|Invalid use)(\w[^\n]+)": r"\1",
    r"(?s).*found for signature:\s+>>> ([^\n]+)": r"compiled code has no \1",
}


class Failure(NamedTuple):
    """Why compiling failed, and at which of a scan's `places`."""

    reason: str
    place: int | None = None


def diagnose(error: Exception, places: Sequence[Place]) -> Failure:
    """The innermost of the user's lines in Numba's long report, and the part of it that says anything."""
    report = re.sub(r"\x1b\[[\d;]*m", "", str(error))
    lines = (line.strip() for line in report.splitlines())
    reason = next(
        (line for line in lines if line and not line.startswith("Failed in ")),
        f"Numba fails on it ({type(error).__name__})",
    )
    for pattern, wording in _WORDINGS.items():
        if found := re.search(pattern, report):
            reason = found.expand(wording)
            break
    reason = in_users_words(re.sub(r"(_\d+)?_[0-9a-f]{16,}", "", reason))
    numbers = {(os.path.abspath(file), line): number for number, (file, line) in enumerate(places)}
    named = re.findall(r'File "(.+?)", line (\d+)|(?:at|from) (\S+) \((\d+)', report)
    own = (numbers.get((os.path.abspath(a or c), int(b or d))) for a, b, c, d in named)
    return Failure(reason, next((number for number in own if number is not None), None))


def reason_raised(address: int) -> str:
    """That of the exception at `address`, where Numba keeps the address and size of its pickle; or of none, at 0."""
    if address:
        start = ctypes.c_void_p.from_address(address)
        size = ctypes.c_int32.from_address(address + 8)
        cls, arguments, *_ = pickle.loads(ctypes.string_at(start, size.value))
        if cls is Differs:
            return f"{arguments[0]}."
    return "some calls meet a value on which compiled code would differ from Python."
