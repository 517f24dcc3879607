"""Run the named benchmarks, or all. Each module here has a `main()`, but for the harness and `_helpers`.

`name.part` runs one function of a benchmark, as in `simulators.tiny`.
"""

import argparse
import pkgutil
import subprocess
import sys
from pathlib import Path

from benchmarks.harness import ROOT, clean_environment

modules = pkgutil.iter_modules([str(Path(__file__).parent)])
known = [name for _, name, package in modules if not (package or name == "harness" or name.startswith("_"))]

parser = argparse.ArgumentParser("python -m benchmarks", description="Time playout beside its peers.")
parser.add_argument("names", nargs="*", metavar="name", help=f"{', '.join(known)} (default: all)")
names = parser.parse_args().names or known
if unknown := sorted({name.partition(".")[0] for name in names} - set(known)):
    parser.error(f"no benchmark is called {', '.join(unknown)}; choose from {', '.join(known)}")

failed = []
for name in names:
    print(f"\n# {name}", flush=True)
    # A process each, so that none inherits another's threads, memory or BLAS settings.
    module, _, part = name.partition(".")
    command = [sys.executable, "-c", f"from benchmarks import {module}; {module}.{part or 'main'}()"]
    if subprocess.run(command, cwd=ROOT, env=clean_environment()).returncode:
        failed.append(name)
sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
