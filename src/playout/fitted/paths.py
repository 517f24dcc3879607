"""Following the policy along many paths, and looking ahead from every state on the way."""

import numpy as np

from playout.fitted.lookahead import Lookahead
from playout.fitted.strata import Draws
from playout.networks.action_tree import MAX_OPTIONS, ROOT
from playout.networks.actor_critic import ActorCritic
from playout.problems.episode import Episode
from playout.runtime.index import copy_words, same_words
from playout.runtime.jit import inlined, kernel
from playout.runtime.random import Random
from playout.runtime.struct import Struct

_EXPLORING_STREAM, _PATH_STREAM = 2, 3
_EPSILONS = (
    0.02,
    0.6,
)  # Of the first path and the last. Some must reach the states that the greedy policy does.


class Paths(Struct):
    """Where each of `count` paths has got to in its episode, and how it is to go on in this `round`."""

    round: int

    def __init__(self, count: int, width: int, seed: int) -> None:
        super().__init__(
            states=np.zeros((count, width), np.int64),
            steps=np.zeros(count, np.int64),
            totals=np.zeros(count),
            weights=np.zeros(count),
            under_way=np.zeros(count, bool),
            numbers=np.zeros(count, np.int64),  # The most random numbers that one of its steps has taken.
            has_ended=np.zeros(count, bool),  # Whether its look-ahead has ever met a `done`.
            restart_probabilities=np.zeros(count),  # In each step.
            epsilons=np.geomspace(*_EPSILONS, count),  # How often it explores.
            margin=np.inf,  # The lead in one look-ahead at which an action overrules the greedy one.
            round=0,
            seed=seed,
        )


class Batch(Struct):
    """What one round found. Each array has a row for every path, and in it an entry for every step.

    Attributes
    ----------
    inputs
        What the advantage network read: the state, and the choices that came before the one that was examined.
    values, residuals
        The state's value, less its baseline; and the greedy action's q-value less the whole value.
    traces
        Whether the next step's residual counts towards this one's value: not where the path stopped or explored.
    counts, outputs, q
        How many options were tried; their places among the network's outputs, its favourite first; their q-values.
    lengths, returns
        For an episode that stopped at this step. The length is 0 elsewhere.
    """

    def __init__(self, paths: int, steps: int, inputs: int, candidates: int) -> None:
        super().__init__(
            inputs=np.zeros((paths, steps, inputs), np.float32),
            values=np.zeros((paths, steps)),
            residuals=np.zeros((paths, steps)),
            traces=np.zeros((paths, steps)),
            counts=np.zeros((paths, steps), np.int64),
            outputs=np.zeros((paths, steps, candidates), np.int64),
            q=np.zeros((paths, steps, candidates)),
            lengths=np.zeros((paths, steps), np.int64),
            returns=np.zeros((paths, steps)),
            size=paths * steps,  # The steps to take, which are fewer at the end of a budget.
        )


class Explorer(Struct):
    """What one thread needs to follow paths. A path's results do not depend on which explorer follows it."""

    def __init__(
        self,
        lookahead: Lookahead,
        episode: Episode,
        candidates: int,
        draws: Draws,
        value_draws: Draws,
        time_limit: int,
    ) -> None:
        super().__init__(
            agent=lookahead.agent,
            lookahead=lookahead,
            episode=episode,
            rng=Random(0),
            draws=draws,
            value_draws=value_draws,
            children=np.zeros(MAX_OPTIONS, np.int64),
            actions=np.zeros(candidates, np.int64),
            greedy_q=np.zeros(1),
            time_limit=time_limit,
        )

    @inlined
    def take_up(self, paths: Paths, path: int) -> None:
        """Put the simulator, the episode and the random streams where this path needs them."""
        sim, episode = self.agent.reading.sim, self.episode
        number = paths.round * len(paths.states) + path
        self.rng.restart(paths.seed, _EXPLORING_STREAM, number)
        sim.rng.restart(paths.seed, _PATH_STREAM, number)
        sim.set_state(paths.states[path])
        episode.begin_at(paths.steps[path])
        episode.total = paths.totals[path]
        episode.weight = paths.weights[path]
        episode.under_way = paths.under_way[path]
        self.lookahead.numbers = paths.numbers[path]
        self.lookahead.has_ended = paths.has_ended[path]

    @inlined
    def put_down(self, paths: Paths, path: int) -> None:
        copy_words(paths.states[path], self.agent.reading.sim.state)
        paths.steps[path] = self.episode.step
        paths.totals[path] = self.episode.total
        paths.weights[path] = self.episode.weight
        paths.under_way[path] = self.episode.under_way
        paths.numbers[path] = self.lookahead.numbers
        paths.has_ended[path] = self.lookahead.has_ended


