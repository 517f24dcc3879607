"""Making a user's model or function ready to run.

`program` does so for a model, and `policy` and `function` for functions of the state. Their steps, in order:

1. `scan` finds the code and data that the user's methods reach, and `purity` refuses hidden state and randomness.
2. `trial_run` walks through the model in the interpreter, which shows the layout of its states.
3. `copies` and `freeze` make functions and data that Numba can compile, with the help of `passes` and `language`.
4. `build` compiles entry points around them, which read and write states through `encoding`. An entry point is a
   function that a kernel calls through a pointer. Any call that fails in it falls back on the interpreter.
5. `trial_run` replays its walk on the compiled code, which must agree.

Throughout, a variable called `kind` holds a Numba type.
"""
