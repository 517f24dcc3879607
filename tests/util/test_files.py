import os
import stat
import subprocess
import sys

import pytest

import playout as po
from playout.util.files import replacing

pytestmark = pytest.mark.skipif(
    os.name != "posix", reason="These are POSIX's permissions, pipes and signals."
)


def write(path, text):
    with replacing(path) as draft:
        draft.write_text(text)


def test_a_private_file_stays_private(tmp_path):
    (path := tmp_path / "private").touch(0o600)
    write(path, "new")
    assert path.read_text() == "new" and stat.S_IMODE(path.stat().st_mode) == 0o600


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK)) as pipe:
        write(path, "new")
        assert pipe.read() == "new" and path.is_fifo()


def test_a_folder_is_refused(tmp_path):
    with pytest.raises(po.PlayoutError, match="Is a directory"):
        write(tmp_path, "new")


@pytest.mark.parametrize(
    ("fault", "message"),
    [("os.kill(os.getpid(), 9)", ""), ("resource.setrlimit(resource.RLIMIT_FSIZE, (9, 9))", "too large")],
)
def test_a_kill_or_a_full_disk_leaves_the_old_file(fault, message, tmp_path):
    (path := tmp_path / "kept").write_text("old")
    program = f"""import os, resource
from playout.util.files import replacing
with replacing({str(path)!r}) as draft:
    draft.write_text("half")
    {fault}
    draft.write_text("new" * 100)"""
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False)
    assert ended.returncode and message in ended.stderr and path.read_text() == "old"
