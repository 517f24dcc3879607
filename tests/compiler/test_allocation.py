"""Lists and arrays on the stack behave as Python's do, however large they grow and however long they live."""

import concurrent.futures

import numpy as np
import pytest
from numba.core.runtime import _nrt_python

import playout as po
from playout.compiler.allocation.lifetimes import Lifetimes


def brief(n):
    """Each round's list is gone before the next is made. The longer ones outgrow their area."""
    total = 0
    for length in range(n):
        items = []
        for i in range(length):
            items.append(i * i)
        while len(items) > 2:
            total += items.pop()
        items.append(length)
        total += sum(items)
    return total


def carried(n):
    """Each round reads the last round's list and array while it fills its own."""
    row = [1]
    cells = np.ones(n + 1)
    for _ in range(n):
        row = [(a + b) % 1009 for a, b in zip([0, *row], [*row, 0])]
        cells = cells[::-1] + np.arange(n + 1)
    return sum(row) + row[n // 2] + int(cells[0])


def kept(n):
    """All rows are alive at once, and there may be more than the pool holds."""
    rows = [[i + j for j in range(i % 50 + 1)] for i in range(n + 1)]
    first = rows[0]
    rows[0] = [7]
    first.append(n)
    return sum([row[-1] * i for i, row in enumerate(rows)]) + sum(first)


def distinct(n):
    total = 0
    for size in range(n // 2, n + 1, 20):
        seen = {0}
        for i in range(size):
            seen.add(i * i % 211)
        total += len(seen)
    return total


RULES = brief, carried, kept, distinct
SIZES = 0, 1, 7, 8, 40, 70, 200


class Rules(po.Model):
    actions = range(len(RULES))

    def start(self, rng):
        return 3

    def allowed(self, n, action):
        return len([[i] for i in range(n)]) == n

    def step(self, n, action, rng):
        total = (
            brief(n)
            if action == 0
            else carried(n)
            if action == 1
            else kept(n)
            if action == 2
            else distinct(n)
        )
        return n, total, True


@pytest.fixture(scope="module")
def task():
    task = po.prepare(Rules())
    assert not task.is_python
    return task


def rewards(task, sizes=SIZES):
    sim = task.simulator()
    found = []
    for size in sizes:
        sim.state[:] = task.codec.encode(size)
        assert sim.list_allowed() == len(RULES)
        found += [sim.step(action)[0] for action in range(len(RULES))]
    return found


def allocations(call):
    """How many pieces of memory Numba's runtime hands out during the call, and how many it gets back."""
    _nrt_python.memsys_enable_stats()
    try:
        before = _nrt_python.memsys_get_stats_alloc(), _nrt_python.memsys_get_stats_free()
        call()
        return _nrt_python.memsys_get_stats_alloc() - before[0], _nrt_python.memsys_get_stats_free() - before[
            1
        ]
    finally:
        _nrt_python.memsys_disable_stats()


def test_the_answers_are_pythons_on_any_thread(task):
    expected = [rule(size) for size in SIZES for rule in RULES]
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert list(pool.map(rewards, [task] * 8)) == [expected] * 8


def test_small_lists_and_arrays_stay_off_the_heap(task):
    rewards(task)
    idle = allocations(lambda: rewards(task, [0]))
    assert allocations(lambda: rewards(task, [7])) == idle


def test_all_that_large_ones_take_from_the_heap_is_given_back(task):
    rewards(task)
    taken, given_back = allocations(lambda: rewards(task))
    assert taken == given_back > 100


LOOP = """entry:
  br label %head
head:
  %old = phi ptr [ null, %entry ], [ {carried}, %join ]
  br i1 %test, label %body, label %end
body:
  %new = call ptr @NRT_MemInfo_new_varsize(i64 80)
  br label %join
join:
  %same = phi ptr [ %new, %body ]
  {use}
  br label %head
end:
  ret void"""


@pytest.mark.parametrize(
    ("carried", "use", "is_brief"),
    [
        ("null", "call void @NRT_decref(ptr %same)", True),
        ("%same", "call void @NRT_decref(ptr %old)", False),
        ("null", "store ptr %same, ptr %cell", False),
        ("null", "call void @other(ptr %same)", False),
    ],
)
def test_an_object_that_may_reach_the_next_round_is_not_brief(carried, use, is_brief):
    lifetimes = Lifetimes(LOOP.format(carried=carried, use=use).splitlines())
    assert lifetimes.is_repeated(6) and not lifetimes.is_repeated(1)
    assert lifetimes.is_brief(6) == is_brief
