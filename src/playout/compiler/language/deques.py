"""Deques in compiled code. Each is held as a list, which suits the short ones of a step."""

from typing import Any

from numba import types
from numba.extending import intrinsic

from playout.compiler.language.containers import new_list, storable
from playout.compiler.language.inlining import inline_jit
from playout.compiler.language.kinds import DequeType, retyped
from playout.compiler.language.lists import new_list as allocate

as_deque = retyped(lambda kind: DequeType(kind.dtype))
new_deque = inline_jit(lambda items: as_deque(new_list(items)))
pop_left = inline_jit(lambda queue: queue.pop(0))
append_left = inline_jit(lambda queue, x: queue.insert(0, storable(queue, x)))


@intrinsic
def empty_deque(typing: Any) -> Any:
    """Numba infers the type of its items from what is appended."""
    return DequeType(types.undefined)(), lambda context, builder, call, _: allocate(
        context, builder, call.return_type, []
    )
