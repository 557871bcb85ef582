"""The benchmark's hang, at a size that a test can afford."""

import os
import re
import subprocess

import pytest
from harness import BUILD, Cat, run


def test_the_text_is_as_short_for_many_ranks_as_for_few(source):
    run(BUILD / "tests/bench/make_job", source, 100, "hang")
    view = Cat(source)
    assert re.sub(r" at simulated_rank\.c:\d+|, for .*", "", view.text("diagnosis")).splitlines() == [
        "deadlock: tag mismatch between ranks 0 and 1",
        "rank 1 waits in MPI_Recv for tag 8 from rank 0",
        "rank 0 sent it tag 7, which was never received",
        "ranks 0 and 2-99 wait in MPI_Allreduce for rank 1",
        "ranks 0-99 died or were killed; the files do not show which was first",
    ]
    assert [wait["on"] for wait in view.json("diagnosis.json")["waits"]] == [[1], [0]] + [[1]] * 98


def test_a_large_job_that_was_killed_in_its_waits_has_findings_unless_it_had_hung(tmp_path):
    for word, is_slow in ("killed", True), ("hang", False):
        run(BUILD / "tests/bench/make_job", tmp_path / word, 2000, word, "profile", "samples", "events=0")
        findings = Cat(tmp_path / word).json("diagnosis.json")["findings"]
        assert [finding["ranks"] for finding in findings[:1]] == [[1000]] * is_slow


@pytest.mark.parametrize("name", ["diagnosis", "status", "stacks", "profile", "hotspots", "runs"])
def test_each_view_opens_a_host_s_file_a_few_times_and_says_what_format_2_does(name, tmp_path):
    words = 640, "hang", "profile", "stacks", "recent"
    run(BUILD / "tests/bench/make_job", tmp_path / "new", *words)
    run(BUILD / "tests/bench/make_job", tmp_path / "old", *words, "format=2")
    calls = tmp_path / "calls"
    strace = ["strace", "-E", "ASAN_OPTIONS=detect_leaks=0", "-fe", "trace=openat", "-o", calls]
    run(*strace, *Cat(tmp_path / "new").command, name)
    text = Cat(tmp_path / "new").text(name)
    assert 10 <= calls.read_text().count('.ranks"') <= 6 * 10
    if name not in ("runs", "status"):  # which give times, sizes and pids
        assert text == Cat(tmp_path / "old").text(name)


def test_a_terminal_shows_how_far_a_long_read_has_come(source):
    run(BUILD / "tests/bench/make_job", source, 10_000, "hang", "events=0")
    ours, theirs = os.openpty()
    with open(ours, "rb", buffering=0) as screen, open(theirs, "wb") as terminal:
        command = [*Cat(source).command, "diagnosis"]
        result = subprocess.run(command, stdout=subprocess.PIPE, stderr=terminal, timeout=60, check=True)
        terminal.write(b"end")
        terminal.flush()
        shown = b""
        while not shown.endswith(b"end"):
            shown += screen.read(4096)
    assert b"\rreading 10000 ranks: 0%" in shown and re.search(rb"[1-9]\d%\r +\rend$", shown)
    assert result.stdout.startswith(b"deadlock") and run(*command).stderr == ""
