"""Ranks on two hosts and the mount on a third, with a network filesystem between them."""

import time
from pathlib import Path

import pytest
from cluster import SOLVER_DIAGNOSIS, SOURCE, RemoteCat, RemoteMount
from filesystems import FILESYSTEMS
from harness import RANKFS, RANKFS_RUN, TIMEOUT, wait_for
from tracer import TRACER

HOUR = 3600
LIBFAKETIME = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"))
LONGER_THAN_SILENCE = 15  # seconds

on_every_filesystem = pytest.mark.parametrize("cluster", FILESYSTEMS, indirect=True)


def skewed(hours):
    """A prefix that moves a program's time of day, but not the times of the files that it sees."""
    keep = ["FAKETIME_DONT_FAKE_MONOTONIC=1", "NO_FAKE_STAT=1"]
    return ["env", f"LD_PRELOAD={LIBFAKETIME}", f"FAKETIME={hours:+}h", *keep]


def record_and_abort(rank, count):
    """In one write, so that the last events have no time to leave the rank's host."""
    rank.process.stdin.write(f"events 1 0\nsync\nevents {count - 1} 0\n".encode())
    rank.end_process("abort")


@on_every_filesystem
def test_rank_files_grow_on_another_host(cluster, job, start):
    ranks = [start(node, rank, 2) for rank, node in enumerate(cluster.nodes)]
    job.await_states("running", "running", never=["dead", "complete", "error"])
    assert [rank["host"] for rank in job.ranks()] == ["n0", "n1"]

    seen = b""
    for round in range(1, 6):
        for number, rank in enumerate(ranks):
            rank.events(3000)
            job.await_ticks(number, 3000 * round)
        assert job.bytes("rank1.jsonl").startswith(seen)
        seen = job.bytes("rank1.jsonl")

    assert [rank.close() for rank in ranks] == [0, 0]
    job.await_states("complete", "complete", never=["dead", "error"])
    assert job.bytes("rank1.jsonl") == RemoteCat(cluster.n0).bytes("rank1.jsonl") == seen
    assert [rank.warnings() for rank in ranks] == [[], []]


def test_tail_follows_a_rank_through_rotations_on_another_host(cluster, job, start, spawn, folder):
    rank = start(cluster.n0, RANKFS_MAX_SIZE="64K")
    job.await_states("running")
    with open(folder / "tail", "w") as out:
        spawn(*cluster.login.prefix, "tail", "-Fs0.1", f"{job.path}/rank0.jsonl", stdout=out)
    for round in range(1, 21):
        rank.events(1000)
        last = f'"n":{1000 * round - 1}}}}}\n'
        job.await_that(lambda: (folder / "tail").read_text().endswith(last))
    assert job.ranks()[0]["expired"] > 0
    assert job.states() == ["running"]


@on_every_filesystem
def test_ranks_that_start_at_once_on_two_hosts_make_one_run(cluster, job, start):
    ranks = [start(cluster.nodes[rank % 2], source=None) for rank in range(16)]
    for rank in ranks:
        rank.level()
    for number, rank in enumerate(ranks):
        rank.send("open", SOURCE, number, len(ranks))
    assert [rank.answer() for rank in ranks] == [0] * len(ranks)
    job.await_states(*["running"] * len(ranks), never=["dead", "error"])
    assert cluster.login.run("ls", "-A", SOURCE).stdout == "job\n"


def test_a_later_run_takes_over_the_mount(cluster, job, start):
    start(cluster.n0, RANKFS_RUN="z").close()
    job.await_states("complete")
    start(cluster.n1, RANKFS_RUN="a", under=skewed(-1))
    job.await_states("running")
    assert job.json("status.json")["run"] == "a"


@on_every_filesystem
def test_control_writes_and_dumps_cross_hosts(cluster, job, start):
    ranks = [start(node, rank, 2) for rank, node in enumerate(cluster.nodes)]
    job.await_states("running", "running")

    job.write("control/trace_level", 2)
    job.await_that(lambda: job.text("control/applied") == "2/2\n")
    assert [rank.level() for rank in ranks] == [2, 2]

    assert job.list("dumps") == []
    ranks[0].request("halo from the left")
    job.write("control/dump", 0)
    job.await_that(lambda: job.list("dumps") == ["rank0.txt"])
    assert "halo from the left" in job.text("dumps/rank0.txt")

    ranks[1].wait_begin("the reduction")
    job.write("control/progress_timeout", 0.5)
    job.await_states("running", "stalled")
    job.await_that(lambda: "rank1.txt" in job.list("dumps"))
    assert job.text("dumps/rank1.txt").startswith("rank 1 on n1, pid ")
    assert "blocked in the reduction" in job.text("dumps/rank1.txt")


