"""Compiling entry points around the user's code, each of which falls back on the interpreter when a call fails.

The machine code is kept in memory and on disk.
"""

import functools
import os
import warnings
import weakref
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from numba import NumbaError, NumbaWarning, UnsupportedBytecodeError, typeof, types
from numba.extending import intrinsic

from playout.compiler.allocation.placement import with_stack_allocation
from playout.compiler.copies import Copies, copies_of
from playout.compiler.language.inlining import inline_jit
from playout.compiler.passes.diagnosis import FIRST_PLACE, Failure, diagnose, reason_raised
from playout.compiler.scan import Scan
from playout.parallel.interrupts import hearing_ctrl_c
from playout.runtime import cache
from playout.runtime.faults import Place, warn_interpreted
from playout.runtime.jit import collecting_later, compile_entry
from playout.runtime.linking import MachineCode, assemble
from playout.runtime.members import POINTERS
from playout.runtime.numba_internals import cgutils, global_compiler_lock
from playout.runtime.pointer import FunctionPointer, call
from playout.runtime.struct import WORD, Struct, slot

Definition = Callable[[Copies], tuple[Mapping[str, Any], Any]]
"""Gives each entry's function by name, and plain values that it found out while compiling."""

_DEBUG = bool(os.environ.get("PLAYOUT_DEBUG"))  # Compile afresh, and show Numba's whole report.


class Uncompilable(Exception):
    """Why, and at which of the user's lines if that is known, code must run in the interpreter."""

    def __init__(self, reason: str, place: Place | None = None) -> None:
        self.reason = reason
        self.place = place

    def warn(self, subject: str, place: Place) -> None:
        """Say that `subject`, which is defined at `place`, will be interpreted."""
        warn_interpreted(self.place or place, subject, self.reason)


class Built(NamedTuple):
    addresses: dict[str, int]
    findings: Any


class Assembled(NamedTuple):
    """An entry's machine code, and its symbol and LLVM bitcode, from which it can be fused into a loop."""

    machine_code: MachineCode
    symbol: str
    bitcode: bytes


class InterpreterFallback(Struct):
    """The data of compiled entries: the user's `subject`, and Python entries that take over any call that fails.

    The interpreter then raises the user's own error, or gives Python's answer, which is worth one warning.
    """

    status: int
    exception: int

    def __init__(
        self, scan: Scan, entries: Mapping[str, Any], place: Place, name: str, **fields: Any
    ) -> None:
        if scan.data is None:
            raise Uncompilable("only plain Python functions and objects can be compiled.")
        pythons = {
            f"python_{key}": FunctionPointer.python(functools.partial(self._take_over, f))
            for key, f in entries.items()
        }
        super().__init__(subject=scan.data, status=0, exception=0, **pythons, **fields)
        self.scan = scan
        self.place = place
        self.name = name
        self.has_warned = False
        self.failures: int | None = None  # While it is a number, it counts them in place of a warning.
        # What keeps an owner's state out of the layout.
        self.oddity: Callable[[Any], str | None] = lambda owner: None

    def _take_over(self, entry: Callable[[Any, int], Any], owner: Any, number: int) -> Any:
        place = self.status - FIRST_PLACE
        exception = self.exception
        self.status = 0
        self.exception = 0
        answer = entry(owner, number)
        if self.failures is not None:
            self.failures += 1
        elif not self.has_warned:
            self.has_warned = True
            at = self.scan.places[place] if place >= 0 else self.place
            oddity = self.oddity(owner)
            reason = f"a state is unlike the others: {oddity}." if oddity else reason_raised(exception)
            warn_interpreted(at, f"part of {self.name}", reason)
        return answer


_built: dict[str, Built | Failure] = {}
assembled_at: dict[int, Assembled] = {}


@global_compiler_lock
def build(
    key: Any, data: InterpreterFallback, owner: Struct, source: str | None, define: Definition
) -> Built:
    """The entries of a definition, which draw from `owner.{source}`; or `Uncompilable`.

    Each returns -1 or raises to leave a call to the fallback. `key` holds what they depend on besides the user's code.
    """
    scan = data.scan
    kinds = (typeof(data), typeof(owner))
    key = cache.digest(key, scan.code, str(kinds), source, cache.source_digest(define.__module__))
    if key not in _built:
        stored = (not _DEBUG and cache.load(key)) or _compile(key, scan, kinds, source, define)
        _built[key] = stored if isinstance(stored, Failure) else _load(*stored)
    if isinstance(built := _built[key], Failure):
        raise Uncompilable(built.reason, None if built.place is None else scan.places[built.place])
    return built


