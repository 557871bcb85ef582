"""Readers of slow files can be killed, and hold up nobody else."""

import gzip
import signal
import sys
from pathlib import Path

import pytest
from foreign import write
from harness import TIMEOUT, run, wait_for
from mounts import finished_run, server  # noqa: F401 (a fixture)


def write_slow_trace(path, members):
    """Writes JSON Lines that are quick to make and slow to decode. A member is 50,000 events of 100 bytes."""
    lines = (f'{{"name":"step","n":{n % 500},"pad":"{"x" * 70}"}}\n' for n in range(50_000))
    path.write_bytes(gzip.compress("".join(lines).encode()) * members)


def busy_threads(view):
    states = []
    for task in Path(f"/proc/{view.process.pid}/task").iterdir():
        try:
            states.append((task / "stat").read_text().rpartition(")")[2].split()[0])
        except OSError:
            pass
    return states.count("R")


def requests(view, operation):
    return view.stderr.read_text().count(f"{operation}, for pid")


@pytest.fixture
def slow(source, server):
    """A mount whose rank 0 has 10 GB of lines, and no room to keep them."""
    write_slow_trace(source / "rank0.jsonl.gz", 2000)
    write(source, {"rank1.jsonl": '{"name":"small"}\n'})
    return server(source, "nolocks,exports,log_level=trace", prefix=["prlimit", "--fsize=8000000"])


@pytest.mark.parametrize(
    "path, number",
    [
        ("rank0.jsonl", signal.SIGKILL),
        ("status", signal.SIGINT),
        ("export/timeline.json", signal.SIGTERM),
        ("export/kineto/rank-0.json", signal.SIGUSR1),
    ],
)
def test_a_killed_reader_ends_and_its_work_stops(slow, source, spawn, path, number):
    reader = spawn("cat", slow.path / path)
    wait_for(lambda: requests(slow, f"getattr {Path(path).name}"))
    reader.send_signal(number)
    assert reader.wait(TIMEOUT) == -number
    wait_for(lambda: busy_threads(slow) == 0)
    assert slow.bytes_read() < (source / "rank0.jsonl.gz").stat().st_size / 2


def test_70_slow_readers_leave_the_small_files_readable(slow, source, spawn):
    readers = [spawn("cat", slow.path / "rank0.jsonl") for _ in range(70)]
    wait_for(lambda: requests(slow, "getattr rank0.jsonl") >= 70)
    assert slow.text("diagnosis").startswith("unknown")
    assert "jsonl" in slow.text("runs")
    assert slow.events(1)[0]["name"] == "small"
    assert all(reader.poll() is None for reader in readers)
    for reader in readers:
        reader.kill()
    assert {reader.wait(TIMEOUT) for reader in readers} == {-signal.SIGKILL}
    assert slow.bytes_read() < (source / "rank0.jsonl.gz").stat().st_size


def test_a_mount_ends_in_the_middle_of_long_work(slow, spawn):
    reader = spawn("cat", slow.path / "status")
    wait_for(lambda: requests(slow, "getattr status"))
    slow.process.terminate()
    assert slow.process.wait(10) == 0 and reader.wait(TIMEOUT) == 1


TICKING_READER = """
import os, signal, sys
signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, 0.005, 0.005)
size = os.stat(sys.argv[1]).st_size
signal.setitimer(signal.ITIMER_REAL, 0)
print(size)
"""


def test_a_signal_that_the_reader_handles_does_not_fail_its_read(source, mount):
    write_slow_trace(source / "rank0.jsonl.gz", 10)
    path = mount(source).path / "rank0.jsonl"
    assert int(run(sys.executable, "-c", TICKING_READER, path).stdout) > 50_000_000


@pytest.mark.parametrize("native", [False, True])
def test_work_that_was_given_up_leaves_no_wrong_answer(source, server, spawn, tracer, native):
    if native:
        finished_run(tracer, source, [1_000_000])
    else:
        write_slow_trace(source / "rank0.jsonl.gz", 20)
    view = server(source, "nolocks,log_level=trace")
    for path in "rank0.jsonl", "status":
        reader = spawn("stat", view.path / path)
        wait_for(lambda: requests(view, f"getattr {path}"))
        reader.kill()
        reader.wait(TIMEOUT)
    assert [(row["state"], row["events"], row["note"]) for row in view.ranks()] == [
        ("complete", 1_000_000, "")
    ]
    assert run("wc", "-l", view.path / "rank0.jsonl").stdout.split()[0] == "1000000"
