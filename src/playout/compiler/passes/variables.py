"""Flags on a function's variables, which compiled code checks: that one is assigned, and that it may be changed.

Where a flag is the same on every path, the optimiser drops it.
"""

import copy
import dataclasses
from collections import Counter
from typing import Any

from numba import TypingError, types

from playout.compiler.language.dicts import dict_of, item_assignment, stored
from playout.compiler.language.inlining import inline_jit
from playout.compiler.language.kinds import LookupType, class_of
from playout.compiler.language.operations import Operation, helper, present
from playout.compiler.language.records import field_assignment, parts
from playout.compiler.numba_internals import compute_cfg_from_blocks, compute_use_defs, ir
from playout.compiler.passes.editing import Editor, attribute_name, global_name, operation, read_by
from playout.runtime.faults import Differs

_SHARED = "this changes an object that is shared; assign to a field of the state or of a new copy"
_COPYING = copy.copy, copy.deepcopy, dataclasses.replace, dict


@helper
def _require(condition: bool) -> None:
    if not condition:
        raise UnboundLocalError


@helper
def _require_unshared(flag: bool) -> None:
    if not flag:
        raise Differs(_SHARED)


class AssignedChecks(Editor):
    """Checks each variable that may be read before it is assigned."""

    def run(self) -> None:
        found = compute_use_defs(self.blocks)
        graph = compute_cfg_from_blocks(self.blocks)

        def is_unsure(name: str) -> bool:
            reached = [min(self.blocks)]
            for label in reached:
                if name not in found.defmap[label]:
                    reached += [after for after, _ in graph.successors(label) if after not in reached]
            return any(name in found.usemap[label] for label in reached)

        first = self.blocks[min(self.blocks)]
        names = sorted({name for used in found.usemap.values() for name in used if not name.startswith("$")})
        self.flags = {
            name: first.scope.get_or_define(f"{name}_is_assigned", first.loc)
            for name in filter(is_unsure, names)
        }
        super().run()
        first.body[:0] = [
            ir.Assign(ir.Const(False, first.loc), flag, first.loc) for flag in self.flags.values()
        ]

    def edit(self, statement: Any) -> None:
        for var in read_by(statement):
            if var.name in self.flags:
                self.new(self.call(_require, self.flags[var.name]))
        self.body.append(statement)
        if isinstance(statement, ir.Assign) and statement.target.name in self.flags:
            self.new(ir.Const(True, self.loc), self.flags[statement.target.name])


