"""Monte Carlo methods (Sutton & Barto, chapter 5)."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from playout.runtime.hints import kept_apart, short_loops
from playout.runtime.jit import compiler, inlined, kernel
from playout.runtime.struct import Struct
from playout.stats.importance import ONE, Weight, as_float, plus, share, times_ratio
from playout.tabular.estimates import CELL, FORBIDDEN, Estimates
from playout.tabular.walk import END, Walk

if TYPE_CHECKING:
    from playout.runtime.simulator import Actor

CONTROL_CELL = CELL + [("last_seen", "i8"), ("weight", "f8"), ("exponent", "f8")]
"""`last_seen` is an episode's number. The other two are the mean importance weight."""

CONTROL_STATE = CELL + [("last_seen", "i8"), ("errors", "f8"), ("updates", "f4"), ("waiting", "u4")]
"""`share_error` keeps the sum of the `errors` of `waiting` updates, and how many `updates` came before."""

PREDICTION_CELL = CONTROL_CELL + [("m0", "f8"), ("m1", "f8"), ("m2", "f8")]
"""The sums of `share ** 2 * (return - value) ** k` over the returns, each with its share in `value`."""

UNTRIED = -1e300
"""Where off-policy control starts q. It learns only along greedy actions, so an untried one must not be greedy."""

_STEP = np.dtype(
    [
        *[(name, "u4") for name in ("row", "action")],
        *[(name, "f8") for name in ("reward", "target", "behavior")],
        *[(name, "?") for name in ("counts_for_v", "counts_for_q")],
    ],
    align=True,
)
_STEPS_PER_STATE = 100  # An episode with more than this for each of its states is going round in circles.
_LEAD_PER_STATE = 32  # The longest directed lead, in steps for each state met.
_SHIFT_PERIOD = 16  # A state's estimates shift after so many updates, or one for each action if that is more.
_SHIFT_DELAY, _LARGEST_SHIFT = 100.0, 0.1
_OWN_STARTS = 0.25  # Under exploring starts, the share of ordinary episodes, which find the first states.


class UncoveredError(Exception):
    """The behavior policy never takes the action `episode.uncovered` in the simulator's state."""


class Episode(Struct):
    """The episode so far, and how its returns are to be used.

    `whole[0]` is the estimate of the value from the start. `stale[:n_stale]` are the rows that await improvement.
    A directed episode begins with a `lead` of so many directed actions, of which the last is an exploring start.
    """

    number: int

    def __init__(
        self,
        *,
        first_visits: bool,
        weighted: bool,
        exploring_starts: bool,
        improve_every: int,
        cuts_loops: bool,
        shares_errors: bool,
    ) -> None:
        super().__init__(
            steps=np.zeros(64, _STEP),
            length=0,
            number=1,
            n_states=0,
            forced=False,
            lead=0,
            first_visits=first_visits,
            weighted=weighted,
            exploring_starts=exploring_starts,
            improve_every=improve_every,
            cuts_loops=cuts_loops,
            shares_errors=shares_errors,
            whole=np.zeros(1, np.dtype(PREDICTION_CELL, align=True)),
            stale=np.zeros(0, np.uint32),
            is_stale=np.zeros(0, np.bool_),
            n_stale=0,
            uncovered=0,
            weight_sums=np.zeros(4),
        )

    @inlined
    def current(self, walk: Walk, table: Estimates) -> np.uint64:
        """The row to act in. An exploring start is any state met so far, and its action is `forced`."""
        if walk.age == 0:
            self.forced = self.exploring_starts and table.met > 0 and not table.rng.flip(_OWN_STARTS)
            if self.forced:
                walk.begin_at(table.rng.below(walk.index.size))
                table.meet(walk)
                table.read_schedules(walk)
                return np.uint64(walk.row)
        return table.current(walk)

    @inlined
    def draw_lead(self, walk: Walk, table: Estimates) -> None:
        """Choose the lead's length, evenly on a log scale, since nothing says how deep the problem is."""
        self.lead = 0
        if table.directed.in_episode:
            longest = min(walk.limit, _LEAD_PER_STATE * table.met)
            self.lead = int((longest + 1.0) ** table.rng.unit())

    @inlined
    def take(self, walk: Walk, table: Estimates, action: int, target: float, behavior: float) -> bool:
        """Take an action that has these probabilities, note the step, and return whether the episode is over."""
        row = np.uint64(walk.row)
        step, state, pair = (
            self.steps[np.uint64(self.length)],
            table.states[row],
            table.pairs[row, np.uint64(action)],
        )
        step.row, step.action, step.target, step.behavior = row, action, target, behavior
        step.counts_for_q = pair.last_seen != self.number or not self.first_visits
        step.counts_for_v, pair.last_seen = False, self.number
        if self.length or not self.forced:  # A forced action says nothing of the policy's own.
            step.counts_for_v = state.last_seen != self.number or not self.first_visits
            self.n_states += state.last_seen != self.number
            state.last_seen = self.number
        if self.cuts_loops:
            walk.cut_at(min(walk.limit, self.lead + _STEPS_PER_STATE * (self.n_states + 1)))
        self.length += 1
        if self.length == len(self.steps):
            walk.stop = 0
        step.reward, over = table.take(walk, action)
        return over

    @inlined
    def count_weight(self, weight: Weight) -> None:
        """Add a whole episode's importance weight, and its square, to their sums."""
        sums = self.weight_sums
        sums[0], sums[1] = plus((sums[0], sums[1]), weight)
        sums[2], sums[3] = plus((sums[2], sums[3]), (weight[0] ** 2, 2 * weight[1]))

    def effective_episodes(self) -> float:
        """How many equal weights would give as steady a mean (Kish's effective sample size)."""
        total, exponent, *squares = self.weight_sums.tolist()
        return share((total**2, 2 * exponent), tuple(squares))

    @inlined
    def clear(self) -> None:
        self.length, self.n_states, self.number = 0, 0, self.number + 1


