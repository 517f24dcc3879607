"""Listing the outcomes of one call of `step` so that runs which meet at a junction are continued only once.

The odometer goes depth first. A junction with a new key opens a *frame*, which gathers the outcomes of all runs
through it. When the odometer has passed it, the frame is stored as a *node*, and added to the frame below.

- A run that reaches a stored node takes that node's outcomes.
- A run that reaches an open frame has gone round a loop. It is dropped, and that frame's other outcomes are scaled up.
- A run that goes round a `while` loop too often, never meeting itself, is in an infinite tail, which is cut there.

Compiled code cannot be left midway, so in all three cases the rest of the run is sampled. Only the last uses it.
A frame's sums are the same whether its nodes were stored or not, so no result depends on what a thread has stored.
"""

from collections.abc import Callable

import numpy as np
from numpy import uint64

from playout.errors import TooLargeError
from playout.runtime.index import StateIndex, copy_words
from playout.runtime.jit import compiler, inlined
from playout.runtime.pointer import NOTHING, FunctionPointer, call
from playout.runtime.simulator import Simulator
from playout.runtime.struct import Struct
from playout.runtime.tape import KINDS, MAX_DRAWS, SITES, STATEMENT, TOO_DEEP, WHILE_LOOP, Tape
from playout.util.arrays import lengthen

START = -1  # Stands for both the state and the action of a call to `start`.
MAX_FRAMES = 2 * MAX_DRAWS  # Also the first `target` that is a state; a lower one is an open frame.
FIRST_TURNS = (
    32  # The turns of `while` loops that a run may take at first. It doubles until the rest is rare enough.
)
LOOP_TAIL = 1e-6  # That is this fraction of the tape's `tail`, since nothing probes a loop beyond its cut.
MAX_STORED = 1 << 22  # With more words than this in its store, a thread empties it before the next call.
TRIAL_JUNCTIONS = (
    50_000  # After this many junctions, or this many runs, those that have not paid are ignored.
)
TRIAL_RUNS = 4_000_000

# The sums of a frame or a node. All but the last two are expectations.
REWARD, ENDING, CONTRAST, CUT, CUT_REWARD, TURNS, RUNS, N_SUMS = range(8)
UNKNOWN, STORED = 0, -1  # The `status` of a node. That of an open one is its frame.
_LISTED, _KNOWN, _CUT = range(3)  # How a run ended.
_method = compiler(_nrt=False)


