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

STEP = "step", "time_step", "step_index", "step_idx", "step_number", "step_num", "step_no"
TIME = "t", "datetime", "date", "timestamp", "time"
"""Columns that may be a clock. `time` could as well be a duration, or the time that is left."""

DONE = (
    *("done", "dones", "is_done", "done_flag", "terminal", "terminals", "is_terminal", "terminal_flag"),
    *("terminated", "terminateds", "is_terminated", "termination", "terminations", "ended", "finished"),
    *("end", "is_end", "episode_end", "end_of_episode", "episode_done", "episode_over", "game_over"),
)
NOT_DONE = "not_done", "not_dones", "not_terminal", "non_terminal"

LAST = (
    *("truncated", "truncateds", "is_truncated", "truncation", "truncations", "timeout", "timeouts"),
    *("is_last", "last_step", "is_last_step"),
)
"""Flags that mark an episode's last row without saying that it reached an end."""

FIRST = "is_first", "is_init", "episode_start", "episode_starts", "new_episode"
"""Flags that mark an episode's first row."""
