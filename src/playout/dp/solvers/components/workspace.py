"""The scratch arrays that all components share, since most are too small to be worth an allocation."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from playout.dp.solvers.graph import ComponentSearch

FILL = 16  # Elimination has room for this many entries for each row and link of a subproblem,
SMALL_FILL = 4096  # and for this many more, which any subproblem of up to 90 nodes can do with,
MAX_FILL = 1 << 25  # but for no more than this beyond the links themselves.


class Workspace(NamedTuple):
    """Each array has an entry for each node, unless it says otherwise."""

    work_left: np.ndarray  # float64 (1,): how many more rows and links may be read before giving up.
    search: ComponentSearch
    begin: np.ndarray  # int64: where a node's edges begin in a graph that is searched.
    end: np.ndarray  # int64
    group: np.ndarray  # int32: a state's free loop, or -1.
    no_group: np.ndarray  # int32: all -1.
    is_free: np.ndarray  # bool, by row
    is_reached: np.ndarray  # bool
    members: np.ndarray  # int32: the component's states that are not yet solved.
    # For elimination.
    place: np.ndarray  # int32: a node's turn.
    heap: np.ndarray  # int32
    weight: np.ndarray  # float64: the equation in hand. It is all zeros between uses.
    sums: np.ndarray  # float64 (nodes, 5)
    first_entry: np.ndarray  # int64
    entry_node: np.ndarray  # int32, by entry
    entry_weight: np.ndarray  # float64, by entry

    @classmethod
    def with_room(cls, n_nodes: int, n_rows: int, n_links: int, work: float) -> Workspace:
        n_entries = n_nodes + n_links + min(FILL * (n_rows + n_links) + SMALL_FILL, MAX_FILL)
        return cls(
            work_left=np.array([work], float),
            search=ComponentSearch.with_room(n_nodes),
            begin=np.empty(n_nodes, np.int64),
            end=np.empty(n_nodes, np.int64),
            group=np.empty(n_nodes, np.int32),
            no_group=np.full(n_nodes, -1, np.int32),
            is_free=np.empty(n_rows, bool),
            is_reached=np.empty(n_nodes, bool),
            members=np.empty(n_nodes, np.int32),
            place=np.empty(n_nodes, np.int32),
            heap=np.empty(n_nodes, np.int32),
            weight=np.zeros(n_nodes),
            sums=np.empty((n_nodes, 5)),
            first_entry=np.zeros(n_nodes + 1, np.int64),
            entry_node=np.empty(n_entries, np.int32),
            entry_weight=np.empty(n_entries),
        )
