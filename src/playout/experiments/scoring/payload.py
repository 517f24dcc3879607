"""Sending a problem or a policy to another process, the user's own code included."""

from __future__ import annotations

import collections
import pickle
import sys
import threading
import uuid
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from types import ModuleType
from typing import Any

from playout.errors import PlayoutError
from playout.runtime.faults import is_library

_payloads: weakref.WeakValueDictionary[str, Payload] = weakref.WeakValueDictionary()
_received: collections.deque[Payload] = collections.deque(maxlen=4)  # Keeps the latest payloads alive.
_pickling = threading.RLock()


class Payload:
    """Something that any executor can send, with the user's own code inside. Each process unpickles it once."""

    def __init__(self, contents: Any = None, token: str | None = None, pickled: bytes | None = None) -> None:
        self.token = token or uuid.uuid4().hex
        # One of the two is given, and the other is made from it on first use.
        if pickled is None:
            self.contents = contents
        else:
            self.pickled = pickled
        _payloads[self.token] = self

    @cached_property
    def contents(self) -> Any:
        with _pickling:
            return pickle.loads(self.pickled)

    @cached_property
    def pickled(self) -> bytes:
        import cloudpickle

        with _pickling:
            with suppress(Exception), _own_code_by_value():
                return cloudpickle.dumps(self.contents)
            try:
                return cloudpickle.dumps(self.contents)
            except Exception as error:
                raise PlayoutError(
                    f"The problem or policy cannot be sent to another process ({error}). "
                    "For an environment, pass its id or a function that makes one."
                ) from error

    def __reduce__(self) -> tuple[Any, ...]:
        return _receive, (self.token, self.pickled)


def _receive(token: str, pickled: bytes) -> Payload:
    payload = _payloads.get(token)
    if payload is None:
        payload = Payload(token=token, pickled=pickled)
        _received.append(payload)
    return payload


def own_modules() -> list[ModuleType]:
    """The user's modules, which a worker may lack or may hold in another state."""
    return [
        module
        for name, module in list(sys.modules.items())
        if isinstance(file := getattr(module, "__dict__", {}).get("__file__"), str)
        and module.__name__ == name
        and name.partition(".")[0] not in ("playout", "__main__")
        and file.endswith(".py")
        and not is_library(file)
    ]


@contextmanager
def _own_code_by_value() -> Iterator[None]:
    import cloudpickle

    before = cloudpickle.list_registry_pickle_by_value()
    added = [module for module in own_modules() if module.__name__ not in before]
    for module in added:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        for module in added:
            cloudpickle.unregister_pickle_by_value(module)
