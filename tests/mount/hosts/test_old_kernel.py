"""rankfs needs no system call that Linux 4.18, the kernel of Enterprise Linux 8, lacks."""

import os
import sys

import pytest
from harness import PROGRAMS, RANKFS_CAT, ROOT, run

OLD_KERNEL = PROGRAMS / "old_kernel"


def test_links_are_followed_within_the_source_and_not_out_of_it(source, tmp_path):
    (source / "kept").mkdir()
    for folder, name in (source / "kept", "inside"), (tmp_path, "outside"):
        (folder / "events").write_text(f'{{"name":"{name}"}}\n')
    (source / "rank0.jsonl").symlink_to("kept/events")
    (source / "rank1.jsonl").symlink_to("../events")
    assert "inside" in run(OLD_KERNEL, RANKFS_CAT, source, "rank0.jsonl").stdout
    assert "outside" not in run(OLD_KERNEL, RANKFS_CAT, source, "rank1.jsonl", check=False).stdout


@pytest.mark.slow
@pytest.mark.parametrize(
    "tests",
    [
        "filesystem/test_users.py",
        "formats/test_finding_ranks.py",
        "mpi/test_call_sites.py",
        "supervisor/test_rankfs_run.py",
        "writer/test_writer_deaths.py",
    ],
)
def test_these_tests_pass_there_too(tests, tmp_path):
    if os.geteuid():
        pytest.skip("needs root, to mount under a seccomp filter")
    command = [sys.executable, "-m", "pytest", f"--basetemp={tmp_path}/inner", "-m", "not slow"]
    result = run(OLD_KERNEL, *command, ROOT / "tests/mount" / tests, check=False, timeout=600)
    assert result.returncode == 0, result.stdout
