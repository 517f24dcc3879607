"""Linking a loop and the entries that it calls into one piece of machine code, which does the same faster.

A call through an entry costs about 2 ns, as much as a small model's whole step. Fusing turns those calls into
direct ones and lets LLVM inline them. It starts from code that Numba has already compiled, so it takes a
fraction of a second, once: the result is kept on disk.
"""

import re
from collections.abc import Mapping
from typing import Any

import llvmlite.binding as llvm
from numba import typeof
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from playout.engine import build, cache
from playout.engine.entry import Entry, compile_entry
from playout.engine.struct import Struct

_SIGNATURE = "(ptr, ptr, ptr, ptr, i64)"  # The result, the fault, then an entry's own three.
_NAMED_CALL = re.compile(r"(call i32) %[^ (]+(\(.*!entry\.(\w+) )")
_fused: dict[tuple[Any, ...], tuple[int, Any]] = {}


@global_compiler_lock
def fuse(loop: Entry, owner: Struct, callees: Mapping[str, tuple[Entry, Struct]]) -> Entry:
    """`loop`, with each call that is marked `named(..., name)` going straight to `callees[name]`.

    A callee is an entry with its owner. It may make such calls itself, to those that come after it. Every marked
    call that the loop reaches must be one through that very entry.
    """
    parts = [(loop, owner), *callees.values()]
    addresses = (*callees, *(entry.as_words(typeof(holder))[0] for entry, holder in parts))
    if addresses not in _fused:
        _fused[addresses] = _load_or_link([_find(*part) for part in parts], list(callees))
    return Entry(_fused[addresses][0], loop.data)


def _find(entry: Entry, owner: Struct) -> tuple[str, Any]:
    """The symbol of an entry's function, and the library that holds it."""
    if not isinstance(entry.function, int):
        result = compile_entry(entry.function, typeof(entry.data), typeof(owner))
        return result.fndesc.llvm_func_name, result.library
    return next(
        built.code[name]
        for built in build._built.values()
        if isinstance(built, build.Built)
        for name, address in built.addresses.items()
        if address == entry.function
    )


def _load_or_link(parts: list[tuple[str, Any]], names: list[str]) -> tuple[int, Any]:
    symbols, codegen = [symbol for symbol, _ in parts], cpu_target.target_context.codegen()
    texts = [str(library._get_module_for_linking()) for _, library in parts]
    root = f"fused_{cache.digest(cache.source_digest(__name__), names, symbols, texts)}"
    if (stored := cache.load(root)) is not None:
        library = codegen.unserialize_library(stored)
    else:
        library = codegen.create_library(root)
        library.enable_object_caching()
        library.add_llvm_module(_link(root, symbols, texts, dict(zip(names, symbols[1:]))))
        if not library.has_dynamic_globals:
            cache.save(root, library.serialize_using_object_code())
    return library.get_pointer_to_function(root), library


def _link(root: str, symbols: list[str], texts: list[str], targets: Mapping[str, str]) -> Any:
    """One module in which only `root`, the loop, can be seen from outside."""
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
    whole.get_function(symbols[0]).name = root
    for number, function in enumerate(whole.functions):
        if not function.is_declaration and function.name != root:
            # The loader would let even an internal function displace the original of the same name.
            function.linkage, function.name = "internal", f"{root}_{number}"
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
