"""The names under which other libraries and people save a log's columns."""


def _with_ids(*names: str) -> tuple[str, ...]:
    return tuple(
        name + end for name in names for end in ("", "_id", "_index", "_idx", "_number", "_num", "_no")
    )


EPISODE = (*_with_ids("episode", "trajectory", "traj", "rollout"), "episodes", "eps_id", "ep_id", "mdp_id")

SUBJECT = (
    *_with_ids("session", "stay", "icustay", "admission", "encounter", "case", "game", "run", "trial"),
    *_with_ids(
        "patient", "subject", "participant", "student", "customer", "client", "user", "account", "member"
    ),
    *_with_ids("machine", "device", "unit", "env"),
    "id",
)
"""Whom or what a row is about. Each may have one episode, several, or rows that have nothing to do with each other."""

STEP = "step", "time_step"
TIME = "t", "datetime", "date", "timestamp", "time"
"""Columns that may be a clock. `time` could as well be a duration, or the time that is left."""

DONE = (
    *(
        "done",
        "dones",
        "is_done",
        "terminated",
        "terminateds",
        "is_terminated",
        "termination",
        "terminations",
    ),
    *(
        "terminal",
        "terminals",
        "is_terminal",
        "ended",
        "finished",
        "end",
        "episode_end",
        "episode_done",
        "game_over",
    ),
)
LAST = (
    "truncated",
    "truncateds",
    "is_truncated",
    "truncation",
    "truncations",
    "timeout",
    "timeouts",
    "is_last",
)
"""Flags that mark an episode's last row without saying that it reached an end."""
