"""Running a user's Python file, to get a problem or a policy out of it."""

import difflib
import hashlib
import linecache
import re
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from playout.errors import ModelError, PlayoutError

_REFERENCE = re.compile(r"(.+\.py)(?::(.*))?", re.IGNORECASE)
_lock = threading.RLock()


def is_script(text: str) -> bool:
    """Whether `text` has the form "file.py" or "file.py:name"."""
    return bool(_REFERENCE.fullmatch(text))


def load_script(reference: str) -> tuple[ModuleType, Any]:
    """The module of "file.py" or "file.py:name", and the object of that name (None if none was given).

    The file runs again only if it has changed. What it defines can be sent to other processes by cloudpickle.
    """
    parts = _REFERENCE.fullmatch(reference)
    if not parts:
        raise PlayoutError(f"{reference!r} is not of the form file.py or file.py:name.")
    with _lock:
        module = _run(Path(parts[1]).expanduser())
    if not parts[2]:
        return module, None
    found: Any = module
    for name in parts[2].split("."):
        if getattr(found, name, None) is None:
            raise PlayoutError(f"{parts[1]} defines no {parts[2]!r}.{suggestion(name, dir(found))}")
        found = getattr(found, name)
    return module, found


def suggestion(name: str, known: Any) -> str:
    """A sentence that offers the closest of the `known` names, if any is close."""
    lowered = {candidate.lower(): candidate for candidate in known if not candidate.startswith("_")}
    close = difflib.get_close_matches(name.lower(), lowered, 1)
    return f" Did you mean {lowered[close[0]]!r}?" if close else ""


@contextmanager
def blaming(doing: str, file: str | None) -> Iterator[None]:
    """Turn an exception into a `ModelError` that shows the last line of the user's `file` that it passed."""
    try:
        yield
    except PlayoutError:
        raise
    except (Exception, SystemExit) as error:
        places = [(at.filename, at.lineno, at.line) for at in traceback.extract_tb(error.__traceback__)]
        places = [place for place in places if place[0] == file]
        reason = str(error)
        if isinstance(error, SyntaxError) and error.filename:
            places = [(error.filename, error.lineno, (error.text or "").strip())]
            reason = error.msg
        message = f"{type(error).__name__} while {doing}: {reason}"
        if places:
            name, number, line = places[-1]
            message = f"{Path(name).name}:{number}: {message}\n    {line}"
        raise ModelError(message) from error


def _run(path: Path) -> ModuleType:
    import cloudpickle

    try:
        source = path.read_bytes()
    except OSError as error:
        raise PlayoutError(f"Cannot read {path}: {error.strerror}.") from error
    file = str(path.resolve())
    folder = path.resolve().parent
    name = re.sub(r"\W", "_", path.stem) + "_" + hashlib.sha256(repr(file).encode() + source).hexdigest()[:12]
    if name in sys.modules:
        return sys.modules[name]
    before = set(sys.modules)
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = file
    linecache.cache.pop(file, None)
    sys.path.insert(0, str(folder))  # As `python file.py` has it, so that the file can import its neighbours.
    try:
        with blaming(f"loading {path.name}", file):
            exec(compile(source, file, "exec", dont_inherit=True), vars(module))
    except BaseException:
        del sys.modules[name]
        raise
    finally:
        if str(folder) in sys.path:
            sys.path.remove(str(folder))
    for new in set(sys.modules) - before:  # Another process could not import these by name.
        place = Path(getattr(sys.modules[new], "__file__", None) or "")
        top = new.partition(".")[0]
        if new == name or (
            top != "playout" and (place == folder / f"{top}.py" or folder / top in place.parents)
        ):
            cloudpickle.register_pickle_by_value(sys.modules[new])
    return module
