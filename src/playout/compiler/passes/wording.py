"""Turning a reason why code does not compile into the user's words, with what to write instead."""

import re

_INNER = r"([^()]*)"
_TYPES = {
    r"<iv=[^>]*>": "",
    r"Literal\[(\w+)\]\([^()]*\)": r"\1",
    r"Symbol\(([\w.<>]+)\)(=-?\d+)?": r"\1",
    r"\b(?:readonly )?array\((\w+), (\d)d, \w\)": r"\2-d array of \1",
    r"(list of \w+) \([CA]\)": r"\1",
    r"ListAsTuple\(\)": "[]",
    rf"ListAsTuple\({_INNER}\)": r"list[\1]",
    rf"OptionalType\({_INNER}\)": r"\1 or None",
    rf"\b(?:Uni)?Tuple\({_INNER}\)": r"tuple[\1]",
    rf"\blist\((?=[^)]){_INNER}\)": r"list[\1]",
    r"(?<!np\.)(?<!array of )(?<!use )\b(int|float)64\b": r"\1",
    r"\b(unicode_type|string)\b(?=[,\])]|$)": "str",
    r"\bnone\b": "None",
    r"\b_ (\S+|is not) _": r"\1",
    r"\b_\[_\] = _": "assignment to an item",
    r"\b_\[_\]": "indexing",
    r"\b(static_)?getitem\(": "indexing(",
}
"""Numba's names for types and operations, and Python's. Inner types are rewritten first."""

_ADVICE = {
    r"no try statement": "test for the case with `if`",
    r"calls itself": "write a loop, with a list for the work that is left",
    r"a generator here": "return a list, or write [...] around the expression",
    r"empty list is to hold": "fill it with append() in the function that makes it",
    r"sometimes .+ and sometimes": "give each kind of value a variable of its own",
    r"returns unlike things": "return values of one kind, or None",
    r"goes over unlike things": "unpack the tuple, or make its items alike",
    r"inner function that uses outer": "pass those variables as arguments",
    r"defaultdict|setdefault": "use a plain dict, and write d[key] = d.get(key, 0) + 1",
    r"heap\w+|nlargest|nsmallest": "keep a list, and use min() or sorted()",
    r"combinations|permutations": "list them once in __init__, or write nested loops",
    r"\b(chain|islice|groupby|reduce|filter|takewhile)\b": "write a loop or a comprehension",
    r"partition": "use np.sort or np.argsort",
    r"\bprint\b": "take it out, or call the method yourself to debug it",
    r"\b(getattr|setattr|hasattr)\b": "name the field, or keep such values in a tuple or a dict",
    r"\.(upper|lower|split|strip|format)\b|FORMAT_|writes out only": "keep the parts in a tuple",
    r"IMPORT_": "import at the top of the file",
    r"cannot use \w|no np\.": "work it out in __init__ or in a property, or write it as a loop",
}
_LONGEST = 200


def in_users_words(reason: str) -> str:
    """The reason as one sentence, which ends with advice if there is any to give."""
    before = None
    while before != (before := reason):
        for pattern, words in _TYPES.items():
            reason = re.sub(pattern, words, reason)
    advice = next((advice for pattern, advice in _ADVICE.items() if re.search(pattern, reason)), None)
    has_advice = "; " in reason
    reason = reason[:_LONGEST].rstrip(".")
    return f"{reason}; {advice}." if advice and not has_advice else f"{reason}."
