"""A job goes on, and its trace stays true, when storage fails, fills up or hangs."""

import errno
import os
import resource

import pytest
from harness import RANKFS, Cat, run, wait_for
from host_files import HEARTBEAT, slots
from ticks import read_ticks, tally, whole  # noqa: F401 (a fixture)

MANY = 100_000  # several times what a ring holds
DROPPED_AT = HEARTBEAT + 64


def ticks_of(source):
    return read_ticks([*Cat(source).command, "rank0.jsonl"])


def check_outage(rank, source, cause, tally):
    """After an outage: all is kept from then on, and what was dropped is counted exactly."""
    wait_for(lambda: rank.sync() == 0)
    before = ticks_of(source)[0].count
    rank.events(MANY)
    assert rank.close() == 0
    [status] = Cat(source).ranks()
    series = ticks_of(source)[0]
    assert (series.first, series.last, series.count) == (0, rank.returned() - 1, before + MANY)
    assert status["state"] == "complete" and status["dropped"] > 0
    [warning] = rank.warnings()
    assert str(source) in warning and cause in warning
    tally.faults += 1
    tally.checked += series.count
    tally.given_up += status["dropped"]
    tally.lost += abs(rank.returned() - series.count - status["dropped"])


@pytest.fixture
def small_disk(tmp_path):
    path = tmp_path / "disk"
    path.mkdir()
    if run("mount", "-t", "tmpfs", "-o", "size=8M", "none", path, check=False).returncode:
        pytest.skip("only root can mount a small filesystem")
    yield path
    run("umount", "-l", path)


def fill(disk):
    run("cp", "/dev/zero", disk / "filler", check=False)
    assert os.statvfs(disk).f_bavail == 0


def test_a_full_disk_and_then_space_again(tracer, small_disk, tally):
    source = small_disk / "traces"
    rank = tracer(source, env={"RANKFS_PROGRESS_TIMEOUT": "0.1"})
    rank.events(10)
    fill(small_disk)
    rank.events(MANY)
    assert rank.sync() == -errno.ENOSPC
    wait_for(lambda: "No space left" in Cat(source).ranks()[0]["note"])

    for number in range(100):
        rank.request(f"request {number}")
    rank.wait_begin("flush")
    wait_for(lambda: "flush" in Cat(source).text("diagnosis"))
    (small_disk / "filler").unlink()
    wait_for(lambda: "dumps" in Cat(source).text(".") and Cat(source).text("dumps"))
    check_outage(rank, source, "No space left on device", tally)


def test_what_a_full_disk_keeps_from_the_log_at_the_end_is_still_shown(tracer, small_disk):
    rank = tracer(small_disk / "traces")
    fill(small_disk)
    rank.events(5000)
    assert rank.close() == -errno.ENOSPC
    assert ticks_of(small_disk / "traces") == {0: whole(5000)}


def test_a_disk_that_is_full_from_the_start_leaves_the_job_untraced(tracer, small_disk):
    fill(small_disk)
    rank = tracer()
    assert rank.open(small_disk, 0, 1) == -errno.ENOSPC
    rank.events(MANY)
    assert rank.sync() == rank.close() == rank.end_process(0) == 0
    [warning] = rank.warnings()
    assert "No space left on device" in warning
    assert os.listdir(small_disk) == ["filler"]


