"""What the tabular methods do when they are told nothing. docs/learning.md has the measurements behind it."""

from playout.problems.objective import Objective, steps_until
from playout.tabular.rates import Rate
from playout.training.schedules import Linear, PerVisit, Schedule, ramp

SAMPLE_AVERAGE = Rate(ramp(1.0), power=1.0)
PREDICTION_STEP = Rate(ramp(Linear(1, 0)), power=0.5, floor=1.0)
"""Sample averages would keep the early targets, which came from the initial values, for too long."""

PREDICTION_SPANS = 4.0
"""A reward takes about H updates to reach the states H steps before it. So where returns span H steps, a step is
also at least `cH / (cH + N)`, which makes the initial error fall as `N ** -c` (Wainwright 2019). This is c.
"""

PREDICTION_HOPS, LONGEST_HOP = 128.0, 1024
"""Steps large enough for that also bias the values, by about H / N in all. So by default n is H over this number."""

MONTE_CARLO_STEP = Rate(ramp(Linear(1, 0)), power=1.0, delay=8.0, floor=1.0)
"""Later returns weigh more, since the earlier ones came from worse policies."""

LOOPING_STEP = MONTE_CARLO_STEP._replace(delay=30.0)
"""Under exploring starts early policies loop, and with no discount their returns are worse still."""

OFF_POLICY_EPSILON = Rate(ramp(Linear(1, 0.1, 0.25)))
NEVER = Rate(ramp(0.0))

PATIENCE = 1000
"""The age from which an episode that nothing would cut may become a directed one."""

SHORT, SHORT_EXPLORING = 0.005, 0.1
"""The discount at which most episodes of control are cut, so that experience goes where the objective has its weight.

An exploring start tries just one new action, so its episodes are shorter still.
"""

STRETCHES, PREDICTION_STRETCHES = 1000, 50
"""Into how many episodes a long run under `average` is cut. Each new start biases the gain until the values settle."""

LONGEST_EPISODE = 1_000_000
_NEGLIGIBLE = 1e-6


def rate(schedule: Schedule | None, default: Rate) -> Rate:
    if isinstance(schedule, PerVisit):
        return Rate(ramp(1.0), float(schedule.power))
    return default if schedule is None else Rate(ramp(schedule))


def sarsa_epsilon(n_actions: int) -> Rate:
    """It falls sooner in the states that are often met, whose exploration would distort the others' values.

    It reaches 0 well before the end, which leaves the values time to become those of the greedy policy.
    """
    return Rate(ramp(Linear(1, 0, 0.7)), power=0.25, delay=25.0 * n_actions)


def monte_carlo_epsilon(n_actions: int) -> Rate:
    """A whole return bears the cost of every later try, so it falls faster than Sarsa's.

    But returns are noisy, and many actions lie closer together than few, so each of many needs far more tries.
    """
    return Rate(ramp(Linear(1, 0)), power=0.5, delay=n_actions * max(25.0, 2.0 * n_actions**2))


def episode_limit(objective: Objective, discount: float, stretch: int = 0) -> int:
    """The age at which to cut an episode that may never end, time limits aside. `stretch` is for an average."""
    if objective.horizon:
        return objective.horizon
    if discount == 1 and not objective.average:
        return LONGEST_EPISODE
    felt = steps_until(_NEGLIGIBLE, discount) if discount < 1 else 0
    return min(max(1000, felt, stretch * objective.average), LONGEST_EPISODE)
