"""The scan of an agent, which unlike a model may change its own numbers and arrays."""

import ast
import functools
import inspect
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np

from playout.compiler.build import Uncompilable
from playout.compiler.freeze import Freezer, Unsupported
from playout.compiler.language.kept_lists import KeptList, item_code
from playout.compiler.language.kinds import stand_in
from playout.compiler.passes.attributes import MISSING, NONE, PRESENT, OwnMembers, flag_field, value_field
from playout.compiler.scan import Scan
from playout.compiler.user_code import located_instructions, reached_functions, source_of
from playout.runtime.faults import Place
from playout.runtime.struct import Struct

FEW_ACTIONS = 16
"""Up to this number of actions, code is compiled for the very number, so that loops over them are unrolled."""

_WIDENING = bool, int, float
_NONE = type(None)
_CHANGING_ACCESS = "__setattr__", "__getattr__", "__getattribute__"


class AgentScan(Scan):
    """All that an agent's `methods` reach. `classes` are those of the values that each attribute has been seen to hold.

    In `data`, the agent's `arrays` are the very ones that it has, and writable. The numbers that it assigns are fields
    of the widest of their `number_classes`. Its `lists` are copies, for those whose items have the code that
    `item_codes` gives. Its properties are called, not read once.
    """

    def __init__(
        self,
        subject: Any,
        methods: Iterable[str],
        classes: Mapping[str, Collection[type]],
        item_codes: Mapping[str, str],
    ) -> None:
        self.item_codes = item_codes
        self.lists = _kept_lists(subject, item_codes)
        self.classes = classes
        self.arrays = {name: x for name, x in vars(subject).items() if _is_writable_array(x)}
        self.properties = _properties(subject, methods)
        super().__init__(subject, methods, [np.ndarray, *self.properties.values()])
        self.assigned = {
            name: Place(code.co_filename, line)
            for code in self.codes
            for operation, name, line in located_instructions(code)
            if operation == "STORE_ATTR"
        }
        self.number_classes = {
            name: found for name in self.assigned if (found := self._number_class(name)) is not None
        }
        widths = {
            name: x.shape[1] for name, x in self.arrays.items() if x.ndim == 2 and x.shape[1] <= FEW_ACTIONS
        }
        self.own = OwnMembers(self.number_classes, self.arrays.keys(), widths, self.lists, self.properties)

    def again(self) -> Scan:
        return AgentScan(self.subject, self.methods, self.classes, self.item_codes)

    def _read_attribute(self, owner: Any, constant: bool, name: str) -> None:
        """An array may be too large to digest, and only its type matters. Reading a property may change the agent."""
        is_computed = isinstance(
            inspect.getattr_static(owner, name, None), property | functools.cached_property
        )
        if owner is not self.subject or not (name in self.arrays or name in self.lists or is_computed):
            super()._read_attribute(owner, constant, name)

    def _number_class(self, name: str) -> tuple[type, bool] | None:
        """The class that holds all of an attribute's numbers, and whether it may be None or missing too."""
        value = inspect.getattr_static(self.subject, name, None)
        seen = {*self.classes.get(name, ()), type(value), type(getattr(type(self.subject), name, value))}
        if not seen <= {*_WIDENING, _NONE} or (type(value) is int and not -(2**63) <= value < 2**63):
            return None
        widest = max(seen - {_NONE}, key=_WIDENING.index, default=int)
        return (widest, _NONE in seen) if value is None or widest(value) == value or value != value else None

    def require_compilable(self) -> None:
        """Raise `Uncompilable` for what compiled code would do otherwise than Python without noticing."""
        for name, place in self.assigned.items():
            if any(
                getattr(type(self.subject), hook, None) != getattr(object, hook, None)
                for hook in _CHANGING_ACCESS
            ):
                raise Uncompilable("its class is frozen, or defines how attributes are assigned.", place)
            if name in self.arrays and (kept := self._replaced_while_kept(name)):
                raise Uncompilable(f"self.{name} is replaced while a variable may hold the old one.", kept)

    def _replaced_while_kept(self, name: str) -> Place | None:
        """Where an array is assigned, if some variable also takes it or a view of it. Compiled code would fill it."""
        replaced = None
        is_kept = False
        for code in self.codes:
            for node in ast.walk(source_of(code) or ast.Pass()):
                if not isinstance(node, ast.Assign | ast.AnnAssign | ast.NamedExpr):
                    continue
                targets = [*getattr(node, "targets", [getattr(node, "target", None)])]
                if any(_is_attribute(part, name) for target in targets for part in _items(target)):
                    replaced = Place(code.co_filename, node.lineno)
                    is_kept |= len(targets) > 1 or isinstance(node.value, ast.Name | ast.Tuple)
                is_kept |= any(
                    _may_be_view(part, name, self.arrays[name].ndim) for part in _items(node.value)
                )
        return replaced if is_kept else None

    @functools.cached_property
    def _frozen(self) -> tuple[Any, list[Any]]:
        freezer = _AgentFreezer(self)
        members = self.members[id(self.subject)]
        fields = freezer._fields({name: x for name, x in members.items() if name not in self.number_classes})
        for name, (cls, is_optional) in self.number_classes.items():
            value = getattr(self.subject, name, None)
            fields[value_field(name)] = cls(0 if value is None else value)
            if is_optional:
                is_missing = not hasattr(self.subject, name)
                fields[flag_field(name)] = MISSING if is_missing else NONE if value is None else PRESENT
        for name, code in self.lists.items():
            fields[value_field(name)] = KeptList(code, getattr(self.subject, name))
        original: Any = type(self.subject)
        shapes = [*freezer.shapes, list(self.properties), self.own.widths, self.lists]
        return stand_in(Struct, original, ())(**fields, **self.arrays), shapes

    def kept_lists(self) -> dict[str, KeptList]:
        return {name: getattr(self.data, value_field(name)) for name in self.lists}

    def read_numbers(self) -> dict[str, Any]:
        """The agent's numbers and lists of them, as compiled code has left them."""
        numbers = {name: kept.items().tolist() for name, kept in self.kept_lists().items()}
        for name in self.number_classes:
            flag = getattr(self.data, flag_field(name), PRESENT)
            if flag != MISSING:
                numbers[name] = None if flag == NONE else getattr(self.data, value_field(name))
        return numbers

    def length_words(self, arrays: Iterable[str]) -> tuple[np.ndarray, np.ndarray]:
        """The memory of `data`, and the places in it that hold the lengths of these arrays."""
        return self.data._words, np.array([self.data._layout[name][1] + 1 for name in arrays], np.int64)