def test_mounts_on_two_hosts_both_write_control(cluster, job, start):
    rank = start(cluster.n0)
    other = RemoteMount(cluster.n1)
    for mount in job, other:
        mount.await_states("running")
    for round in range(1, 6):
        job.write("control/progress_timeout", round)
        other.write("control/trace_level", round % 3)
    wait_for(lambda: rank.level() == 2)
    for mount in job, other:
        mount.await_that(lambda: mount.text("control/progress_timeout") == "5\n")
        mount.await_that(lambda: mount.text("control/trace_level") == "2\n")


@pytest.mark.parametrize("mpi", ["mpich", "openmpi"])
def test_a_hang_across_hosts_is_diagnosed(cluster, job, solver, spawn, mpi):
    spawn(*cluster.mpirun(mpi, solver(mpi)))
    job.await_states(*["running"] * 4)
    assert [rank["host"] for rank in job.ranks()] == ["n0", "n0", "n1", "n1"]
    job.write("control/progress_timeout", 2)
    job.await_states(*["stalled"] * 4)
    assert job.await_verdict("deadlock") == SOLVER_DIAGNOSIS
    job.await_that(lambda: len(job.list("dumps")) == 4)
    assert "blocked in MPI_Waitall at solver.c:" in job.text("dumps/rank3.txt")


def test_a_hang_is_diagnosed_though_nothing_sealed_its_killed_ranks(cluster, solver, spawn):
    spawn(*cluster.mpirun("mpich", solver("mpich"), options=["-t", "2"]))
    watcher = RemoteMount(cluster.login)
    watcher.await_verdict("deadlock")
    for node in cluster.nodes:
        node.destroy()

    job = RemoteMount(cluster.login)
    job.await_states(*["silent"] * 4, never=["dead", "complete"])
    assert job.await_verdict("deadlock") == SOLVER_DIAGNOSIS
    assert RemoteCat(cluster.login).json("diagnosis.json")["verdict"] == "deadlock"


def test_a_killed_rank_is_dead_with_its_last_events_once_its_host_seals_it(cluster, job, start):
    rank = start(cluster.n0)
    job.await_states("running")
    record_and_abort(rank, 5000)

    for stranger in cluster.n1, cluster.login:
        stranger.run(RANKFS, "--seal", SOURCE)
    job.await_states("silent", never=["dead", "complete"])
    before = job.bytes("rank0.jsonl")

    cluster.n0.run(RANKFS, "--seal", SOURCE)
    job.await_states("dead")
    assert job.ticks(0) == list(range(5000))
    assert job.bytes("rank0.jsonl").startswith(before)
    assert cluster.n0.run("ls", "/dev/shm").stdout == ""


def test_rankfs_run_seals_its_killed_rank(cluster, job, start):
    rank = start(cluster.n0, under=[RANKFS_RUN, "-d", SOURCE])
    record_and_abort(rank, 5000)
    job.await_states("dead", never=["complete"])
    assert job.ticks(0) == list(range(5000))


def test_the_next_job_on_a_host_seals_what_the_last_one_left(cluster, job, start):
    rank = start(cluster.n0)
    record_and_abort(rank, 5000)
    start(cluster.n0, source=f"{SOURCE}-elsewhere")
    job.await_states("dead")
    assert job.ticks(0) == list(range(5000))


def test_a_mount_on_the_ranks_own_host_needs_no_seal(cluster, start):
    rank = start(cluster.n0)
    record_and_abort(rank, 5000)
    job = RemoteMount(cluster.n0)
    assert job.states() == ["dead"]
    assert job.ticks(0) == list(range(5000))


@pytest.mark.parametrize("cluster", ["glusterfs"], indirect=True)
@pytest.mark.parametrize("place", ["another host", "another pid namespace"])
def test_a_pid_from_elsewhere_is_not_trusted(cluster, start, place):
    """Rank 0 lives and rank 1 is killed. Where the mount is, their pids suggest the opposite."""
    reader = cluster.login if place == "another host" else cluster.n0
    reader.run("hostname", "n0")
    contain = ["unshare", "--pid", "--fork", "--mount-proc"]
    high_pid = ["sh", "-c", 'echo 30000 >/proc/sys/kernel/ns_last_pid; "$@"', "-"]
    start(cluster.n0, 0, 2, under=contain + high_pid)
    start(cluster.n0, 1, 2, under=[*contain, "--kill-child"]).destroy()

    job = RemoteMount(reader)
    assert [rank["pid"] for rank in job.ranks()] == [30001, 1]
    assert not reader.exists("/proc/30001")
    reader.run(RANKFS, "--seal", SOURCE)
    job.await_that(lambda: job.states()[1] != "running")
    # On the rank's own host, the lock on its spool tells what no pid can.
    job.keep_states("running", "silent" if place == "another host" else "dead", seconds=3)


