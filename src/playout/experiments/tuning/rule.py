"""A rule with parameters, and playing one setting of it after another without compiling it again."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import queue
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from playout.errors import PlayoutError
from playout.experiments.scoring.contest import Contest
from playout.experiments.scoring.episodes import GROUP, RUN, SEGMENTS, Match, sheet_dtype
from playout.experiments.scoring.payload import Payload
from playout.parallel import stop_if_interrupted
from playout.policies.function import FunctionPolicy
from playout.policies.policy import Policy
from playout.problems.scripts import suggestion

_ENDLESS_SHARE = 50  # An episode counts as endless this many times sooner than in `po.evaluate`.
_SHORTEST_ENDLESS = 10_000
_building = threading.Lock()


def with_parameters(rule: Any, parameters: Mapping[str, Any]) -> Callable[..., Any]:
    """The rule with these values for its parameters, or for its fields if it is a dataclass."""
    if isinstance(rule, type):
        return rule(**parameters)
    if dataclasses.is_dataclass(rule):
        return dataclasses.replace(rule, **parameters)  # type: ignore[type-var, return-value]
    return functools.partial(rule, **parameters)


def check_rule(rule: Any, names: Sequence[str]) -> None:
    """Refuse a rule that does not take these parameters, or that needs others."""
    if isinstance(rule, Policy) or not callable(rule):
        raise PlayoutError(
            f"The rule must be a function such as rule(state, level), not {rule!r}. "
            "For the options of a method or a planner, use po.compare with grid=."
        )
    is_class = isinstance(rule, type)
    has_fields = is_class or dataclasses.is_dataclass(rule)
    maker = type(rule) if has_fields and not is_class else rule
    taken = list(inspect.signature(maker).parameters.values())[0 if has_fields else 1 :]
    takes_any = any(each.kind is each.VAR_KEYWORD for each in taken)
    known = {
        each.name: each
        for each in taken
        if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)
        and (has_fields or each.name not in ("rng", "step"))
    }
    for name in names:
        if name not in known and not takes_any:
            raise PlayoutError(f"The rule has no parameter {name!r} to tune.{suggestion(name, known)}")
    for name, each in known.items():
        if maker is rule and each.default is each.empty and name not in names:
            raise PlayoutError(f"The rule's parameter {name!r} has no value. Tune it, or give it a default.")


class Draws(NamedTuple):
    """The random numbers that settings share: `blocks` of `size` episodes, or under `average` runs of `size` steps."""

    seed: int
    blocks: int
    size: int


class Played(NamedTuple):
    """A setting's mean reward in each block. If it failed, there is an `error` and they are minus infinity."""

    means: np.ndarray
    steps: int
    error: PlayoutError | None = None


class Players:
    """Plays settings of `rule` in place of the contest's policy, on any number of threads."""

    def __init__(self, contest: Contest, rule: Any) -> None:
        self.contest = contest
        self.rule = rule
        self.is_python = contest.is_python
        # A thread's matches. It needs several only if choices differ in type.
        self._idle: queue.SimpleQueue[list[tuple[Contest, Match]]] = queue.SimpleQueue()

    def __reduce__(self) -> tuple[Any, ...]:
        return Players, (self.contest, self.rule)

    def play(self, parameters: Mapping[str, Any], draws: Draws) -> Played:
        """What the setting earns on these draws."""
        task = self.contest.task
        is_average = task.objective.average
        sheet = np.zeros(draws.blocks, sheet_dtype(RUN if is_average else GROUP, task.metric_names))
        sheet["first"] = np.arange(draws.blocks) * (1 if is_average else draws.size)
        sheet["size"] = draws.size // SEGMENTS if is_average else draws.size
        try:
            matches = self._idle.get_nowait()
        except queue.Empty:
            matches = []
        try:
            contest, match = self._match(with_parameters(self.rule, parameters), matches)
            match.seed = draws.seed
            match.episode.under_way = False  # The last setting may have failed in mid-episode.
            contest.play(match, iter([sheet]), stop_if_interrupted, is_long=True)
            if is_average:  # The first segment is the warm-up.
                means = sheet["rewards"][:, 1:].sum(axis=1) / sheet["lengths"][:, 1:].sum(axis=1)
            else:
                means = sheet["origin"] + sheet["power_sums"][:, 0] / draws.size
            if not np.isfinite(means).all():
                raise PlayoutError("The total reward is too large for a float.")
            return Played(means, int(sheet["steps"].sum()))
        except PlayoutError as error:
            return Played(np.full(draws.blocks, -np.inf), int(sheet["steps"].sum()), error)
        finally:
            self._idle.put(matches)

    def _match(self, function: Any, matches: list[tuple[Contest, Match]]) -> tuple[Contest, Match]:
        """One of the matches, now played by `function`. If none has code that fits, a new one is added."""
        for contest, match in matches:
            if isinstance(contest.policy, FunctionPolicy) and contest.policy.exchange(function):
                return contest, match
        with _building:
            contest = dataclasses.replace(self.contest, policy=FunctionPolicy(function, self.contest.task))
            match = contest.match(0)
        self.is_python |= contest.is_python
        if match.limit_is_fault:
            match.episode.limit = max(match.episode.limit // _ENDLESS_SHARE, _SHORTEST_ENDLESS)
        matches.append((contest, match))
        return contest, match


def play_settings(players: Payload, settings: Sequence[Mapping[str, Any]], draws: Draws) -> list[Played]:
    """This is what runs in another process."""
    return [players.contents.play(parameters, draws) for parameters in settings]