@kernel
def spread_out(explorer: Explorer, paths: Paths, most_steps: int) -> None:
    """Play each path at random for a different time, so that they are not all at one stage of an episode."""
    sim, episode = explorer.agent.reading.sim, explorer.episode
    for path in range(len(paths.states)):
        explorer.take_up(paths, path)
        for _ in range(explorer.rng.below(most_steps)):
            if not episode.under_way:
                episode.start(sim)
            sim.step_number = episode.step
            episode.take(sim, sim.random_action(explorer.rng))
        explorer.put_down(paths, path)


@kernel
def follow(explorer: Explorer, paths: Paths, batch: Batch, first: int, last: int) -> None:
    """Take this round's steps on the paths from `first` up to `last`, and fill their rows of the batch."""
    agent, episode, lookahead = explorer.agent, explorer.episode, explorer.lookahead
    sim, tree = agent.reading.sim, agent.tree
    length = batch.values.shape[1]
    for path in range(first, last):
        explorer.take_up(paths, path)
        for t in range(min(length, batch.size - path * length)):
            if not episode.under_way:
                episode.start(sim)
            rng_position = sim.rng.position
            lookahead.remember(episode.step)
            value = agent.state_value(episode.step)
            agent.look(episode.step)
            greedy = agent.greedy(ROOT)
            action = greedy
            if explorer.rng.flip(paths.epsilons[path]):
                action = tree.action(_descend(explorer, tree.depth, explorer.rng.below(tree.depth)))

            # Improvement: one choice has its options compared. At times an earlier choice strays from the best.
            level = explorer.rng.below(tree.depth)
            node = _descend(explorer, level, explorer.rng.below(2 * level + 1))
            _compare_options(explorer, node, batch, path, t)
            if explorer.actions[0] == greedy:
                greedy = explorer.actions[
                    _clear_winner(batch.q[path, t, : batch.counts[path, t]], paths.margin)
                ]

            # Evaluation: the greedy action's Bellman residual, on draws that had no part in choosing it.
            explorer.actions[0] = greedy
            explorer.value_draws.renew(explorer.rng, lookahead.numbers)
            lookahead.fill_q(explorer.greedy_q, explorer.actions[:1], explorer.value_draws)
            batch.values[path, t] = value - agent.baseline(episode.step)
            batch.residuals[path, t] = explorer.greedy_q[0] - value

            if action != greedy and not _leads_elsewhere(lookahead, action, greedy, rng_position):
                action = greedy
            lookahead.go_back(rng_position)
            reward = episode.take(sim, action)
            restarts = explorer.rng.flip(paths.restart_probabilities[path])
            goes_on = not restarts and (episode.under_way or lookahead.average)
            batch.traces[path, t] = goes_on and action == greedy
            _record_return(explorer, batch, path, t, reward, restarts)
            episode.under_way &= not restarts
        explorer.put_down(paths, path)


@inlined
def _clear_winner(q: np.ndarray, margin: float) -> int:
    """The place of the highest q-value if it beats the first by more than `margin`, and else 0.

    A blunder is then never evaluated, whose cost could swamp the values of all the states before it.
    """
    best = 0
    for i in range(1, len(q)):
        best = i if q[i] > q[best] else best
    return best if q[best] > q[0] + margin else 0


