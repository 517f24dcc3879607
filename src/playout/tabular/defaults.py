"""What the tabular methods do when they are told nothing. docs/learning.md has the measurements behind it."""

import math

from playout.problems.objective import Objective
from playout.tabular.estimates import Rate
from playout.training.schedules import Linear, PerVisit, Schedule, ramp

SAMPLE_AVERAGE = Rate(ramp(1.0), power=1.0)
PREDICTION_STEP = Rate(ramp(Linear(1, 0)), power=0.5, floor=1.0)
"""Sample averages would keep the early targets, which came from the initial values, for too long."""

PREDICTION_SPANS = 4.0
"""A reward takes about H updates to reach the states H steps before it. So where returns span H steps, a step is
also at least `cH / (cH + N)`, which makes the initial error fall as `N ** -c` (Wainwright 2019). This is c.
"""

MONTE_CARLO_STEP = Rate(ramp(Linear(1, 0)), power=1.0, delay=30.0, floor=1.0)
"""Later returns weigh more, since the earlier ones came from worse policies."""

OFF_POLICY_EPSILON = Rate(ramp(Linear(1, 0.1, 0.5)))
NEVER = Rate(ramp(0.0))

TD_LEAK, MONTE_CARLO_LEAK, NO_LEAK = (0.12, 10.0), (0.1, 0.0), (0.0, 0.0)
"""At discount 1, a step that pays nothing is discounted a little, by two parts that shrink with the noise in q.

Without the lasting part, going round in circles looks as good as finishing. The early part, gone by the end, drains
the optimism that maximising over young estimates leaves behind.
"""

LONGEST_EPISODE = 1_000_000
_NEGLIGIBLE = 1e-6


def rate(schedule: Schedule | None, default: Rate) -> Rate:
    if isinstance(schedule, PerVisit):
        return Rate(ramp(1.0), float(schedule.power))
    return default if schedule is None else Rate(ramp(schedule))


def on_policy_epsilon(n_actions: int) -> Rate:
    """It falls sooner in the states that are often met, whose exploration would distort the others' values."""
    return Rate(ramp(Linear(1, 0)), power=0.5, delay=25.0 * n_actions)


def monte_carlo_epsilon(n_actions: int) -> Rate:
    """Whole returns are noisy, and many actions lie closer together than few, so each then needs more tries."""
    return on_policy_epsilon(n_actions)._replace(delay=n_actions * max(25.0, 6.0 * n_actions))


def episode_limit(objective: Objective, discount: float, steps: int | None) -> int:
    """The age at which to cut an episode that may never end, in a run of so many steps. It ignores a time limit."""
    if objective.horizon:
        return objective.horizon
    if discount == 1 and not objective.average:
        return LONGEST_EPISODE
    felt = math.log(_NEGLIGIBLE) / math.log(discount) if 0 < discount < 1 else 0
    return min(max(1000, math.ceil(felt), (steps or 0) // 1000 * objective.average), LONGEST_EPISODE)
