"""Objects whose attributes compiled code reaches through one pointer."""

import functools
import sys
from typing import Any

import numpy as np
from llvmlite import ir
from numba import typeof, types
from numba.extending import (
    NativeValue,
    is_jitted,
    lower_builtin,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
    unbox,
)

from playout.runtime.cache import digest, source_digest
from playout.runtime.jit import inlined
from playout.runtime.numba_internals import AbstractTemplate, AttributeTemplate, infer_getattr

WORD = ir.IntType(64)
_SCALARS = {types.int64: "q", types.float64: "d", types.boolean: "?"}
_plans: dict[tuple[Any, ...], Any] = {}


class Struct:
    """Fields shared between Python and compiled code, with methods that both can call.

    A field is a bool, int, float, C-contiguous array, `FunctionPointer`, another struct or a tuple of those. Python
    may assign a new value of the same type, such as a larger array; compiled code may assign numbers.
    Attributes that are not passed to `__init__` stay in Python. An `@inlined` method is always compiled;
    a plain method runs as Python when Python calls it.
    """

    def __init__(self, /, **fields: Any) -> None:
        shape = type(self), *fields, *map(_shape, fields.values())
        layout, size, numba_type, scalars = plan = _plans.get(shape) or _plan(type(self), fields)
        if numba_type.lasts:
            _plans[shape] = plan
        words = np.zeros(size + 8, np.int64)  # The spare cache line keeps threads' structs apart.
        words[0] = id(self)  # It leads back to this object, for calls into Python.
        raw = words.data.cast("B")
        numbers = {name: raw[begin:end].cast(code) for name, begin, end, code in scalars}
        vars(self).update(_words=words, _address=words.ctypes.data, _layout=layout, _numbers=numbers)
        vars(self).update(_numba_type_=numba_type)
        for name, value in fields.items():
            if name in numbers:
                numbers[name][0] = value
            else:
                self._store(name, value)

    def __getattr__(self, name: str) -> Any:
        try:
            return self.__dict__["_numbers"][name][0]
        except KeyError:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}") from None

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self._numbers:
            self._numbers[name][0] = value
        elif name not in self._layout:
            object.__setattr__(self, name, value)
        elif _shape(value) == _shape(vars(self)[name]) or typeof(value) == self._layout[name][0]:
            self._store(name, value)
        else:
            raise TypeError(f"{name} holds {self._layout[name][0]}, not {typeof(value)}")

    def __reduce__(self) -> tuple[Any, ...]:
        fields = {name: getattr(self, name) for name in self._layout}
        extras = {k: v for k, v in vars(self).items() if k not in fields and not k.startswith("_")}
        return _rebuild, (type(self), fields, extras)

    def _store(self, name: str, value: Any) -> None:
        at = self._layout[name][1]
        words = self._pack(value)
        self._words[at : at + len(words)] = words
        vars(self)[name] = value

    def _pack(self, value: Any) -> list[int]:
        if isinstance(value, tuple):
            return [word for item in value for word in self._pack(item)]
        if isinstance(value, np.ndarray):
            if not value.flags.c_contiguous:
                raise TypeError("a struct's arrays must be C-contiguous")
            return [value.ctypes.data, *value.shape]
        if isinstance(value, Struct):
            return [value._address]
        if hasattr(value, "as_words"):
            return value.as_words(self._numba_type_)
        if isinstance(value, float | np.floating):
            return [int.from_bytes(np.asarray(value).tobytes(), "little", signed=True)]
        return [0 if value is None else int(getattr(value, "value", value))]


def _shape(value: Any) -> Any:
    """Something that settles a value's Numba type, and is far quicker to find."""
    kind = type(value)
    if kind is float or kind is bool or (kind is int and value < 2**63):
        return kind
    if kind is np.ndarray:
        return value.dtype, value.ndim, value.flags.num
    if isinstance(value, tuple):
        return kind, *map(_shape, value)
    return value._numba_type_ if hasattr(value, "_numba_type_") else typeof(value)


def _plan(cls: type[Struct], fields: dict[str, Any]) -> tuple[Any, ...]:
    """Each field's type and first word, the number of words, the struct's type, and the bytes of each number."""
    layout = {}
    size = 1
    for name, value in fields.items():
        layout[name] = typeof(value), size
        size += width(layout[name][0])
    numbers = [(name, 8 * at, _SCALARS[kind]) for name, (kind, at) in layout.items() if kind in _SCALARS]
    scalars = [(name, at, at + (1 if code == "?" else 8), code) for name, at, code in numbers]
    return layout, size, StructType(cls, layout), scalars


def _rebuild(cls: type[Struct], fields: dict[str, Any], extras: dict[str, Any]) -> Struct:
    struct = object.__new__(cls)
    Struct.__init__(struct, **fields)
    vars(struct).update(extras)
    return struct


