"""Junctions: places in a model's code at which runs with different draws may come together.

What a run does after a junction depends only on the variables that are live there. So exact methods need to list the
rest only once for each value of those variables, and can tell when a loop that draws again is back where it began.

`liveness` finds the variables, and `marking` puts calls into a function's source that report them. `keys` is what
those calls do in compiled code, and `interpreted` in the interpreter.
"""