class Merger(Struct):
    """One thread's frames and nodes. `list_outcomes` leaves a call's outcomes in frame 0.

    A frame's entries are `target[i]` and `mass[i]` from its `frame_begin` up to that of the next, or to `top`. Beside
    the expected reward, the probability of termination and the tape's contrast, it sums the probability of being `CUT`
    and the size of the reward then. `TURNS` is the most by which a loop has scaled an outcome up, and `RUNS` is how
    many runs there would be without merging.

    `attend` is called every `runs_per_check` runs, and may raise. Calls share nodes only if `shares_nodes`.
    """

    top: int
    depth: int
    n_runs: int
    n_stored: int
    n_junctions: int
    is_on_trial: bool
    attend: Callable[[], None] | None = None

    def __init__(self, sim: Simulator, shares_nodes: bool) -> None:
        has_junctions = bool(sim.tape.junction_kinds)
        frames = MAX_FRAMES if has_junctions else 0
        super().__init__(
            sim=sim,
            state=np.zeros(len(sim.state), np.int64),
            shares_nodes=shares_nodes,
            list_pointer=NOTHING,
            room_pointer=FunctionPointer.python(Merger._make_room),
            n_calls=0,
            n_runs=0,
            runs_in_call=0,
            runs_per_check=64 if sim.is_python else 1 << 16,
            max_turns=0,
            # The run in hand.
            fate=_LISTED,
            met=0,  # The node that it has reached.
            met_position=0,
            met_contrast=0.0,
            # The frames.
            depth=0,
            frame_node=np.zeros(frames, np.int64),
            frame_kind=np.full(frames, STATEMENT),
            frame_position=np.zeros(frames, np.int64),
            frame_contrast=np.zeros(frames),
            frame_turns=np.zeros(frames, np.int64),
            frame_begin=np.zeros(frames, np.int64),
            frame_sums=np.zeros((frames, N_SUMS)),
            top=0,
            target=np.zeros(0, np.int32),
            mass=np.zeros(0),
            place=np.zeros(0, np.int32),  # By target: where it last stood among the entries.
            # The store.
            states=StateIndex(len(sim.state), 16),
            nodes=StateIndex(2, 16),
            status=np.zeros(0, np.int64),
            node_span=np.zeros((0, 2), np.int64),
            node_sums=np.zeros((0, N_SUMS)),
            n_stored=0,
            stored_target=np.zeros(0, np.int32),
            stored_mass=np.zeros(0),
            needed=0,  # The entries to make room for.
            # What has been left out, and what has been gained.
            most_cut=0.0,
            most_cut_reward=0.0,
            most_turns=1.0,
            is_on_trial=has_junctions,
            trial_junctions=TRIAL_JUNCTIONS // (5 if sim.is_python else 1),
            n_junctions=0,
            has_while_loop=WHILE_LOOP in sim.tape.junction_kinds,
            saved=np.zeros(SITES),  # Runs, by site.
        )
        if has_junctions:
            self.list_pointer = FunctionPointer(_list_outcomes, None)
            sim.tape.junction_pointer = FunctionPointer(_at_junction, self)
            sim.tape.watched_sites = -1
            self._make_room()

    @property
    def is_paying(self) -> bool:
        """Whether merging has spared many runs, or may be all that gives a loop an end."""
        return bool(self.has_while_loop or self.saved.sum() > self.n_runs / 2)

    def follow(self, leader: "Merger") -> None:
        """Watch the junctions that `leader` does, without a trial."""
        self.is_on_trial = False
        self.sim.tape.watched_sites = leader.sim.tape.watched_sites

    def _make_room(self, _: int = 0) -> None:
        """Let `needed` more entries fit among the frames and in the store, and all that one run can add."""
        if self.attend:
            self.attend()
        if self.nodes.room() < MAX_FRAMES:
            self.nodes.grow(2 * self.nodes.size + MAX_FRAMES)
        if self.states.room() < 1:
            self.states.grow()
        wanted = {
            ("status", "node_span", "node_sums"): len(self.nodes.keys),
            ("place",): MAX_FRAMES + len(self.states.keys),
            ("target", "mass"): self.top + self.needed,
            ("stored_target", "stored_mass"): self.n_stored + self.needed,
        }
        for names, size in wanted.items():
            if len(getattr(self, names[0])) < size:
                lengthen(self, 2 * size, *names)

    @inlined
    def reserve(self, entries: int) -> None:
        if self.top + entries > len(self.target) or self.n_stored + entries > len(self.stored_target):
            self.needed = entries
            call(self.room_pointer, self, 0)

    @inlined
    def list_outcomes(self, state: np.ndarray, action: int) -> None:
        copy_words(self.state, state)
        call(self.list_pointer, self, action)

    @inlined
    def open_frame(self, frame: int, node: int, turns: int) -> None:
        self.depth = frame
        self.frame_node[frame] = node
        self.frame_position[frame] = self.sim.tape.position
        self.frame_contrast[frame] = self.sim.tape.contrast
        self.frame_turns[frame] = turns
        self.frame_begin[frame] = self.top
        for i in range(N_SUMS):
            self.frame_sums[frame, i] = 0.0

    @inlined
    def probability_of(self, position: int) -> float:
        """The probability of the run's draws from the top frame up to `position`."""
        tape = self.sim.tape
        p = 1.0
        for draw in range(self.frame_position[self.depth], position):
            p *= tape.masses[uint64(tape.taken[uint64(draw)])]
        return p

    @inlined
    def push(self, target: int, mass: float) -> None:
        self.target[uint64(self.top)] = target
        self.mass[uint64(self.top)] = mass
        self.top += 1

    @_method
    def add_sums(self, sums: np.ndarray, p: float, contrast: float) -> None:
        """Add to the top frame the `sums` of a junction, which it reaches with probability `p` and this `contrast`."""
        own = self.frame_sums[self.depth]
        for i in range(TURNS):
            own[i] += p * sums[i]
        own[CONTRAST] += p * (contrast - self.frame_contrast[self.depth]) * sums[REWARD]
        own[TURNS] = max(own[TURNS], sums[TURNS])
        own[RUNS] += sums[RUNS]

    @_method
    def run_once(self, action: int) -> None:
        """Run the model, and add what came of it to the top frame."""
        sim = self.sim
        tape = sim.tape
        tape.n_loops = 0
        self.fate = _LISTED
        reward, done = 0.0, False
        if action == START:
            sim.start()
        else:
            sim.set_state(self.state)
            reward, done = sim.step(action)
        if self.fate == _LISTED:
            self.met_position = tape.position
            self.met_contrast = tape.contrast
        tape.is_sampling = False
        tape.position = self.met_position
        p = self.probability_of(self.met_position)
        sums = self.frame_sums[self.depth]
        self.reserve(1)

        if self.fate != _KNOWN:
            sums[REWARD] += p * reward
            sums[CONTRAST] += p * (self.met_contrast - self.frame_contrast[self.depth]) * reward
            sums[RUNS] += 1
            if self.fate == _CUT:
                sums[CUT] += p
                sums[CUT_REWARD] += p * abs(reward)
            if done:
                sums[ENDING] += p
            else:
                self.push(MAX_FRAMES + self.states.add(sim.state), p)
        elif self.status[self.met] == STORED:
            begin, end = self.node_span[self.met, 0], self.node_span[self.met, 1]
            self.reserve(end - begin)
            self.add_sums(self.node_sums[self.met], p, self.met_contrast)
            for i in range(uint64(begin), uint64(end)):
                self.push(self.stored_target[i], p * self.stored_mass[i])
        else:
            self.push(self.status[self.met], p)

    @_method
    def gather(self) -> None:
        """List each of the top frame's targets once, and leave out the runs that came back to the frame."""
        frame = self.depth
        target = self.target
        mass = self.mass
        place = self.place
        sums = self.frame_sums[frame]
        begin = end = self.frame_begin[frame]
        returns = False
        leaving = sums[ENDING]
        for i in range(uint64(begin), uint64(self.top)):
            found = target[i]
            at = place[uint64(found)]
            if found == frame:
                returns = True
                continue
            leaving += mass[i]
            if begin <= at < end and target[uint64(at)] == found:
                mass[uint64(at)] += mass[i]
            else:
                place[uint64(found)] = end
                target[uint64(end)] = found
                mass[uint64(end)] = mass[i]
                end += 1
        self.top = end
        sums[TURNS] = max(sums[TURNS], 1.0)
        if returns:
            if leaving == 0:
                raise TooLargeError(TOO_DEEP)
            for i in range(RUNS):
                sums[i] /= leaving
            for i in range(begin, end):
                mass[i] /= leaving

    @_method
    def close_frame(self) -> None:
        """Store the top frame, unless its outcomes depend on a frame below, and make its entries the next one's."""
        self.gather()
        frame = self.depth
        node = self.frame_node[frame]
        begin = self.frame_begin[frame]
        self.reserve(self.top - begin)
        self.depth -= 1
        p = self.probability_of(self.frame_position[frame])
        self.add_sums(self.frame_sums[frame], p, self.frame_contrast[frame])
        self.status[node] = STORED
        self.node_span[node, 0] = self.n_stored
        for i in range(uint64(begin), uint64(self.top)):
            if self.target[i] < MAX_FRAMES:
                self.status[node] = UNKNOWN
            self.stored_target[uint64(self.n_stored)] = self.target[i]
            self.stored_mass[uint64(self.n_stored)] = self.mass[i]
            self.n_stored += 1
            self.mass[i] *= p
        self.node_span[node, 1] = self.n_stored
        copy_words(self.node_sums[node], self.frame_sums[frame])

    @_method
    def empty_store(self) -> None:
        for index in self.nodes, self.states:
            for slot in range(len(index.slots)):
                index.slots[slot] = 0
            index.size = 0
        self.n_stored = 0

    @_method
    def end_trial(self) -> None:
        """Go on watching only `while` loops, which may have no end otherwise, and the junctions that have paid."""
        watched = 0
        for site in range(SITES):
            if self.saved[site] > self.n_runs / 2 or (site % KINDS == WHILE_LOOP and self.has_while_loop):
                watched |= 1 << site
        self.sim.tape.watched_sites = watched
        self.is_on_trial = False