@kernel
def prediction(walk: Walk, table: Estimates, episode: Episode, policy: Actor, behavior: Actor | None) -> None:
    """Estimate v and q from the policy's own episodes (sections 5.1 and 5.2) or from another's (5.5 and 5.6)."""
    short_loops()
    while walk.running():
        state = episode.current(walk, table)
        target = chance = 1.0
        if walk.age == 0:
            table.states[state].starts += not episode.forced
            policy.begin(walk.seed, walk.clock.episodes)
            if behavior is not None:
                behavior.begin(walk.seed, walk.clock.episodes)
        if episode.forced and walk.age == 0:
            action = table.any_action(state)
        elif behavior is None:
            action = policy.act(walk.time())
        else:
            policy.fill_probabilities(walk.time())
            action = draw(behavior, walk)
            for other in range(len(policy.probabilities)):
                if policy.probabilities[other] > 0:
                    require_coverage(episode, behavior, other)
            target, chance = policy.probabilities[action], behavior.probabilities[action]
        if not episode.take(walk, table, action, target, chance):
            continue

        gain, weight = 0.0 if walk.row == END else table.states[walk.row].value, ONE
        for t in range(episode.length - 1, -1, -1):
            step = episode.steps[np.uint64(t)]
            gain = step.reward + table.discount * gain
            if step.counts_for_q:  # The action is given, so its own ratio is left out.
                average_with_error(table, episode, table.pairs[step.row, step.action], gain, weight, behavior)
            if behavior is not None:
                weight = times_ratio(weight, step.target, step.behavior)
            if step.counts_for_v:
                average_with_error(table, episode, table.states[step.row], gain, weight, behavior)
        if not episode.forced:
            average_with_error(table, episode, episode.whole[0], gain, weight, behavior)
            if behavior is not None:
                episode.count_weight(weight)
        episode.clear()


@kernel
def control(walk: Walk, table: Estimates, episode: Episode, behavior: Actor | None) -> None:
    """Monte Carlo control: with exploring starts (section 5.3), epsilon-soft (5.4) or off-policy (5.7)."""
    short_loops()
    while walk.running():
        state = episode.current(walk, table)
        chance = 1.0
        if walk.age == 0:
            episode.draw_lead(walk, table)
            if behavior is not None:
                behavior.begin(walk.seed, walk.clock.episodes)
        if episode.forced and walk.age == 0:
            action = table.any_action(state)
        elif walk.age < episode.lead:
            action = table.directed.act(state, table.pairs[state])
            if walk.age + 1 < episode.lead:  # What follows it is not the policy's, so it gets no return.
                table.take(walk, action)
                continue
        elif behavior is None:
            table.directed.arrive(state, table.pairs[state])
            action = table.epsilon_greedy(state)
        else:
            action = draw(behavior, walk)
            for other in range(len(behavior.probabilities)):
                if table.pairs[state, other].value != FORBIDDEN:
                    require_coverage(episode, behavior, other)
            chance = behavior.probabilities[action]
        if not episode.take(walk, table, action, 1.0, chance):
            continue

        episode_return, tolls, weight = 0.0, 0.0, ONE
        if walk.row != END and table.states[walk.row].value != UNTRIED:
            episode_return, tolls = table.expected(np.uint64(walk.row)), table.greedy_tolls(walk.row)
        next_row = walk.row
        for t in range(episode.length - 1, -1, -1):
            step = episode.steps[np.uint64(t)]
            row, toll = np.uint64(step.row), table.ties.toll(step.reward, next_row, episode_return)
            episode_return = step.reward - toll + table.discount * episode_return
            tolls, next_row = tolls + toll, step.row
            if step.counts_for_q:
                q = table.pairs[row, step.action]
                step_size, error = average(table, episode, q, episode_return, weight, behavior)
                scale = 1.0 if episode.weighted or behavior is None else min(as_float(weight), 1e150)
                table.learn_tolls(row, np.uint64(step.action), scale * tolls, step_size, error)
                if episode.improve_every == 1:
                    table.improve(row, np.uint64(step.action))
                elif not episode.is_stale[row]:
                    episode.is_stale[row], episode.stale[episode.n_stale] = True, row
                    episode.n_stale += 1
                if (
                    episode.shares_errors and q.visits > 1
                ):  # A first error says only how far off `initial` was.
                    share_error(walk, table, row, error)
            if behavior is not None:
                weight = times_ratio(weight, 1.0 * (step.action == table.states[row].greedy), step.behavior)
                if weight[0] == 0 and episode.weighted:
                    break
        if episode.n_stale and episode.number % episode.improve_every == 0:
            for row in episode.stale[: episode.n_stale]:
                table.choose_greedy(np.uint64(row))
                episode.is_stale[row] = False
            episode.n_stale = 0
        episode.clear()


