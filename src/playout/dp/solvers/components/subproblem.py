"""One component as a small problem of its own, with the states that are solved already folded into its rewards.

A "node" is a state of the subproblem, and a "row" one of its pairs. A row stands for repeating an action until it
leaves its node, so no row leads to its own node. The discount counts as a chance of leaving the component.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy import uint32, uint64

from playout.dp.solvers.backups import row_kernel, row_span, sweep_kernel
from playout.dp.solvers.bellman import ROUNDOFF
from playout.problems.tables.transitions import Transitions

Index = int | np.integer

# The columns of `Answers.states`, of `Subproblem.rows` and of `Subproblem.nodes` begin alike.
VALUE = 0  # Player 0's.
LENGTH = 1  # The expected number of steps.
ERROR = 2
NODE = 3  # Of a state: its node in the current subproblem, or SOLVED.
LEAVES = 3  # Of a row: the probability of leaving the component.
BACKWARD = 4  # Of a row: the probability of a later node, which a sweep has yet to update.
ROUNDING = 5  # Of a row: the rounding error in its sum over nodes, as a fraction of the largest value.

SOLVED = -1.0
LARGEST_VALUE = 1e300

# What a pair turns out to be.
MOVES, IDLES, LOSES, UNBOUNDED = range(4)


class Answers(NamedTuple):
    """What is known of each state of the table. The optimum, and what `choice` earns, are within ERROR of VALUE."""

    states: np.ndarray  # float64 (S, 4)
    choice: np.ndarray  # int64 (S,)


class Subproblem(NamedTuple):
    """Room for the largest component. Only the first entries of each array are in use."""

    first_row: np.ndarray  # uint32, by node
    sign: np.ndarray  # float64, by node: 1 where player 0 moves, or else -1.
    nodes: np.ndarray  # float64 (nodes, 3): a bound on the VALUE, which includes the allowance for ERROR.
    policy: np.ndarray  # uint32, by node: the row taken.
    first_link: np.ndarray  # int64, by row
    pair: np.ndarray  # int64, by row: its pair in the table, or -1 for idling for ever.
    rows: np.ndarray  # float64 (rows, 6)
    target: np.ndarray  # int32, by link: a node.
    probability: np.ndarray  # float64, by link

    @classmethod
    def with_room(cls, n_nodes: int, n_rows: int, n_links: int) -> Subproblem:
        return cls(
            first_row=np.zeros(n_nodes + 1, np.uint32),
            sign=np.empty(n_nodes),
            nodes=np.empty((n_nodes, 3)),
            policy=np.empty(n_nodes, np.uint32),
            first_link=np.zeros(n_rows + 1, np.int64),
            pair=np.empty(n_rows, np.int64),
            rows=np.empty((n_rows, 6)),
            target=np.empty(n_links, np.int32),
            probability=np.empty(n_links),
        )


class Row(NamedTuple):
    """A pair as `fold` leaves it. The numbers are those of the columns above."""

    kind: int
    value: float
    length: float
    error: float
    leaves: float
    backward: float
    rounding: float
    last_link: Index


class Survey(NamedTuple):
    """What `load` saw."""

    n_nodes: int
    is_unbounded: bool  # A pair pays for ever, or its value overflows.
    can_idle: bool  # A pair stays in its node for nothing.
    may_have_free_loop: bool
    may_be_trapped: bool  # Some state may be unable to avoid an endless loss.
    pays_inside: bool  # A pair that cannot leave has a positive reward.


@row_kernel
def fold(
    table: Transitions,
    discount: float,
    known: np.ndarray,
    part: Subproblem,
    pair: int,
    sign: float,
    node: float,
    first_link: int,
) -> Row:
    """Sum a pair's reward and its solved successors, and write its links to other nodes from `first_link` on.

    Self-loops are divided out by the sum of the other probabilities, never by one minus their own, so rare steps keep
    their accuracy.
    """
    value = length = error = magnitude = 0.0
    outside = stays = inside = backward = 0.0
    link = uint64(first_link)
    begin, first_probability, n_successors = row_span(table, uint64(pair))
    for i in range(n_successors):
        successor = uint32(table.successor[begin + i])
        probability = table.probability[first_probability + i]
        target = known[successor, NODE]
        if target == SOLVED:
            outside += probability
            value += probability * known[successor, VALUE]
            magnitude += probability * abs(known[successor, VALUE])
            length += probability * known[successor, LENGTH]
            error += probability * known[successor, ERROR]
        elif target == node:
            stays += probability
        else:
            inside += probability
            backward += probability if target > node else 0.0
            part.target[link] = np.int32(target)
            part.probability[link] = probability
            link += uint64(1)

    ending = table.ending[uint64(pair)]
    reward = sign * table.reward[uint64(pair)]
    moves = ending + outside + inside + (1 - discount) * stays
    if moves == 0 or value == -np.inf:
        kind = LOSES if moves > 0 or reward < 0 else IDLES if reward == 0 else UNBOUNDED
        return Row(kind, 0.0, 1.0, 0.0, 1.0, 0.0, 0.0, first_link)

    total = ending + outside + inside + stays
    is_certain = n_successors + (ending > 0) == 1 and moves == 1
    precision = ROUNDOFF * (3.0 if is_certain else 2.0 * n_successors + 8)
    scale = 1 / moves
    onward = discount * scale
    for i in range(uint64(first_link), link):
        part.probability[i] *= onward
    value = (total * reward + discount * value) / moves
    return Row(
        MOVES if abs(value) < LARGEST_VALUE else UNBOUNDED,
        value,
        total * scale + onward * length,
        onward * error + precision * (abs(total * reward) * scale + onward * magnitude),
        (ending + outside + (1 - discount) * (stays + inside)) * scale,
        onward * backward,
        precision * onward * inside,
        np.int64(link),
    )


@sweep_kernel
def load(
    table: Transitions,
    discount: float,
    answers: Answers,
    part: Subproblem,
    members: np.ndarray,
    group: np.ndarray,
    may_idle: bool,
) -> Survey:
    """Copy the states `members` into `part`. Neighbours in that list with one `group` of 0 or more share a node.

    With `may_idle`, a node that can stay put for nothing gets a last row for that, and the states' `choice` is set to
    do so. Pairs that risk an endless loss are left out.
    """
    known = answers.states
    n_nodes = 0
    for i in range(len(members)):
        if i == 0 or group[i] < 0 or group[i] != group[i - 1]:
            n_nodes += 1
        known[uint32(members[i]), NODE] = n_nodes - 1

    is_unbounded = can_idle = may_have_free_loop = has_loss = has_exit = pays_inside = node_idles = False
    n_rows = 0
    for i in range(len(members)):
        state = uint32(members[i])
        node = known[state, NODE]
        sign = 1.0 - 2.0 * table.player[state]
        for pair in range(table.first_pair[state], table.first_pair[state + uint32(1)]):
            row = fold(table, discount, known, part, pair, sign, node, part.first_link[uint64(n_rows)])
            if row.kind == MOVES:
                _store(part, n_rows, pair, row)
                n_rows += 1
                reward = table.reward[uint64(pair)]
                has_exit |= row.leaves > 0
                pays_inside |= (row.leaves == 0) & (reward > 0)
                may_have_free_loop |= (row.leaves == 0) & (reward == 0) & (row.backward > 0)
            elif row.kind == IDLES and may_idle:
                node_idles = can_idle = has_exit = True
                answers.choice[state] = pair
            has_loss |= row.kind == LOSES
            is_unbounded |= row.kind == UNBOUNDED
        if node_idles and (i + 1 == len(members) or known[members[i + 1], NODE] != node):
            _store(part, n_rows, -1, Row(IDLES, 0.0, 1.0, 0.0, 1.0, 0.0, 0.0, part.first_link[n_rows]))
            n_rows += 1
            node_idles = False
        part.sign[uint64(node)] = sign
        part.first_row[uint64(node + 1)] = n_rows
    return Survey(n_nodes, is_unbounded, can_idle, may_have_free_loop, has_loss or not has_exit, pays_inside)


@row_kernel
def rows_of(part: Subproblem, node: Index) -> range:
    return range(uint64(part.first_row[uint64(node)]), uint64(part.first_row[uint64(node) + uint64(1)]))


@row_kernel
def links_of(part: Subproblem, row: Index) -> range:
    return range(uint64(part.first_link[uint64(row)]), uint64(part.first_link[uint64(row) + uint64(1)]))


@row_kernel
def sweep_work(part: Subproblem, n_nodes: int) -> int:
    """Count the rows and links that one sweep reads."""
    n_rows = part.first_row[n_nodes]
    return n_rows + part.first_link[n_rows]


@row_kernel
def _store(part: Subproblem, number: int, pair: int, row: Row) -> None:
    place = uint64(number)
    part.pair[place] = pair
    part.first_link[place + uint64(1)] = row.last_link
    part.rows[place, VALUE] = row.value
    part.rows[place, LENGTH] = row.length
    part.rows[place, ERROR] = row.error
    part.rows[place, LEAVES] = row.leaves
    part.rows[place, BACKWARD] = row.backward
    part.rows[place, ROUNDING] = row.rounding