def width(kind: Any) -> int:
    """How many words a field of this Numba type takes."""
    kind = getattr(kind, "stored_as", kind)
    if isinstance(kind, types.BaseTuple):
        return sum(map(width, kind))
    return 1 + kind.ndim if isinstance(kind, types.Array) else 1


class StructType(types.Type):
    def __init__(self, cls: type, layout: dict[str, tuple[Any, int]]) -> None:
        self.instance_class = cls
        self.layout = layout
        self.types = tuple(kind for kind, _ in layout.values())
        # Unlike a class that is made for one model.
        self.lasts = getattr(sys.modules.get(cls.__module__), cls.__name__, None) is cls and all(
            getattr(kind, "lasts", True) for kind, _ in layout.values()
        )
        sources = [source_digest(base.__module__) for base in cls.__mro__[:-1]]
        fields = [(name, str(kind)) for name, (kind, _) in layout.items()]
        super().__init__(f"{cls.__name__}_{digest(cls.__module__, sources, fields)[:16]}")

    @property
    def key(self) -> tuple[Any, ...]:
        return self.name, self.instance_class, self.types

    def __hash__(self) -> int:
        return hash(self.name)


register_model(StructType)(models.OpaqueModel)


@unbox(StructType)
def _unbox(struct: StructType, value: Any, c: Any) -> Any:
    address = c.pyapi.object_getattr_string(value, "_address")
    pointer = c.pyapi.long_as_voidptr(address)
    c.pyapi.decref(address)
    return NativeValue(pointer)


def bind(owner: Any, function: Any) -> Any:
    """The Numba type of a compiled `function` as a method of values of type `owner`."""
    method = typeof(function)

    class Method(AbstractTemplate):
        key = (owner, method)

        def generic(self, args: Any, kwargs: Any) -> Any:
            return method.get_call_type(self.context, (owner, *args), kwargs).as_method()

    @lower_builtin(Method.key, type(owner), types.VarArg(types.Any))
    def call(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        compiled = context.get_function(method, signature)
        context.add_linking_libs(compiled.libs)
        return compiled(builder, args)

    return types.BoundFunction(Method, owner)


_compile_method = functools.cache(inlined)


@infer_getattr
class _Attributes(AttributeTemplate):
    key = StructType

    def generic_resolve(self, struct: StructType, name: str) -> Any:
        if name in struct.layout:
            return struct.layout[name][0]
        method = getattr(struct.instance_class, name, None)
        return method and bind(struct, method if is_jitted(method) else _compile_method(method))


def slot(context: Any, builder: Any, base: Any, at: int, kind: Any = types.int64) -> Any:
    """Emit a pointer to a value of type `kind` that is stored `at` words from `base`."""
    word = builder.gep(builder.bitcast(base, WORD.as_pointer()), [WORD(at)], inbounds=True)
    return builder.bitcast(word, context.get_data_type(kind).as_pointer())


def view(context: Any, builder: Any, kind: Any, data: Any, shape: list[Any]) -> Any:
    """Emit an array that owns nothing, so that the optimiser deletes its reference counting."""
    array = context.make_array(kind)(context, builder)
    item = context.get_data_type(kind.dtype)
    itemsize = WORD(context.get_abi_sizeof(item))
    strides = [itemsize]
    for length in shape[:0:-1]:
        strides.insert(0, builder.mul(strides[0], length))
    data = builder.bitcast(data, item.as_pointer())
    context.populate_array(array, data=data, shape=shape, strides=strides, itemsize=itemsize, meminfo=None)
    return array._getvalue()


def _load(context: Any, builder: Any, base: Any, kind: Any, at: int) -> Any:
    kind = getattr(kind, "stored_as", kind)
    if isinstance(kind, types.BaseTuple):
        items = []
        for item in kind:
            items.append(_load(context, builder, base, item, at))
            at += width(item)
        return context.make_tuple(builder, kind, items)
    if isinstance(kind, types.Array):
        data = builder.load(slot(context, builder, base, at, types.voidptr))
        shape = [builder.load(slot(context, builder, base, at + 1 + i)) for i in range(kind.ndim)]
        return view(context, builder, kind, data, shape)
    return context.unpack_value(builder, kind, slot(context, builder, base, at, kind))


@lower_getattr_generic(StructType)
def _get(context: Any, builder: Any, struct: StructType, base: Any, name: str) -> Any:
    return _load(context, builder, base, *struct.layout[name])


@lower_setattr_generic(StructType)
def _set(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    kind, at = signature.args[0].layout[name]
    if kind not in _SCALARS:
        raise TypeError(f"compiled code can assign only numbers to a struct, and {name} holds {kind}")
    value = context.cast(builder, args[1], signature.args[1], kind)
    context.pack_value(builder, kind, value, slot(context, builder, args[0], at, kind))
