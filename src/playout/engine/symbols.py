"""Strings and Enum members in compiled code, where each is one word: a hash of its text."""

import enum
import functools
import hashlib
import operator
from typing import Any

from numba import types
from numba.core.imputils import lower_constant
from numba.extending import intrinsic, models, overload, register_model


def is_symbol(value: Any) -> bool:
    """An IntEnum member is none: it also does arithmetic, and Numba knows it as it is."""
    return isinstance(value, str | enum.Enum) and not isinstance(value, int)


def symbol_text(value: Any) -> str:
    return str.__str__(value) if isinstance(value, str) else value.name


@functools.lru_cache(1 << 16, typed=True)
def symbol_code(value: Any) -> int:
    text = symbol_text(value).encode(errors="surrogatepass")
    return int.from_bytes(hashlib.blake2b(text, digest_size=8).digest(), "little", signed=True)


class SymbolType(types.Type):
    """The type of strings, or of the members of the Enum `instance_class`."""

    def __init__(self, cls: type | None) -> None:
        self.instance_class = cls
        super().__init__(f"Symbol({cls.__qualname__ if cls else 'str'})")

    @property
    def key(self) -> type | None:
        return self.instance_class

    @property
    def is_text(self) -> bool:
        return issubclass(self.instance_class or str, str)


class Symbol:
    """A string or Enum member on its way into compiled code."""

    def __init__(self, member: Any) -> None:
        self.member, self.value = member, symbol_code(member)
        self._numba_type_ = SymbolType(type(member) if isinstance(member, enum.Enum) else None)

    def __reduce__(self) -> tuple[Any, ...]:
        return Symbol, (self.member,)


@register_model(SymbolType)
class _SymbolModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: SymbolType) -> None:
        super().__init__(manager, kind, manager.lookup(types.int64).get_value_type())


@lower_constant(SymbolType)
def _constant(context: Any, builder: Any, kind: SymbolType, symbol: Symbol) -> Any:
    return context.get_constant(types.int64, symbol.value)


@intrinsic
def word_of(typing: Any, symbol: Any) -> Any:
    return types.int64(symbol), lambda context, builder, signature, args: args[0]


def _compile_equality(comparison: Any, when_equal: bool) -> None:
    def by_word(a: Any, b: Any) -> bool:
        return (word_of(a) == word_of(b)) == when_equal

    def never_equal(a: Any, b: Any) -> bool:
        return not when_equal

    @overload(comparison, jit_options={"forceinline": True}, strict=False)
    def _(a: Any, b: Any) -> Any:
        if isinstance(a, SymbolType) and isinstance(b, SymbolType):
            return by_word if a == b or (a.is_text and b.is_text) else never_equal
        return None


_compile_equality(operator.eq, True)
_compile_equality(operator.ne, False)
