"""Giving each list and array that an entry makes a place on the stack, by rewriting the entry's LLVM code.

A *frame* is a function that nothing made within it outlives: the entry, and any that says it `keeps_nothing`. All else
is first inlined into the frames. An allocation then gets a slot of its own if it never has two objects alive at once.
Otherwise it draws on its frame's pool. Where all have slots, no references are counted.
"""

import collections
import re
from typing import Any

import llvmlite.binding as llvm
from numba import types
from numba.extending import intrinsic

from playout.compiler.allocation.blocks import FUNCTIONS, HEADER_TYPE, POOL_TYPE
from playout.compiler.allocation.lifetimes import Lifetimes
from playout.runtime.linking import Library, _codegen, _run_passes

_LARGEST_AREA = 1024  # In bytes, as is the next.
_AREAS_IN_A_FUNCTION = 64 * 1024

_ALLOCATORS = "MemInfo_alloc", "MemInfo_alloc_aligned", "MemInfo_new_varsize", "MemInfo_new_varsize_dtor"
_REPLACED = "incref", "decref", "MemInfo_varsize_realloc", "MemInfo_varsize_alloc", "MemInfo_varsize_free"
_KNOWN = {f"NRT_{name}" for name in (*_ALLOCATORS, *_REPLACED, "MemInfo_data_fast", "MemInfo_call_dtor")}

_GLOBAL = r'@("[^"]*"|[-\w.$]+)'
_DEFINITION = re.compile(rf"^(define [^@\n]*{_GLOBAL}[^\n]*)\n(.*?)^}}$", re.MULTILINE | re.DOTALL)
_ALLOCATION = re.compile(
    rf"(?P<result>  %.* = )(?:tail )?call [^@]*@NRT_(?:{'|'.join(_ALLOCATORS)})"
    rf"\(i64 (?:\w+ )*(?P<size>%\"[^\"]*\"|[-%\w.$]+)(?:, ptr [^@]*{_GLOBAL}|, i32 [^)]*)?\)"
)
_REPLACED_CALL = re.compile(rf"(?:tail )?(call [^@\n]*)@NRT_({'|'.join(_REPLACED)})\(")
_COUNTING = re.compile(r"^  (?:tail )?call void @NRT_(?:in|de)cref\(.*\n", re.MULTILINE)
_DECLARATIONS = """
declare void @stack.open(ptr, ptr)
declare void @stack.clear(ptr)
declare ptr @stack.in_slot(ptr, ptr, i64, i64, ptr)
declare ptr @stack.in_pool(ptr, i64, ptr)
declare ptr @stack.on_heap(i64, ptr)
declare void @stack.incref(ptr)
declare void @stack.decref(ptr)
declare ptr @stack.MemInfo_varsize_realloc(ptr, i64)
declare ptr @stack.MemInfo_varsize_alloc(ptr, i64)
declare void @stack.MemInfo_varsize_free(ptr, ptr)
"""
_FRAME = "keeps_nothing"


@intrinsic
def keeps_nothing(typing: Any) -> Any:
    """No list or array that the calling function makes outlives the call, so each call can use the same places."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.function.set_metadata(_FRAME, builder.module.add_metadata([]))
        return context.get_dummy_value()

    return types.none(), emit


def with_stack_allocation(library: Library, entry: str) -> Library:
    """The library of an entry that neither is given nor keeps a list or an array of Numba's runtime.

    It is left as it is if it allocates nothing, or in a way that is not known here.
    """
    used = {
        function.name for function in library.module().functions if function.name.startswith("NRT_MemInfo")
    }
    if not (used <= _KNOWN and any(f"NRT_{name}" in used for name in _ALLOCATORS)):
        return library
    text, frames, inlined_later = _inlined_into_frames(library.module(), entry)
    bodies = {
        found[2]: _Body(found[3], found[2].strip('"') in frames) for found in _DEFINITION.finditer(text)
    }
    is_counted = any(body.has_blocks for body in bodies.values())
    releasing = {
        found[2] for found in _DEFINITION.finditer(text) if is_counted and "@NRT_decref(" in found[3]
    }

    def rewrite(found: re.Match[str]) -> str:
        body = bodies[found[2]].placed(releasing)
        if any(f"@NRT_{name}(" in body for name in _ALLOCATORS):
            raise NotImplementedError("an allocation has a form that is not known")
        body = body if is_counted else _COUNTING.sub("", body)
        return "\n".join([found[1], _REPLACED_CALL.sub(r"\1@stack.\2(", body), "}"])

    module = llvm.parse_assembly(_DEFINITION.sub(rewrite, text) + _DECLARATIONS)
    blocks = llvm.parse_assembly(FUNCTIONS)
    blocks.triple = module.triple
    blocks.data_layout = module.data_layout
    module.link_in(blocks)
    for name in inlined_later:
        module.get_function(name).add_function_attribute("alwaysinline")
    for function in module.functions:
        if not function.is_declaration and function.name != entry:
            function.linkage = "linkonce_odr"
            function.name += ".stack"  # Fusion must not take Numba's own version for this one.
    module.verify()
    return Library.of(module)


def _inlined_into_frames(module: Any, entry: str) -> tuple[str, set[str], set[str]]:
    """The module's text after inlining, the names of its frames, and those of them that are yet to be inlined."""
    frames = {entry}
    inlined_later = set()

    def hold_back(found: re.Match[str]) -> str:
        name = found[1].strip('"')
        frames.add(name)
        if not _has_attribute(module.get_function(name), b"alwaysinline"):
            return found[0]
        inlined_later.add(name)
        return re.sub(r" #\d+ ", " ", found[0])

    marked = rf"^define [^@\n]*{_GLOBAL}.* !{_FRAME} .*"
    text = re.sub(marked, hold_back, str(module), flags=re.MULTILINE)
    allocating = _allocating_functions(text) - frames
    with llvm.parse_assembly(text) as copy:
        for function in copy.functions:
            if not function.is_declaration:
                function.linkage = "external" if function.name in frames else "linkonce_odr"
            if function.name in allocating and not _has_attribute(function, b"noinline"):
                function.add_function_attribute("alwaysinline")
        passes = llvm.create_new_module_pass_manager()
        passes.add_always_inliner_pass()
        passes.add_global_dead_code_eliminate_pass()
        passes.add_sroa_pass()
        passes.add_instruction_combine_pass()
        passes.add_jump_threading_pass()
        passes.add_simplify_cfg_pass()
        passes.add_refprune_pass()
        _run_passes(copy, passes, _codegen()._pass_builder())
        return str(copy), frames, inlined_later


