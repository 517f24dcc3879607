"""Allocating and freeing lists, where Numba's own way is slow or would leak."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from numba import types

from playout.compiler.language.unrolling import UnrollingLower, UnrollingLowering
from playout.compiler.numba_internals import ListInstance, build_list, ir, register_pass
from playout.runtime.numba_internals import cgutils

_ROOM = 7  # The items that an empty list has room for. With more, Numba would shrink a list of lists at the first.
_HEADER = 32  # The most bytes before a list's items.


def new_list(context: Any, builder: Any, kind: Any, items: list[Any]) -> Any:
    if items:
        return build_list(context, builder, kind, items)
    return ListInstance.allocate(context, builder, kind, _ROOM).value


_numbas_resize = ListInstance.resize


def _resize(items: Any, length: Any) -> None:
    """A list of plain values keeps its room when it shrinks, and its new room is not filled with zeros."""
    context, builder = items._context, items._builder
    if items._datamodel.contains_nrt_meminfo():
        return _numbas_resize(items, length)
    with cgutils.if_unlikely(builder, builder.icmp_signed(">", length, items._payload.allocated)):
        room = builder.add(builder.add(length, builder.lshr(length, length.type(1))), length.type(8))
        size, overflows = cgutils.muladd_with_overflow(
            builder, room, length.type(items._itemsize), length.type(_HEADER)
        )
        with cgutils.if_unlikely(builder, overflows):
            context.call_conv.return_user_exc(builder, MemoryError, ("cannot resize list",))
        context.nrt.meminfo_varsize_realloc(builder, items.meminfo, size)
        items._payload.allocated = room
    items.size = length


@contextmanager
def resizing_cheaply() -> Iterator[None]:
    """Numba's compiler lock is held meanwhile, so nobody else's compilation sees the change."""
    before = ListInstance.resize
    ListInstance.resize = _resize
    try:
        yield
    finally:
        ListInstance.resize = before


def temporary_list(context: Any, builder: Any, kind: Any, items: list[Any]) -> Any:
    return temporary(builder, kind, new_list(context, builder, kind, items))


def temporary(builder: Any, kind: Any, made: Any) -> Any:
    """A new value for a cast to return. Numba takes it for a borrowed one, so the statement's end releases it."""
    cell = cgutils.alloca_once(builder, made.type)
    builder.store(made, cell)
    vars(builder).setdefault("temporaries", []).append((kind, cell))
    return made


def release_temporaries(context: Any, builder: Any) -> None:
    for kind, cell in vars(builder).pop("temporaries", []):
        context.nrt.decref(builder, kind, builder.load(cell))
        builder.store(context.get_constant_null(kind), cell)


class ListLower(UnrollingLower):
    def lower_inst(self, inst: Any) -> None:
        super().lower_inst(inst)
        if "temporaries" in vars(self.builder) and not self.borrows_casts(inst):
            del self.builder.temporaries
        release_temporaries(self.context, self.builder)

    def borrows_casts(self, inst: Any) -> bool:
        """Whether the statement takes references of its own. Numba takes none when it casts a call's result."""
        if not isinstance(inst, ir.Assign):
            return not inst.is_terminator
        if not isinstance(inst.value, ir.Expr) or inst.value.op in ("cast", "build_tuple", "build_list"):
            return True
        return inst.value.op == "call" and self.fndesc.calltypes[inst.value].return_type == self.typeof(
            inst.target.name
        )

    def lower_expr(self, kind: Any, expr: Any) -> Any:
        if expr.op == "build_list" and not expr.items and isinstance(kind, types.List):
            return new_list(self.context, self.builder, kind, [])
        return super().lower_expr(kind, expr)


@register_pass(mutates_CFG=True, analysis_only=False)
class ListLowering(UnrollingLowering):
    _name = "playout_lists"
    lowering_class = ListLower
