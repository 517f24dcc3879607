"""Refusing the members of a user's subclass of a method that would have no effect."""

import inspect
from types import CodeType
from typing import Any

from playout.compiler.user_code import all_codes
from playout.errors import PlayoutError


def refuse_ignored_members(subclass: type) -> None:
    """Raise if `subclass` hides an option behind a class attribute, or defines a function that nothing calls."""
    bases = [base for base in subclass.__mro__ if base.__module__.startswith("playout.")]
    if bases[0] is subclass:
        return
    parent = bases[0]
    users = [base for base in reversed(subclass.__mro__) if base not in parent.__mro__]
    members = {name: member for base in users for name, member in vars(base).items()}
    if "learner" in members or "predictor" in members:  # A learner of the user's own may use anything.
        return

    options = getattr(subclass, "__dataclass_fields__", {})
    for name in sorted(members.keys() & options.keys()):
        if members[name] is not options[name].default:
            raise PlayoutError(
                f"{subclass.__name__}.{name} would be ignored, since {name} is an option. "
                f"Write po.{parent.__name__}({name}=...); a rate that changes can be a po.Linear."
            )

    functions = {name: code for name, member in members.items() if (code := _code_of(member))}
    called = [name for name in functions if hasattr(parent, name) or name.startswith("__")]
    for name in called:  # The list grows as it is read.
        mentioned = {mention for code in all_codes(functions[name]) for mention in code.co_names}
        called.extend(mentioned & functions.keys() - set(called))
    for name in functions:
        if name not in called:
            raise PlayoutError(
                f"Nothing calls {subclass.__name__}.{name}: po.{parent.__name__} runs a compiled loop, which a "
                f"subclass cannot change. Set its options instead ({', '.join(options)}). For an update rule of your "
                "own, subclass po.Agent. Make a mere helper a plain function."
            )


def _code_of(member: Any) -> CodeType | None:
    function = member.fget if isinstance(member, property) else getattr(member, "__func__", member)
    return getattr(inspect.unwrap(function), "__code__", None) if callable(function) else None