def _has_attribute(function: Any, name: bytes) -> bool:
    return name in b" ".join(function.attributes).split()


def _allocating_functions(text: str) -> set[str]:
    """The names of those that allocate, themselves or through others."""
    callers = collections.defaultdict(set)
    for found in _DEFINITION.finditer(text):
        for callee in re.findall(_GLOBAL, found[3]):
            callers[callee.strip('"')].add(found[2].strip('"'))
    allocating: set[str] = set()
    waiting = [f"NRT_{name}" for name in _ALLOCATORS]
    while waiting:
        new = callers[waiting.pop()] - allocating
        allocating |= new
        waiting += new
    return allocating


class _Body:
    """A function's lines. Its allocations go by the positions of theirs."""

    def __init__(self, text: str, is_frame: bool) -> None:
        self.lines = text.splitlines()
        self.is_frame = is_frame
        matches = ((i, _ALLOCATION.match(line)) for i, line in enumerate(self.lines) if "@NRT_" in line)
        self.allocations = {i: found for i, found in matches if found}
        lifetimes = Lifetimes(self.lines if self.allocations else [""])
        self.repeated = {i for i in self.allocations if lifetimes.is_repeated(i)}
        self.slots = [
            i for i in self.allocations if (is_frame and i not in self.repeated) or lifetimes.is_brief(i)
        ]
        self.has_blocks = len(self.slots) < len(self.allocations)

    def placed(self, releasing: set[str]) -> str:
        """The text with a place for each allocation. The destructors in `releasing` have something to do."""
        room = min(_LARGEST_AREA, _AREAS_IN_A_FUNCTION // max(len(self.slots), 1))
        clearing = {i: f"  call void @stack.clear(ptr %stack.header.{i})\n" for i in self.slots}
        lines = [
            "".join([*clearing.values(), line]) if line.startswith("  ret ") else line for line in self.lines
        ]
        for i, found in self.allocations.items():
            if i in self.slots:
                place = f"in_slot(ptr %stack.header.{i}, ptr %stack.area.{i}, i64 {room}, "
            else:
                place = "in_pool(ptr %stack.pool, " if self.is_frame else "on_heap("
            destructor = f"@{found[3]}" if found[3] in releasing else "null"
            call = f"{found['result']}call ptr @stack.{place}i64 {found['size']}, ptr {destructor})"
            lines[i] = clearing.get(i, "") + call if i in self.repeated else call
        start = 0 if lines[0].startswith(" ") else 1  # After the first block's label.
        return "\n".join([*lines[:start], *self._prologue(room), *lines[start:]])

    def _prologue(self, room: int) -> list[str]:
        """It stays within the first block, where the function's own variables are declared after it."""
        memory = []
        opening = []
        for i in self.slots:
            memory.append(f"  %stack.header.{i} = alloca {HEADER_TYPE}")
            memory.append(f"  %stack.area.{i} = alloca [{room} x i8], align 16")
            opening.append(f"  call void @stack.open(ptr %stack.header.{i}, ptr %stack.area.{i})")
        if self.is_frame and self.has_blocks:
            memory.append(f"  %stack.pool = alloca {POOL_TYPE}, align 16")
            opening.append("  store { ptr, i64 } zeroinitializer, ptr %stack.pool")
        return memory + opening
