"""Where compiled user code keeps its rows and arrays. Nothing outlives a call, so all is freed together."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from playout.engine.language.kinds import Row
from playout.engine.struct import WORD, slot, view

STACK_WORDS, MAX_BYTES = 2048, 1 << 29
_WORDS = WORD.as_pointer()
_SIZE, _DATA = 4, 3  # Words of Numba's MemInfo.


class Arena:
    """Emits allocations: from a buffer on the stack while that lasts, then as a chain of Numba's heap blocks."""

    def __init__(self, context: Any, builder: Any, cells: Any, fail: Callable[[str], None]) -> None:
        self.context, self.builder, self.fail = context, builder, fail
        self.buffer, self.used, self.chain, self.bytes = cells

    @staticmethod
    def open(builder: Any) -> list[Any]:
        """The cells of an empty arena."""
        return [
            builder.alloca(WORD, STACK_WORDS),
            *(cgutils.alloca_once_value(builder, WORD(0)) for _ in range(3)),
        ]

    def release(self) -> None:
        """Free everything. Each link of the chain is (previous link, block)."""
        b = self.builder
        test, body, end = (b.append_basic_block() for _ in range(3))
        b.branch(test)
        b.position_at_end(test)
        link = b.load(self.chain)
        b.cbranch(cgutils.is_not_null(b, link), body, end)
        b.position_at_end(body)
        link = b.inttoptr(link, _WORDS)
        b.store(b.load(link), self.chain)
        block = b.inttoptr(b.load(b.gep(link, [WORD(1)])), cgutils.voidptr_t)
        self.context.nrt.decref(b, types.MemInfoPointer(types.voidptr), block)
        b.branch(test)
        b.position_at_end(end)
        b.store(WORD(0), self.used)
        b.store(WORD(0), self.bytes)

    def allocate(self, words: Any) -> Any:
        b = self.builder
        used = b.load(self.used)
        with b.if_else(b.icmp_unsigned("<=", b.add(used, words), WORD(STACK_WORDS)), likely=True) as (
            fits,
            spills,
        ):
            with fits:
                b.store(b.add(used, words), self.used)
                near, near_block = b.gep(self.buffer, [used]), b.block
            with spills:
                size = b.mul(b.add(words, WORD(2)), WORD(8))
                self._spend(size)
                block = self.context.nrt.meminfo_alloc(b, size)
                link = b.inttoptr(b.load(slot(self.context, b, block, _DATA)), _WORDS)
                self._link(link, block)
                far, far_block = b.gep(link, [WORD(2)]), b.block
        address = b.phi(_WORDS)
        address.add_incoming(near, near_block)
        address.add_incoming(far, far_block)
        return address

    def _spend(self, size: Any) -> None:
        b = self.builder
        b.store(total := b.add(b.load(self.bytes), size), self.bytes)
        self.check(total)

    def check(self, count: Any) -> None:
        """Give the call up if `count` is negative or out of all proportion."""
        with cgutils.if_unlikely(self.builder, self.builder.icmp_unsigned(">", count, WORD(MAX_BYTES))):
            self.fail(f"one call makes more than {MAX_BYTES >> 20} MiB of lists and arrays")

    def _link(self, link: Any, block: Any) -> None:
        b = self.builder
        b.store(b.load(self.chain), link)
        b.store(b.ptrtoint(block, WORD), b.gep(link, [WORD(1)]))
        b.store(b.ptrtoint(link, WORD), self.chain)

    def adopt(self, kind: Any, value: Any) -> Any:
        """Take over the references in what Numba returned. An array then counts none, nor do its views."""
        b = self.builder
        for _, block in self.context.nrt.get_meminfos(b, kind, value):
            with b.if_then(cgutils.is_not_null(b, block)):
                self._link(self.allocate(WORD(2)), block)
                self._spend(b.load(slot(self.context, b, block, _SIZE)))
        return b.insert_value(value, cgutils.voidptr_t(None), 0) if isinstance(kind, types.Array) else value

    def array(self, kind: Any, shape: list[Any]) -> Any:
        b, size = self.builder, WORD(self.context.get_abi_sizeof(self.context.get_data_type(kind.dtype)))
        for length in shape:
            self.check(length)
            self.check(size := b.mul(size, length))
        return view(self.context, b, kind, self.allocate(b.lshr(b.add(size, WORD(7)), WORD(3))), shape)

    def row(self, kind: Row, length: Any) -> Any:
        b = self.builder
        self.check(length)
        capacity = b.add(length, WORD(8 if kind.is_mutable else 0))
        head = self.allocate(b.add(WORD(3), b.mul(capacity, WORD(self.width(kind.item)))))
        row = b.bitcast(head, cgutils.voidptr_t)
        b.store(length, head)
        b.store(b.gep(head, [WORD(3)]), self._items(row))
        b.store(capacity, b.gep(head, [WORD(2)]))
        return row

    def length(self, row: Any) -> Any:
        return self.builder.load(slot(self.context, self.builder, row, 0))

    def resize(self, kind: Row, row: Any, length: Any) -> None:
        b, width = self.builder, WORD(self.width(kind.item))
        capacity = slot(self.context, b, row, 2)
        with cgutils.if_unlikely(b, b.icmp_signed(">", length, b.load(capacity))):
            b.store(doubled := b.add(length, length), capacity)
            items = self.allocate(b.mul(doubled, width))
            cgutils.raw_memcpy(b, items, b.load(self._items(row)), b.mul(self.length(row), width), 8)
            b.store(items, self._items(row))
        b.store(length, slot(self.context, b, row, 0))

    def _items(self, row: Any) -> Any:
        return self.builder.bitcast(slot(self.context, self.builder, row, 1), _WORDS.as_pointer())

    def item(self, kind: Row, row: Any, position: Any) -> Any:
        b = self.builder
        return b.gep(b.load(self._items(row)), [b.mul(position, WORD(self.width(kind.item)))])

    # Items lie in words as `freeze` leaves them: a tuple's fields in turn, and a read-only array's address and shape.

    def width(self, kind: Any) -> int:
        if parts := _parts(kind):
            return sum(map(self.width, parts))
        if _is_frozen_array(kind):
            return 1 + kind.ndim
        return -(-self.context.get_abi_sizeof(self.context.get_data_type(kind)) // 8)

    def load(self, kind: Any, address: Any) -> Any:
        context, b = self.context, self.builder
        if parts := _parts(kind):
            value = context.get_constant_undef(kind)
            for i, part in enumerate(parts):
                value = b.insert_value(value, self.load(part, address), i)
                address = b.gep(address, [WORD(self.width(part))])
            return value
        if _is_frozen_array(kind):
            shape = [b.load(slot(context, b, address, 1 + i)) for i in range(kind.ndim)]
            return view(context, b, kind, b.load(slot(context, b, address, 0, types.voidptr)), shape)
        return context.unpack_value(b, kind, slot(context, b, address, 0, kind))

    def store(self, kind: Any, value: Any, address: Any) -> None:
        context, b = self.context, self.builder
        if parts := _parts(kind):
            for i, part in enumerate(parts):
                self.store(part, extract(b, value, i), address)
                address = b.gep(address, [WORD(self.width(part))])
        elif _is_frozen_array(kind):
            array = context.make_array(kind)(context, b, value)
            for i, word in enumerate([b.ptrtoint(array.data, WORD), *cgutils.unpack_tuple(b, array.shape)]):
                b.store(word, slot(context, b, address, i))
        else:
            context.pack_value(b, kind, value, slot(context, b, address, 0, kind))


def _parts(kind: Any) -> Any:
    if isinstance(kind, types.Optional):
        return kind.type, types.boolean
    return tuple(kind) if isinstance(kind, types.BaseTuple) else ()


def _is_frozen_array(kind: Any) -> bool:
    return isinstance(kind, types.Array) and kind.layout == "C" and not kind.mutable


def extract(builder: Any, aggregate: Any, i: int) -> Any:
    """A tuple's field, as the very value that was put there if that can be seen."""
    inner = aggregate
    while isinstance(inner, ir.InsertValue) and inner.indices != [i]:
        inner = inner.aggregate
    if isinstance(inner, ir.InsertValue):
        return inner.value
    if isinstance(inner, ir.Constant) and isinstance(inner.constant, list | tuple):
        return inner.constant[i]
    return builder.extract_value(aggregate, i)


def rebuild(context: Any, builder: Any, kind: Any, fields: Any) -> Any:
    """A tuple of `kind` from another with the same fields, which LLVM may hold as an array or as a struct."""
    if fields.type == context.get_value_type(kind):
        return fields
    return context.make_tuple(builder, kind, [extract(builder, fields, i) for i in range(len(kind))])


def pick(builder: Any, aggregate: Any, position: Any) -> Any:
    """A field of a uniform tuple. The tuple is copied to memory once, where it was made."""
    if not hasattr(aggregate, "copy"):
        if isinstance(aggregate, ir.Constant):
            aggregate.copy = cgutils.global_constant(
                builder, builder.module.get_unique_name("tuple"), aggregate
            )
        else:
            early = ir.IRBuilder(builder.function.entry_basic_block)
            early.position_at_start(early.block)
            aggregate.copy = early.alloca(aggregate.type)
            early.position_after(aggregate)
            for step in aggregate.parent.instructions if isinstance(aggregate, ir.PhiInstr) else ():
                if isinstance(step, ir.PhiInstr):
                    early.position_after(step)
            early.store(aggregate, aggregate.copy)
            builder.position_at_end(builder.block)
    return builder.load(builder.gep(aggregate.copy, [WORD(0), position]))
