"""Junctions in a model that the interpreter runs."""

import copy
import hashlib
import io
import pickle
from types import FunctionType
from typing import Any

import numpy as np

from playout.compiler.junctions.marking import Marker
from playout.compiler.passes.syntax import recompiled
from playout.compiler.scan import Scan
from playout.compiler.user_code import source_of
from playout.runtime.tape import Tape


def with_junctions(scan: Scan, marker: Marker) -> Any:
    """A copy of the scanned model whose methods, and the global functions that they call, report their junctions.

    It is the model itself if there are none.
    """
    functions = {
        value: _marked_code(value, marker)
        for _, value in scan.seen.values()
        if isinstance(value, FunctionType) and any(value.__code__ is code for code in scan.codes)
    }
    if not marker.n_edits:
        return scan.subject
    scopes = {id(function.__globals__): function.__globals__ | _MARKS for function in functions}
    copies = {}
    for function, code in functions.items():
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or ()))
        closure = tuple(cells[name] for name in code.co_freevars)
        marked = FunctionType(code, scopes[id(function.__globals__)], None, function.__defaults__, closure)
        marked.__kwdefaults__ = function.__kwdefaults__
        copies[id(function)] = marked
    for scope in scopes.values():
        scope |= {name: copies[id(value)] for name, value in scope.items() if id(value) in copies}

    cls: Any = type(scan.subject)
    members = {name: member for base in reversed(cls.__mro__) for name, member in vars(base).items()}
    methods = {name: copies[id(member)] for name, member in members.items() if id(member) in copies}
    model = copy.copy(scan.subject)
    object.__setattr__(model, "__class__", type(cls)(cls.__name__, (cls,), {**methods, "__slots__": ()}))
    return model


def _marked_code(function: FunctionType, marker: Marker) -> Any:
    code = function.__code__
    tree = source_of(code)
    if not isinstance(getattr(tree, "body", None), list):
        return code
    before = marker.n_edits
    marker(tree, code)
    tree.decorator_list = []
    return recompiled(code, tree, [])[0] if marker.n_edits > before else code


class _KeyPickler(pickle.Pickler):
    """Equal bytes mean equal values whose parts are shared alike."""

    def persistent_id(self, value: Any) -> Any:
        if isinstance(value, Tape) or getattr(value, "__closure__", None):
            raise pickle.PicklingError
        if isinstance(value, type):
            return id(value)
        if isinstance(value, np.ndarray) and isinstance(value.base, np.ndarray):
            offset = value.ctypes.data - value.base.ctypes.data
            return value.base, offset, value.shape, value.strides, value.dtype.str
        return None


def _junction(rng: Any, site: int, loop: int, values: tuple[Any, ...]) -> None:
    if not (isinstance(rng, Tape) and rng.begin_junction(site, loop)):
        return
    try:
        _KeyPickler(file := io.BytesIO()).dump(values)
    except Exception:  # Without a key, the run goes on as if there were no junction.
        return
    for word in np.frombuffer(hashlib.blake2b(file.getbuffer(), digest_size=16).digest(), np.int64):
        rng.note(word)
    rng.end_junction(site)


def _enter_loop(rng: Any) -> int:
    return rng.enter_loop() if isinstance(rng, Tape) else 0


_MARKS = {"po_junction": _junction, "po_enter_loop": _enter_loop}