@inlined
def _leads_elsewhere(lookahead: Lookahead, action: int, greedy: int, rng_position: int) -> bool:
    """Whether there is a state to explore beyond an action that the greedy one would not reach on the same draws."""
    sim = lookahead.agent.reading.sim
    if lookahead.replay(action, rng_position)[1]:
        return False
    copy_words(lookahead.last_state, sim.state)
    return lookahead.replay(greedy, rng_position)[1] or not same_words(lookahead.last_state, sim.state)


@inlined
def _record_return(
    explorer: Explorer, batch: Batch, path: int, t: int, reward: float, restarts: bool
) -> None:
    """Note the return of an episode that stops at this step. Under `average`, a path's round counts as one."""
    episode = explorer.episode
    if explorer.lookahead.average:
        batch.lengths[path, 0] = t + 1
        batch.returns[path, 0] = reward + (batch.returns[path, 0] if t else 0.0)
    elif restarts or not episode.under_way:
        batch.lengths[path, t] = episode.step
        batch.returns[path, t] = episode.total
        if not episode.terminated and episode.step != explorer.time_limit:
            batch.returns[path, t] += episode.weight * explorer.agent.state_value(episode.step)


@kernel
def _compare_options(explorer: Explorer, node: int, batch: Batch, path: int, t: int) -> None:
    """Find the q-values of the most promising options at `node`, and of one at random, on common draws."""
    agent, lookahead = explorer.agent, explorer.lookahead
    children = _allowed_children(explorer, node)
    count = min(len(children), len(explorer.actions))
    _bring_best_forward(agent, node, children, count - 1)
    children[count - 1] = children[count - 1 + explorer.rng.below(len(children) - count + 1)]

    agent.advantages(node)
    for i in range(batch.inputs.shape[2]):
        batch.inputs[path, t, i] = agent.advantage.input_floats[0, i]
    batch.counts[path, t] = count
    for i in range(count):
        batch.outputs[path, t, i] = agent.tree.output[children[i]]
        explorer.actions[i] = agent.greedy(children[i])
        batch.q[path, t, i] = 0.0
    if count > 1:
        explorer.draws.renew(explorer.rng, lookahead.numbers)
        lookahead.fill_q(batch.q[path, t], explorer.actions[:count], explorer.draws)


@kernel
def _descend(explorer: Explorer, levels: int, strays_at: int) -> int:
    """The node after so many choices, each the best but for the one on the level `strays_at`, if that is among them."""
    node = ROOT
    for level in range(levels):
        node = _runner_up(explorer, node) if level == strays_at else explorer.agent.best_child(node)
    return node


@kernel
def _runner_up(explorer: Explorer, node: int) -> int:
    """An allowed option other than the best, if there is one. The chance of the k-th after it falls as 1 / k**2."""
    children = _allowed_children(explorer, node)
    rank = min(int(1 / (1 - explorer.rng.unit() * (1 - 1 / len(children)))), len(children) - 1)
    _bring_best_forward(explorer.agent, node, children, rank + 1)
    return children[rank]


@inlined
def _allowed_children(explorer: Explorer, node: int) -> np.ndarray:
    agent = explorer.agent
    count = 0
    for child in range(agent.tree.first_child[node], agent.tree.first_child[node + 1]):
        explorer.children[count] = child
        count += agent.allowed[child]
    return explorer.children[:count]


@kernel
def _bring_best_forward(agent: ActorCritic, node: int, children: np.ndarray, count: int) -> None:
    """Put so many of a node's `children` at the front, in falling order of their advantages."""
    advantages, output = agent.advantages(node), agent.tree.output
    for i in range(count):
        best = i
        for other in range(i + 1, len(children)):
            best = other if advantages[output[children[other]]] > advantages[output[children[best]]] else best
        children[i], children[best] = children[best], children[i]