@compiler(_nrt=False)
def _list_outcomes(_: None, merger: Merger, action: int) -> int:
    tape = merger.sim.tape
    if merger.n_stored + 12 * merger.nodes.size + merger.states.size * len(merger.state) > MAX_STORED:
        merger.empty_store()
    merger.max_turns = FIRST_TURNS
    sums = merger.frame_sums[0]
    while True:
        merger.n_calls += 1
        merger.top = merger.runs_in_call = 0
        tape.rewind()
        merger.open_frame(0, -1, 0)
        is_turning = True
        while is_turning:
            merger.n_runs += 1
            merger.runs_in_call += 1
            is_short = merger.nodes.room() < MAX_FRAMES or merger.states.room() < 1
            if is_short or merger.n_runs % merger.runs_per_check == 0:
                call(merger.room_pointer, merger, 0)
            if merger.is_on_trial and (
                merger.n_junctions > merger.trial_junctions or merger.n_runs > TRIAL_RUNS
            ):
                merger.end_trial()
            merger.run_once(action)
            # The frames that the odometer is about to leave need the draws as they are.
            turning = tape.position - 1
            while turning >= 0 and tape.taken[turning] + 1 == tape.ends[turning + 1]:
                turning -= 1
            while merger.depth > 0 and merger.frame_position[merger.depth] > turning:
                merger.close_frame()
            is_turning = tape.advance()
        merger.gather()
        if sums[CUT] <= LOOP_TAIL * tape.tail or merger.max_turns > MAX_DRAWS:
            break
        merger.max_turns *= 2
    if sums[CUT] > tape.tail:
        raise TooLargeError(TOO_DEEP)
    merger.most_cut = max(merger.most_cut, sums[CUT])
    merger.most_cut_reward = max(merger.most_cut_reward, sums[CUT_REWARD])
    merger.most_turns = max(merger.most_turns, sums[TURNS])
    return 0


