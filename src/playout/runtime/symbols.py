"""Strings and Enum members in compiled code, where each is one word: a hash of its text."""

import enum
import functools
import hashlib
from typing import Any

from numba import types
from numba.extending import models, register_model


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


@register_model(SymbolType)
class _SymbolModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: SymbolType) -> None:
        super().__init__(manager, kind, manager.lookup(types.int64).get_value_type())
