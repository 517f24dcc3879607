"""How often the 95% intervals of `po.evaluate_log` hold the exact value, and how wide they are.

`python -m benchmarks.log_coverage 1000` makes that many logs per scenario, in place of 100. The columns are
the value and the difference given the policy, the value given only a column of its probabilities, the value and
the difference with counted logging probabilities, and the usual t interval of per-decision sampling.
"""

import sys

import numpy as np

from tests.offline.coverage_study import KINDS, scenario
from tests.offline.worlds import sepsis, worlds

DISTANCES = {"near": 0.1, "far": 0.9, "best": 1.0}
SIZES = 30, 300, 3000
TARGET = 0.93


def main(logs=100):
    print(
        f"Coverage % (mean width) over {logs:,} logs\n{'':39}" + "".join(f"{kind[:16]:>17}" for kind in KINDS)
    )
    coverages = []
    for world in *worlds(), sepsis():
        for distance, share in DISTANCES.items():
            for episodes in SIZES:
                coverage, width = scenario(world, share, episodes, logs)
                cells = (f"{100 * c:.1f} ({w:.3g})".rjust(17) for c, w in zip(coverage, width))
                print(f"{world.name:28} {distance:4} {episodes:5}{''.join(cells)}", flush=True)
                coverages.append(coverage)
    print(f"{'lowest':39}" + "".join(f"{100 * c:17.1f}" for c in np.min(coverages, 0)))
    counts = np.sum(np.array(coverages) >= TARGET, 0)
    print(
        f"{f'scenarios of {len(coverages)} at {TARGET:.0%} or more':39}"
        + "".join(f"{count:17}" for count in counts)
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
