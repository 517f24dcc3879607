"""Building pieces of syntax tree, and turning `match` on tuples and classes, which Numba lacks, into `if`."""

import ast
from typing import Any


def filled(source: str, place: ast.AST, **parts: Any) -> list[Any]:
    """Statements at the line of `place`, with expressions in place of some names."""

    class Fill(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> Any:
            return parts.get(node.id, node)

    tree = ast.parse(source)
    for node in ast.walk(tree):
        ast.copy_location(node, place)
    return Fill().visit(tree).body


def expression(source: str, place: ast.AST, **parts: Any) -> Any:
    return filled(source, place, **parts)[0].value


def defined(name: str, parameters: Any, body: list[Any]) -> Any:
    function: Any = ast.parse(f"def {name}({', '.join(parameters)}): pass").body[0]
    function.body = body
    return function


def without_match(node: ast.Match) -> Any:
    """Statements that do the same, or `node` if it needs none or has a pattern that is not covered."""
    patterns = [part for case in node.cases for part in ast.walk(case.pattern)]
    if any(isinstance(part, ast.MatchStar | ast.MatchMapping) for part in patterns) or not any(
        isinstance(part, ast.MatchSequence | ast.MatchClass) for part in patterns
    ):
        return node
    subject, rest = f"po_subject_{node.lineno}", list[Any]()
    for case in reversed(node.cases):
        tests = [*_tests(case.pattern, subject), *[case.guard] * bool(case.guard)]
        rest = (
            [ast.copy_location(ast.If(_joined(ast.And(), tests), case.body, rest), case.pattern)]
            if tests
            else case.body
        )
    return [*filled(f"{subject} = VALUE", node, VALUE=node.subject), *rest]


def _joined(operator: Any, tests: list[Any]) -> Any:
    return ast.BoolOp(operator, tests) if len(tests) > 1 else tests[0] if tests else ast.Constant(True)


def _tests(pattern: Any, x: str) -> list[Any]:
    """Conditions that all hold if the expression `x` matches, and that assign the pattern's names."""
    match pattern:
        case ast.MatchValue(value):
            return [expression(f"{x} == VALUE", pattern, VALUE=value)]
        case ast.MatchSingleton(value):
            return [expression(f"{x} is {value}", pattern)]
        case ast.MatchOr(options):
            return [_joined(ast.Or(), [_joined(ast.And(), _tests(option, x)) for option in options])]
        case ast.MatchSequence(items):
            shape = f"isinstance({x}, (tuple, list)) and len({x}) == {len(items)}"
            parts = {f"{x}[{i}]": item for i, item in enumerate(items)}
        case ast.MatchClass(cls, items, names, named):
            shape = f"isinstance({x}, {ast.unparse(cls)})"
            parts = {f"po_matched({x})[{i}]": item for i, item in enumerate(items)}
            parts |= {f"{x}.{name}": item for name, item in zip(names, named)}
        case _:
            inner = _tests(pattern.pattern, x) if pattern.pattern else []
            return (
                inner + [expression(f"(({pattern.name} := {x}), True)[1]", pattern)]
                if pattern.name
                else inner
            )
    return [
        expression(shape, pattern),
        *(test for part, item in parts.items() for test in _tests(item, part)),
    ]