@compiler(_nrt=False)
def _at_junction(merger: Merger, tape: Tape, site: int) -> int:
    """Open a frame for the junction that the run has reached, or else note why the run need not go on."""
    kind = site % KINDS
    frame = merger.depth
    turns = merger.frame_turns[frame] + (kind == WHILE_LOOP)
    if kind != STATEMENT:
        if tape.position == merger.frame_position[frame] and merger.frame_kind[frame] != STATEMENT:
            return 0  # The loop has drawn nothing since its last junction.
        tape.note(tape.loop)
        for draw in range(tape.loop % len(tape.taken)):
            tape.note(tape.taken[draw])
    tape.note(-merger.max_turns if kind == STATEMENT and merger.shares_nodes else merger.n_calls)
    merger.n_junctions += 1

    count = merger.nodes.size
    node = merger.nodes.add(tape.key)
    if node == count:
        merger.status[node] = UNKNOWN
    if merger.status[node] != UNKNOWN:
        merger.fate = _KNOWN
        merger.met = node
        if merger.status[node] == STORED:
            merger.saved[site % SITES] += merger.node_sums[node, RUNS] - 1
    elif kind == WHILE_LOOP and (turns > merger.max_turns or tape.position > MAX_DRAWS - 10):
        merger.fate = _CUT
    else:
        merger.open_frame(frame + 1, node, turns)
        merger.frame_kind[frame + 1] = kind
        merger.status[node] = frame + 1
        return 0
    merger.met_position = tape.position
    merger.met_contrast = tape.contrast
    tape.sample_rest(0)
    return 0