@inlined
def share_error(walk: Walk, table: Estimates, row: np.uint64, error: float) -> None:
    """Move all of a state's estimates by a small share of one's error, which keeps their differences.

    As exploration falls the returns all rise, and the values of seldom tried actions would be left behind.
    """
    state = table.states[row]
    state.errors += error
    state.waiting += 1
    if state.waiting >= max(state.n_allowed, _SHIFT_PERIOD):
        shift_state(table, row, walk.clock.progress())


@compiler(_nrt=False)
def shift_state(table: Estimates, row: np.uint64, progress: float) -> None:
    """The share of the Nth error is `_SHIFT_DELAY` / N, falling to 1 / N over the run."""
    kept_apart()
    state, q = table.states[row], table.pairs[row]
    state.updates += state.waiting
    fraction = min(max(_SHIFT_DELAY * (1 - progress), 1.0) / state.updates, _LARGEST_SHIFT)
    shift = state.errors * fraction / (1 + fraction * state.waiting)  # Never more than the mean error.
    for action in range(len(q)):
        q[action].value += shift
    state.value += shift
    state.rival += shift
    state.errors, state.waiting = 0.0, 0


@inlined
def draw(behavior: Actor, walk: Walk) -> int:
    """An action from a policy whose `probabilities` are needed too."""
    behavior.fill_probabilities(walk.time())
    return behavior.rng.pick(behavior.probabilities)


@inlined
def require_coverage(episode: Episode, behavior: Actor, action: int) -> None:
    if behavior.probabilities[action] == 0:
        episode.uncovered = action
        raise UncoveredError


@inlined
def average(
    table: Estimates, episode: Episode, cell: Any, gain: float, weight: Weight, behavior: Actor | None
) -> tuple[float, float]:
    """Average a return into an estimate. Return its share in the average, and how far it lay from the old one.

    Ordinary importance sampling scales the return by its weight, so a weight of 0 counts. Weighted sampling scales
    the step instead, by the weight over the mean weight.
    """
    if behavior is not None and episode.weighted and weight[0] == 0:
        return 0.0, 0.0
    step = table.visit(cell)
    if behavior is not None:
        if cell.value == UNTRIED:
            cell.value = 0.0
        if episode.weighted:
            mean = weight if cell.visits == 1 else (cell.weight, cell.exponent)
            weight = times_ratio(weight, step, 1.0)
            cell.weight, cell.exponent = mean = plus(times_ratio(mean, 1 - step, 1.0), weight)
            step = share(weight, mean)
        else:
            gain = max(min(gain * as_float(weight), 1e299), -1e299)
    error = gain - cell.value
    cell.value += step * error
    return step, error


@inlined
def average_with_error(
    table: Estimates, episode: Episode, cell: Any, gain: float, weight: Weight, behavior: Actor | None
) -> None:
    """`average`, keeping the sums from which `standard_errors` follow."""
    step, error = average(table, episode, cell, gain, weight, behavior)
    kept, shift, left = (1 - step) ** 2, step * error, (1 - step) * error
    cell.m2 = kept * (cell.m2 - 2 * shift * cell.m1 + shift * shift * cell.m0) + (step * left) ** 2
    cell.m1 = kept * (cell.m1 - shift * cell.m0) + step * step * left
    cell.m0 = kept * cell.m0 + step * step


def standard_errors(cells: np.ndarray) -> np.ndarray:
    """Of weighted means of independent returns; `s / sqrt(N)` if the weights are equal. NaN for a single return."""
    with np.errstate(all="ignore"):
        return np.where(cells["visits"] > 1, np.sqrt(np.maximum(cells["m2"], 0) / (1 - cells["m0"])), np.nan)
