"""Trying the outcomes beyond the cut of a draw's tail, where a reward may jump.

A probe samples one run of a state and an action, on a tape with far longer tails. It then takes each draw that has a
tail to its far end. If the reward there differs enough from that at the cut, it sums the differences in between.
"""

import warnings

import numpy as np

from playout.errors import PlayoutError
from playout.parallel import Pace
from playout.problems.tables.transitions import Transitions
from playout.problems.task import Task
from playout.runtime.index import StateIndex
from playout.runtime.jit import compiler, kernel
from playout.runtime.simulator import Simulator
from playout.runtime.struct import Struct

# How far to go, as a fraction of the probability that was cut off. If the model fails so far out, the next is tried.
_REACHES = 1e-36, 1e-12, 1e-4
_LEAST_PROBES = 2048
_ALL_PAIRS = 20_000  # Up to this many pairs are all probed.
_SUCCESSORS_PER_PROBE = 200  # Beyond that, this keeps probing to a few percent of listing.
_INTERPRETED_SHARE = 16  # The interpreter makes this many times fewer probes.
_MAX_OUTCOMES = 20_000_000  # Probing ends once it has passed over so many, which only very long tails have.
_SMOOTH = 50  # A steady rise to the far end is up to about this many times its mean beyond the cut.


class _Prober(Struct):
    """`worst` is the most that the rest of a tail, of probability `tail`, has changed a step's expected reward."""

    worst: float
    n_outcomes: int

    def __init__(self, sim: Simulator, known: StateIndex, tail: float, follows: bool) -> None:
        super().__init__(
            sim=sim,
            known=known,
            tail=tail,
            follows=follows,
            worst=0.0,
            n_outcomes=0,
            beyond=np.empty(len(sim.tape.masses)),  # By outcome: the probability of the later ones.
            row=0,
            action=0,
            seed=0,
        )

    @compiler(_nrt=False)
    def reward(self, draw: int, outcome: int) -> float:
        """Rerun with this `outcome` of a draw. If that leads out of the table, add the next step's reward."""
        sim = self.sim
        tape = sim.tape
        tape.position = 0
        tape.length = draw + 1
        tape.taken[draw] = outcome
        tape.sample_rest(self.seed)
        sim.set_state(self.known.keys[self.row])
        reward, done = sim.step(self.action)
        if self.follows and not done and self.known.find(sim.state) < 0:
            sim.list_allowed()
            reward += sim.step(sim.choices[0])[0]
        return reward

    @compiler(_nrt=False)
    def probe_draw(self, draw: int) -> None:
        tape = self.sim.tape
        last = cut = tape.ends[draw + 1] - 1
        self.beyond[last] = 0.0
        while cut > tape.ends[draw] and self.beyond[cut] + tape.masses[cut] <= self.tail:
            self.beyond[cut - 1] = self.beyond[cut] + tape.masses[cut]
            cut -= 1
        self.n_outcomes += last - cut
        at_cut = self.reward(draw, cut)
        far_change = abs(self.reward(draw, last) - at_cut)
        if self.beyond[cut] * far_change > _SMOOTH * self.worst:
            change = 0.0
            outcome = cut
            while self.beyond[outcome] * far_change > max(change, self.worst) / 10:
                outcome += 1
                change += tape.masses[outcome] * abs(self.reward(draw, outcome) - at_cut)
            self.worst = max(self.worst, change + self.beyond[outcome] * far_change)


@kernel
def _probe(sim: Simulator, prober: _Prober, rows: np.ndarray, actions: np.ndarray, first: int) -> None:
    tape = sim.tape
    for i in range(len(rows)):
        prober.row = rows[i]
        prober.action = actions[i]
        prober.seed = (first + i) << 32
        tape.rewind()
        tape.sample_rest(prober.seed + 1)
        sim.set_state(prober.known.keys[rows[i]])
        sim.step(actions[i])
        if (
            tape.n_sampled == tape.position and prober.n_outcomes < _MAX_OUTCOMES
        ):  # The tape holds the whole run.
            for draw in range(tape.position - 1, -1, -1):
                if tape.rests[draw] > 0:
                    prober.probe_draw(draw)


def reward_beyond_cut(
    task: Task, table: Transitions, known: StateIndex, expanded: int, tail: float, follows: bool
) -> float:
    """Estimate the most that outcomes beyond the cuts change a step's expected reward, in the `expanded` states.

    If it `follows` an outcome into a state that the table lacks, that state's first reward counts too.
    """
    n_pairs = int(table.first_pair[expanded])
    n_probes = max(
        _LEAST_PROBES, min(n_pairs, max(_ALL_PAIRS, len(table.successor) // _SUCCESSORS_PER_PROBE))
    )
    if task.is_python:
        n_probes //= _INTERPRETED_SHARE
    pairs = np.random.default_rng(0).choice(n_pairs, min(n_probes, n_pairs), replace=False)
    pairs = np.resize(np.sort(pairs), n_probes)
    rows = np.searchsorted(table.first_pair, pairs, "right") - 1
    actions = table.action[pairs]

    worst = 0.0
    for reach in _REACHES:
        sim = task.enumerator()
        sim.tape.tail = tail * reach
        prober = _Prober(sim, known, tail, follows)
        try:
            _probe_all(prober, rows, actions)
        except PlayoutError:
            worst = max(worst, prober.worst)
        else:
            return max(worst, prober.worst)
    return worst


def _probe_all(prober: _Prober, rows: np.ndarray, actions: np.ndarray) -> None:
    pace = Pace(256)
    done = 0
    with warnings.catch_warnings(action="ignore"):  # Such as that a huge number needs the interpreter.
        while done < len(rows):
            with pace.slice() as size:
                prober.sim.run(_probe, prober, rows[done : done + size], actions[done : done + size], done)
            done += size