def limit_file_size(rank, size):
    resource.prlimit(rank.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


def test_a_file_size_limit_and_then_none(tracer, source, tally):
    rank = tracer(source)
    limit_file_size(rank, 50_000)
    rank.events(MANY)
    limit_file_size(rank, resource.RLIM_INFINITY)
    check_outage(rank, source, "File too large", tally)


def test_a_limit_too_low_for_a_spool_still_counts_every_event(tracer, source):
    rank = tracer()
    limit_file_size(rank, 50_000)
    assert rank.open(source, 0, 1) == 0
    rank.events(MANY)
    assert rank.close() == -errno.EFBIG
    [status] = Cat(source).ranks()
    assert ticks_of(source) == {0: whole(status["events"])}
    assert status["events"] + status["dropped"] == MANY
    stored = slots(source)[0].read(DROPPED_AT, 8)
    assert int.from_bytes(stored, "little") == status["dropped"], "as every release reads it"


def open_on(network, tracer, source):
    rank = tracer()
    if network:
        rank.fault("network")
    assert rank.open(source, 0, 1) == 0
    return rank


@pytest.mark.parametrize(
    "fault, percent, network",
    [
        ("eintr", 50, False),
        ("short", 90, False),
        ("eio", 10, False),
        ("eio", 10, True),
        ("stale", 10, True),
        ("lose", 10, True),
    ],
)
def test_passing_faults_lose_nothing(fault, percent, network, tracer, source, tally):
    rank = open_on(network, tracer, source)
    while rank.fault(fault, percent) < 20:
        rank.events(MANY // 4)
        rank.sync()
    tally.faults = rank.fault("none")
    assert rank.close() == 0
    series = ticks_of(source)
    tally.checked = series[0].count
    tally.lost = rank.returned() - tally.checked
    assert series == {0: whole(rank.returned())}, Cat(source).text("status")
    assert Cat(source).states() == ["complete"]


@pytest.mark.parametrize(
    "fault, network, cause",
    [
        ("eio", False, "Input/output error"),
        ("enospc", True, "No space left on device"),
        ("hang", True, "does not answer"),
    ],
)
def test_an_outage_drops_and_counts(fault, network, cause, tracer, source, tally):
    rank = open_on(network, tracer, source)
    rank.events(10)
    rank.fault(fault)
    rank.events(MANY)
    rank.fault("none")
    check_outage(rank, source, cause, tally)


def test_a_slow_sync_keeps_no_event_from_being_seen(tracer, source):
    rank = tracer(source)
    rank.fault("hang_sync")
    rank.events(2_000_000)
    wait_for(lambda: Cat(source).ranks()[0]["events"] == 2_000_000)
    assert rank.fault("none") > 0
    assert rank.close() == 0 and not rank.warnings()


@pytest.mark.slow
@pytest.mark.parametrize("call", ["open", "sync", "close", "exit"])
def test_no_call_waits_for_ever_on_a_hung_filesystem(call, tracer, source):
    rank = tracer() if call == "open" else open_on(True, tracer, source)
    rank.fault("hang")
    rank.events(100)
    if call == "open":
        assert rank.open(source, 0, 1) == -errno.ETIMEDOUT
    elif call == "sync":
        assert {rank.sync() for _ in range(100)} == {-errno.ETIMEDOUT}
    elif call == "close":
        assert rank.close() == -errno.ETIMEDOUT
    assert rank.end_process(7) == 7
    [warning] = rank.warnings()
    assert "does not answer" in warning
    if call != "open":
        assert ticks_of(source) == {0: whole(100)}


def test_a_folder_that_cannot_be_written_leaves_the_job_untraced(tracer, source):
    source.chmod(0o555)
    rank = tracer(prefix=["setpriv", "--bounding-set=-all"] if os.geteuid() == 0 else [])
    assert rank.open(source, 0, 1) == -errno.EACCES
    rank.events(MANY)
    assert rank.end_process(0) == 0
    assert rank.warnings() == [
        f"rankfs: rank 0 runs without a trace: cannot write in {source}: Permission denied"
    ]


def test_a_kill_with_no_spool_says_that_events_may_be_lost(tracer, source):
    rank = tracer()
    limit_file_size(rank, 50_000)
    assert rank.open(source, 0, 1) == 0
    rank.events(10)
    rank.sync()
    rank.kill()
    assert "may be missing" in Cat(source).ranks()[0]["note"]
    run(RANKFS, "--seal", source)
    [status] = Cat(source).ranks()
    assert (status["state"], status["events"]) == ("dead", 10) and "lost" in status["note"]


@pytest.mark.parametrize("sealed", [False, True])
def test_a_rank_that_is_killed_under_a_size_limit_has_counted_its_losses(tracer, source, sealed):
    rank = tracer()
    limit_file_size(rank, 50_000)
    assert rank.open(source, 0, 1) == 0
    rank.events(MANY)
    wait_for(lambda: Cat(source).ranks()[0]["dropped"])
    assert rank.sync() == -errno.EFBIG
    assert rank.sync() == -errno.EFBIG  # the round that answered the first has ended
    rank.kill()
    if sealed:
        run(RANKFS, "--seal", source)
    [status] = Cat(source).ranks()
    assert ticks_of(source) == {0: whole(status["events"])}
    assert status["events"] + status["dropped"] == MANY


def test_a_sealer_under_a_size_limit_says_so_and_loses_nothing(tracer, source):
    rank = tracer(source)
    rank.fault("hang")
    rank.events(5000)
    rank.kill()
    result = run("prlimit", "--fsize=4096", RANKFS, "--seal", source, check=False)
    assert result.returncode == 1 and "File too large" in result.stderr
    assert ticks_of(source) == {0: whole(5000)}
