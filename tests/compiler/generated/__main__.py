"""The long run: `python -m tests.compiler.generated FIRST LAST` compares the programs of these seeds, and counts."""

import argparse
import faulthandler
import multiprocessing
import os
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

from tests.compiler.generated import writer
from tests.compiler.generated.comparison import CALLS, Verdict, batches, compare

_SECONDS_PER_BATCH = 1200


def verdicts(waiting, folder):
    """Compare each batch in another process, so that a crash or an endless loop is a verdict too."""
    while waiting:
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
            while waiting:
                batch = waiting.pop(0)
                try:
                    yield pool.submit(_compare_in_time, batch, folder).result()
                except BrokenProcessPool:
                    if len(batch) == 1:
                        yield [Verdict(batch[0], "differing", "It crashed or did not end.")]
                    else:
                        waiting[:0] = [[seed] for seed in batch]
                    break


def _compare_in_time(batch, folder):
    faulthandler.dump_traceback_later(_SECONDS_PER_BATCH, exit=True)
    return compare(batch, folder)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("last", type=int)
    options = parser.parse_args()
    sys.set_int_max_str_digits(0)  # States are compared as text, and a program may make a huge int.
    counts, compiled_calls = Counter(compiled=0, interpreted=0, differing=0), 0
    with tempfile.TemporaryDirectory() as folder:
        os.environ["PLAYOUT_CACHE"] = folder
        for found in verdicts(batches(range(options.first, options.last + 1)), Path(folder)):
            for verdict in found:
                counts[verdict.outcome] += 1
                compiled_calls += verdict.compiled_calls
                if verdict.outcome != "compiled":
                    print(f"Seed {verdict.seed} is {verdict.outcome}. {verdict.detail}")
                if verdict.outcome == "differing":
                    print(writer.program(verdict.seed))
            outcomes = ", ".join(f"{count} {outcome}" for outcome, count in counts.items())
            calls = f"{compiled_calls} of {CALLS * counts['compiled']} calls stayed in compiled code"
            print(f"{counts.total()} programs: {outcomes}; {calls}.", flush=True)
    return 1 if counts["differing"] else 0


if __name__ == "__main__":
    raise SystemExit(main())