class _AgentFreezer(Freezer):
    """A frozen copy of what may change would go stale, so none is made."""

    def __init__(self, scan: AgentScan) -> None:
        super().__init__(scan.members.get, scan.records)
        self.scan = scan

    def freeze(self, value: Any) -> Any:
        arrays = self.scan.arrays.values() if isinstance(value, np.ndarray) else ()
        changing = [self.scan.subject, *(getattr(self.scan.subject, name) for name in self.scan.lists)]
        if any(value is part for part in changing) or any(
            np.may_share_memory(value, array) for array in arrays
        ):
            raise Unsupported
        return super().freeze(value)


def _is_writable_array(value: Any) -> bool:
    is_numeric = (
        type(value) is np.ndarray and value.ndim and value.dtype.kind in "biuf" and value.dtype.isnative
    )
    return bool(is_numeric and value.flags.c_contiguous and value.flags.writeable)


def _kept_lists(agent: Any, item_codes: Mapping[str, str]) -> dict[str, str]:
    """The code of each list whose items all have it, and that no other attribute shares."""
    lists = {name: value for name, value in vars(agent).items() if type(value) is list}
    return {
        name: code
        for name, items in lists.items()
        if (code := item_codes.get(name))
        and all(item_code(item) == code for item in items)
        and sum(items is other for other in lists.values()) == 1
    }


def _properties(agent: Any, methods: Iterable[str]) -> dict[str, Any]:
    """The function of each property that the methods reach."""
    members = {name: member for base in type(agent).__mro__[::-1] for name, member in vars(base).items()}
    properties = {name: member.fget for name, member in members.items() if isinstance(member, property)}
    reached = reached_functions(agent, methods) if properties else []
    return {name: function for name, function in properties.items() if function in reached}


def _items(node: Any) -> list[Any]:
    """An expression, or the parts of one that is a tuple or a choice."""
    if isinstance(node, ast.IfExp):
        return _items(node.body) + _items(node.orelse)
    return [part for item in node.elts for part in _items(item)] if isinstance(node, ast.Tuple) else [node]


def _is_attribute(node: Any, name: str) -> bool:
    return isinstance(node, ast.Attribute) and node.attr == name


def _may_be_view(node: Any, name: str, dimensions: int) -> bool:
    """Whether an expression is the array of this name, or a subscript that leaves some of its axes."""
    indices: list[Any] = []
    while isinstance(node, ast.Subscript):
        indices += _items(node.slice)
        node = node.value
    return (
        _is_attribute(node, name) and sum(not isinstance(index, ast.Slice) for index in indices) < dimensions
    )