def _load(code: dict[str, Assembled], findings: Any) -> Built:
    addresses = {name: entry.machine_code.load()[0] for name, entry in code.items()}
    assembled_at.update(zip(addresses.values(), code.values()))
    return Built(addresses, findings)


def _compile(
    key: str, scan: Scan, kinds: tuple[Any, Any], source: str | None, define: Definition
) -> tuple[dict[str, Assembled], Any] | Failure:
    if scan.again().code != scan.code:  # The machine code would be filed under the wrong key.
        raise Uncompilable("its code or constants were changed while it was in use.")
    code = {}
    try:
        with (
            warnings.catch_warnings(action="ignore", category=NumbaWarning),
            collecting_later(),
            hearing_ctrl_c(),
        ):
            functions, findings = define(copies_of(scan, key))
            for name, function in functions.items():
                draws = name not in POINTERS or POINTERS[name].draws
                entry = guard(function, f"python_{name}", source if draws else None)
                function.__qualname__ = f"try_{name}_{key}"
                entry.__qualname__ = f"{name}_{key}"
                result = compile_entry(inline_jit(entry), *kinds)
                library = result.library
                symbol = result.fndesc.llvm_func_name
                if not scan.own:  # An agent's lists outlive its calls.
                    library = with_stack_allocation(library, symbol)
                machine_code = assemble(library, symbol, has_user_code=True)
                code[name] = Assembled(machine_code, symbol, library.module().as_bitcode())
    except MemoryError:
        raise
    except Exception as error:  # Numba fails in many ways; the interpreter is right in all of them.
        if _DEBUG:
            raise
        failure = diagnose(error, scan.places)
        if isinstance(error, NumbaError | UnsupportedBytecodeError):  # Any other fault may not happen again.
            cache.save(key, failure)
        return failure
    if all(entry.machine_code.lasts for entry in code.values()):
        cache.save(key, (code, findings))
    return code, findings


UNDONE = 2


def guard(function: Any, fallback: str, source: str | None) -> Any:
    """An entry that returns `function(data, owner, number)`, unless that raises or is negative.

    The entry `data.{fallback}` then takes over, with the draws of `owner.{source}` put back. A `try` statement would
    do, but takes Numba several times as long to compile. `data.status` and `data.exception` say what was raised.

    A function that works in place on `owner.state` says how many words it `borrows`. They are put back too, as they
    are when it returns `UNDONE`.
    """
    compiled = inline_jit(function)
    borrowed = getattr(function, "borrows", 0)

    weakly = weakref.ref(compiled)  # Numba keeps an intrinsic for ever.

    @intrinsic
    def attempt(typing: Any, data: Any, owner: Any, number: Any) -> Any:
        compile_entry(weakly(), data, owner)

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            result = compile_entry(weakly(), data, owner)
            context.add_linking_libs([result.library])
            callee = context.declare_function(builder.module, result.fndesc)
            if borrowed:
                state = builder.load(slot(context, builder, args[1], owner.layout["state"][1], types.voidptr))
                backup = cgutils.alloca_once(builder, state.type.pointee, 8 * borrowed)
                size = WORD(8 * borrowed)
                cgutils.raw_memcpy(builder, backup, state, size, 1)
            status, answer = context.call_conv.call_function(
                builder, callee, types.int64, signature.args, args
            )
            with cgutils.if_unlikely(builder, status.is_python_exc):  # Such as Ctrl-C in a callback.
                context.call_conv.return_status_propagate(builder, status)
            with cgutils.if_unlikely(builder, status.is_user_exc):
                noted = builder.sext(status.code, WORD), builder.ptrtoint(status.excinfoptr, WORD)
                for name, word in zip(("status", "exception"), noted):
                    builder.store(word, slot(context, builder, args[0], data.layout[name][1]))
            answer = builder.select(status.is_error, WORD(-1), answer)
            if borrowed:
                with cgutils.if_unlikely(builder, builder.icmp_unsigned(">=", answer, WORD(UNDONE))):
                    cgutils.raw_memcpy(builder, state, backup, size, 1)
            return answer

        return types.int64(data, owner, types.int64), emit

    lines = [
        "def entry(data, owner, number):",
        f"position = owner.{source}.position" if source else "",
        "answer = attempt(data, owner, number)",
        "if answer >= 0: return answer",
        f"owner.{source}.position = position" if source else "",
        f"return call(data.{fallback}, owner, number)",
    ]
    # The scope keeps `compiled` alive for as long as the entry.
    scope = {"attempt": attempt, "compiled": compiled, "call": call, "__name__": __name__}
    exec("\n    ".join(lines), scope)
    return scope["entry"]
