"""Linking a loop and the entry points that it calls into one piece of machine code, which does the same faster.

A call through a function pointer costs about 2 ns, as much as a small model's whole step. Fusing turns those calls into
direct ones and lets LLVM inline them. It starts from code that Numba has already compiled, so it takes a
fraction of a second, once: the result is kept on disk.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import llvmlite.binding as llvm
from numba import typeof

from playout.compiler import build
from playout.runtime import cache
from playout.runtime.jit import compile_entry
from playout.runtime.linking import Library, assemble
from playout.runtime.numba_internals import global_compiler_lock
from playout.runtime.pointer import FunctionPointer
from playout.runtime.struct import Struct

_SIGNATURE = "(ptr, ptr, ptr, ptr, i64)"  # The result, the fault, then an entry's own three.
_NAMED_CALL = re.compile(r"(call i32) %[^ (]+(\(.*!entry\.(\w+) )")
_fused: dict[tuple[Any, ...], int] = {}


@global_compiler_lock
def fuse(
    loop: FunctionPointer, owner: Struct, callees: Mapping[str, tuple[FunctionPointer, Struct]]
) -> FunctionPointer:
    """`loop`, with each call that is marked `named(..., name)` going straight to `callees[name]`.

    A callee is a pointer with its owner. It may make such calls itself, to those that come after it. Every marked
    call that the loop reaches must be one through that very pointer.
    """
    parts = [(loop, owner), *callees.values()]
    addresses = (*callees, *(entry.as_words(typeof(holder))[0] for entry, holder in parts))
    if addresses not in _fused:
        keys = [_key(*part) for part in parts]
        key = cache.digest(cache.source_digest(__name__), list(callees), keys)
        if (code := cache.load(key)) is None:
            symbols, texts = zip(*(_source(*part) for part in parts))
            module = _link(symbols, texts, dict(zip(callees, symbols[1:])))
            code = assemble(Library.of(module), symbols[0], has_user_code=True)
            if code.lasts and all(keys):
                cache.save(key, code)
        [_fused[addresses]] = code.load()
    return FunctionPointer(_fused[addresses], loop.data)


def _key(entry: FunctionPointer, owner: Struct) -> str | None:
    """What stands for an entry's code in every process. The symbol of the user's code holds its digest."""
    if isinstance(entry.function, int):
        return build.assembled_at[entry.function].symbol
    return entry.function.key((typeof(entry.data), typeof(owner)))


def _source(entry: FunctionPointer, owner: Struct) -> tuple[str, str]:
    """The symbol of an entry's function, and its LLVM code."""
    if isinstance(entry.function, int):
        _, symbol, bitcode = build.assembled_at[entry.function]
        return symbol, str(llvm.parse_bitcode(bitcode))
    result = compile_entry(entry.function, typeof(entry.data), typeof(owner))
    return result.fndesc.llvm_func_name, str(result.library.module())


def _link(symbols: Sequence[str], texts: Sequence[str], targets: Mapping[str, str]) -> Any:
    """One module in which only the first symbol, the loop, can be seen from outside."""
    whole = None
    for symbol, text in dict(zip(symbols, texts)).items():
        module = llvm.parse_assembly(_call_directly(text, targets))
        module.get_function(symbol).linkage = "external"
        if whole is None:
            whole = module
        else:
            module.get_function(symbol).add_function_attribute("alwaysinline")
            whole.link_in(module)
    assert whole is not None
    for function in whole.functions:
        if not function.is_declaration and function.name != symbols[0]:
            function.linkage = "internal"
    return whole


def _call_directly(text: str, targets: Mapping[str, str]) -> str:
    called = set()

    def replace(call: re.Match[str]) -> str:
        if call[3] not in targets:
            return call[0]
        called.add(targets[call[3]])
        return f'{call[1]} @"{targets[call[3]]}"{call[2]}'

    text = _NAMED_CALL.sub(replace, text)
    return text + "".join(f'\ndeclare i32 @"{symbol}"{_SIGNATURE}' for symbol in sorted(called))