@pytest.mark.parametrize("cluster", ["sshfs"], indirect=True)
def test_the_file_servers_own_locks_are_not_trusted_elsewhere(cluster, job, start):
    """To the server SOURCE is a local folder. Its locks and its clients' do not meet."""
    folder = cluster.exported / "traces"
    start(cluster.server, 0, 2, source=folder).events(100)
    start(cluster.n0, 1, 2).events(100)
    cluster.login.run(RANKFS, "--seal", SOURCE)
    cluster.server.run(RANKFS, "--seal", folder)
    for mount in job, RemoteMount(cluster.server, folder):
        mount.await_states("running", "running", never=["dead", "complete"])
        mount.keep_states("running", "running", seconds=3)


@pytest.mark.parametrize("cluster", ["sshfs"], indirect=True)
def test_a_rank_in_a_containers_own_files_lives_until_it_is_killed(cluster, start):
    source = "/etc/traces"  # which is on overlayfs
    rank = start(cluster.n0, source=source)
    cluster.n0.run(RANKFS, "--seal", source)
    job = RemoteMount(cluster.n0, source)
    assert job.states() == ["running"]
    record_and_abort(rank, 5000)
    job.await_states("dead")
    assert job.ticks(0) == list(range(5000))


def test_clocks_hours_apart_change_no_state(cluster, job, start):
    ranks = [start(cluster.n0, 0, 2, under=skewed(+1)), start(cluster.n1, 1, 2, under=skewed(-1))]
    for number, rank in enumerate(ranks):
        rank.events(1)
        job.await_ticks(number, 1)
    assert [round((job.events(rank)[0]["ts"] / 1e9 - time.time()) / HOUR) for rank in [0, 1]] == [
        1,
        -1,
    ]

    early = RemoteMount(cluster.login, prefix=skewed(+2))
    job.keep_states("running", "running", seconds=LONGER_THAN_SILENCE)
    assert early.states() == RemoteCat(cluster.login).states() == ["running", "running"]

    for node, row in zip(cluster.nodes, job.ranks()):
        node.run("kill", "-STOP", row["pid"])
    for mount in job, early:
        mount.await_states("silent", "silent", never=["dead", "complete"])


def test_clocks_hours_apart_change_no_verdict(cluster, job, solver, spawn):
    cluster.n0.prefix += skewed(+1)
    cluster.n1.prefix += skewed(-1)
    spawn(*cluster.mpirun("mpich", solver("mpich"), options=["-t", "2"]))
    verdicts = set()

    def diagnosed():
        verdicts.add(job.json("diagnosis.json")["verdict"])
        return "deadlock" in verdicts

    job.await_that(diagnosed)
    assert not verdicts & {"straggler", "crashed"}
    assert job.await_verdict("deadlock") == SOLVER_DIAGNOSIS
    assert round((job.events(0)[0]["ts"] - job.events(3)[0]["ts"]) / 1e9 / HOUR) == 2


@pytest.mark.slow
@on_every_filesystem
def test_ranks_that_start_at_the_same_instant_make_one_run(cluster, spawn):
    """Of the races between two hosts to make a run, only one in some dozens is close enough."""
    jobs, start = 200, time.time() + 2
    script = f"""for job in $(seq {jobs}); do
        (/usr/bin/python3 -Sc "import time; time.sleep(max(0, {start} + $job / 4 - time.time()))"
            echo 'open {SOURCE} -1 -1'; sleep 3; echo close) |
            MASTER_ADDR=n0 MASTER_PORT=$((30000 + job)) RANK=$0 WORLD_SIZE=4 {TRACER} >/dev/null &
        sleep 0.2
    done; wait"""
    for rank in [spawn(*cluster.nodes[rank // 2].prefix, "sh", "-c", script, rank) for rank in range(4)]:
        rank.wait(4 * TIMEOUT)
    names = cluster.login.run("ls", "-A", SOURCE).stdout.split()
    assert ([name for name in names if "~" in name or name[0] == "."], len(names)) == ([], jobs)
