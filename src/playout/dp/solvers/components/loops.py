"""The loops of a subproblem that sweeps cannot settle: those that pay nothing, and those that lose for ever.

The searches pass over the nodes forwards and backwards in turn, until nothing changes.
"""

import numpy as np
from numpy import uint32

from playout.dp.solvers.backups import row_kernel, sweep_kernel
from playout.dp.solvers.components.subproblem import (
    LEAVES,
    VALUE,
    Subproblem,
    links_of,
    rows_of,
    sweep_work,
)
from playout.dp.solvers.components.workspace import Workspace
from playout.dp.solvers.graph import search_components


@sweep_kernel
def find_free_loops(part: Subproblem, n_nodes: int, reward: np.ndarray, space: Workspace) -> bool:
    """Put each node's zero-reward end component in `space.group`, or -1, and say whether there is any."""
    group = space.group
    for node in range(n_nodes):
        group[node] = 0
        for row in rows_of(part, node):
            space.is_free[row] = part.rows[row, LEAVES] == 0 and reward[part.pair[row]] == 0
    is_split = False
    while space.work_left[0] > 0:
        has_changed = _drop_leaving_rows(part, n_nodes, space)
        if is_split and not has_changed:
            break
        n_edges = 0
        for node in range(n_nodes):
            space.begin[node] = n_edges
            for row in rows_of(part, node):
                if space.is_free[row]:
                    for link in links_of(part, row):
                        space.entry_node[n_edges] = part.target[link]
                        n_edges += 1
            space.end[node] = n_edges
        if n_edges == 0:
            return False
        search_components(space.begin[:n_nodes], space.end, space.entry_node, space.search, n_nodes)
        for node in range(n_nodes):
            if group[node] >= 0:
                group[node] = space.search.component[node]
        is_split = True
    return True


@row_kernel
def _drop_leaving_rows(part: Subproblem, n_nodes: int, space: Workspace) -> bool:
    """Drop the free rows that can leave their group, and the nodes with none left. Say whether any row was dropped."""
    group = space.group
    n_passes = 0
    has_changed = False
    goes_on = True
    while goes_on and space.work_left[0] > 0:
        goes_on = False
        for i in range(n_nodes):
            node = uint32(n_nodes - 1 - i if n_passes % 2 else i)
            if group[node] < 0:
                continue
            can_stay = False
            for row in rows_of(part, node):
                if space.is_free[row]:
                    for link in links_of(part, row):
                        if group[uint32(part.target[link])] != group[node]:
                            space.is_free[row] = False
                            has_changed = True
                    can_stay |= space.is_free[row]
            if not can_stay:
                group[node] = -1
                goes_on = True
        n_passes += 1
        space.work_left[0] -= sweep_work(part, n_nodes) / 4
    return has_changed


@sweep_kernel
def find_safe_nodes(part: Subproblem, n_nodes: int, space: Workspace) -> bool:
    """Mark in `space.is_reached` the nodes from which some policy is sure to leave, and say whether all are."""
    is_safe = space.is_reached
    has_changed = True
    while has_changed and space.work_left[0] > 0:
        is_safe[:n_nodes] = False
        if _attract(part, n_nodes, space, False) == n_nodes:
            return True
        has_changed = False
        for row in range(part.first_row[n_nodes]):
            for link in links_of(part, row):
                if not is_safe[part.target[link]] and part.rows[row, VALUE] > -np.inf:
                    part.rows[row, VALUE] = -np.inf
                    has_changed = True
    return False


@sweep_kernel
def make_policy_proper(part: Subproblem, n_nodes: int, space: Workspace) -> None:
    """Redirect the nodes from which the policy never leaves the component."""
    space.is_reached[:n_nodes] = False
    for keeps_policy in True, False:
        _attract(part, n_nodes, space, keeps_policy)


@row_kernel
def _attract(part: Subproblem, n_nodes: int, space: Workspace, keeps_policy: bool) -> int:
    """Reach each node with a row that may leave or lead to a reached node, and take the row that is likeliest to.

    Returns the number of nodes that it added.
    """
    is_reached = space.is_reached
    n_added = n_passes = 0
    n_before = -1
    while n_before < n_added < n_nodes and space.work_left[0] > 0:
        n_before = n_added
        for i in range(n_nodes):
            node = uint32(n_nodes - 1 - i if n_passes % 2 else i)
            if is_reached[node]:
                continue
            likeliest = 0.0
            for row in rows_of(part, node):
                if part.rows[row, VALUE] == -np.inf or (keeps_policy and row != part.policy[node]):
                    continue
                closer = part.rows[row, LEAVES]
                for link in links_of(part, row):
                    closer += part.probability[link] if is_reached[uint32(part.target[link])] else 0.0
                if closer > likeliest:
                    likeliest = closer
                    part.policy[node] = row
            is_reached[node] = likeliest > 0
            n_added += likeliest > 0
        n_passes += 1
        space.work_left[0] -= sweep_work(part, n_nodes) / 4
    return n_added
