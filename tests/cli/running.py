"""Running the command line inside the test process, where compiled code is already loaded."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple

from playout.cli.main import main


class Ran(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


def run(*arguments):
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        try:
            main(list(map(str, arguments)))
        except SystemExit as stop:
            return Ran(stop.code, out.getvalue(), err.getvalue())