class FieldAssignments(Editor):
    """Turns `x.name = value` and `x["name"] = value` into a new value for the variable `x`.

    That means the same only while nothing else refers to the object, which the flag says. It is set by a new object
    or by the state that `step` is given, and cleared by whatever may keep a reference.
    """

    def run(self) -> None:
        statements = [statement for block in self.blocks.values() for statement in block.body]
        self.uses = Counter(var.name for statement in statements for var in read_by(statement))
        self.flags: dict[str, Any] = {}
        self.junction_keys = {  # A junction reads its tuple of variables, and keeps no reference to them.
            call.args[-1].name
            for block in self.blocks.values()
            for call in block.find_exprs("call")
            if global_name(self.definition(call.func)) == "po_junction"
        }
        self.dicts: set[str] = set()  # The variables that are known to hold one.
        for _ in range(2):  # The second round finds copies.
            self.dicts |= {name for name, found in self.definitions.items() if any(map(self.is_dict, found))}
        for statement in filter(self.change_by, statements):
            var = self.owner(statement.target)
            if var.is_temp or not any(map(self.is_new, self.definitions[var.name])):
                raise TypingError(_SHARED, loc=statement.loc)
            self.flags[var.name] = var.scope.get_or_define(f"{var.name}_is_unshared", var.loc)
        if self.flags:
            super().run()

    def is_dict(self, value: Any) -> bool:
        if isinstance(value := self.definition(value), ir.Arg):
            return isinstance(self.state.args[value.index], LookupType)
        source = self.copied(value)
        return self.makes_dict(value) or (source is not None and self.owner(source).name in self.dicts)

    def makes_dict(self, value: Any) -> bool:
        return operation(value) == "build_map" or (
            operation(value) == "call" and any(self.known(value.func) is f for f in (dict, Counter, dict_of))
        )

    def change_by(self, statement: Any) -> tuple[Any, ...] | None:
        """If the statement is one to be turned: a function, and what it takes besides the object."""
        if isinstance(statement, ir.SetAttr):
            return field_assignment(statement.attr), statement.value
        if isinstance(statement, ir.SetItem) and type(key := self.known(statement.index)) is str:
            return item_assignment(key), statement.index, statement.value
        if isinstance(statement, ir.SetItem) and self.owner(statement.target).name in self.dicts:
            return stored, statement.index, statement.value
        return None

    def owner(self, var: Any) -> Any:
        """The variable for which a temporary stands."""
        while var.is_temp and len(found := self.definitions[var.name]) == 1:
            if not (isinstance(found[0], ir.Var) or self.is_method(found[0])):
                break
            var = getattr(found[0], "value", found[0])
        return var

    def is_new(self, value: Any) -> bool:
        if isinstance(value, ir.Var):
            found = self.definitions[value.name]
            return value.is_temp and self.uses[value.name] == 1 and all(map(self.is_new, found))
        if isinstance(value, ir.Arg):
            return value.index == 1 and self.copies.owns_state(self.function)
        is_made = operation(value) == "call" and any(
            self.known(value.func) is cls for cls in self.copies.records
        )
        return is_made or self.makes_dict(value) or self.copied(value) is not None

    def copied(self, value: Any) -> Any:
        """The variable of which a call makes a copy, if it does."""
        if operation(value) != "call":
            return None
        if attribute_name(self.definition(value.func)) == "copy" and not value.args:
            return None if "copy" in self.copies.members else value.func
        return value.args[0] if value.args and any(self.known(value.func) is f for f in _COPYING) else None

    def is_kept_view(self, statement: Any) -> bool:
        """Whether this takes a dict's `values` or `items`, which follow it, other than to use them up at once."""
        call = statement.value
        if operation(call) != "call" or attribute_name(self.definition(call.func)) not in (
            "keys",
            "values",
            "items",
        ):
            return False
        users = (other for block in self.blocks.values() for other in block.find_exprs("call"))
        return not statement.target.is_temp or not any(
            self.known(other.func) in (sum, min, max, any, all, list, tuple, sorted)
            and statement.target in other.args
            for other in users
        )

    def edit(self, statement: Any) -> None:
        read = read_by(statement)
        if change := self.change_by(statement):
            var = self.owner(statement.target)
            function, *read = change
            self.new(self.call(_require_unshared, self.flags[var.name]))
            self.new(self.call(function, var, *read), var)
        else:
            self.body.append(statement)
        is_assign = isinstance(statement, ir.Assign)
        if statement.is_terminator or (is_assign and self.owner(statement.target) is not statement.target):
            return
        if is_assign and statement.target.name in self.junction_keys:
            return
        if is_assign and (source := self.copied(statement.value)):
            read.remove(source)
        for var in (var for var in read if self.owner(var).name in self.flags):
            flag = self.flags[self.owner(var).name]
            if is_assign and not self.is_kept_view(statement):
                owners = [self.definition(other) for other in read]
                lists = [
                    o.value if attribute_name(o) and id(o) in self.called else v for o, v in zip(owners, read)
                ]
                self.new(self.call(_still_unshared, flag, var, statement.target, *lists), flag)
            else:
                self.new(ir.Const(False, self.loc), flag)
        if is_assign and statement.target.name in self.flags:
            self.new(ir.Const(self.is_new(statement.value), self.loc), self.flags[statement.target.name])


@Operation
def _still_unshared(flag: Any, x: Any, result: Any, *operands: Any) -> Any:
    """The flag of `x` after an operation on it, whose result or list operands may have kept it."""
    lists = [part.dtype for kind in operands for part in parts(kind) if isinstance(part, types.List)]
    x = present(x)
    is_kept = any(
        isinstance(part, LookupType) if isinstance(x, LookupType) else class_of(part) is class_of(x)
        for kind in (result, *lists)
        for part in parts(kind)
    )
    return _no if is_kept else _first


@inline_jit
def _no(*args: Any) -> bool:
    return False


@inline_jit
def _first(*args: Any) -> Any:
    return args[0]
