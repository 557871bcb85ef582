"""What the interposer records, and that a job is none the worse for it."""

import collections
import itertools
import re
import subprocess
from pathlib import Path

import pytest
from harness import BUILD, FIXTURES, ROOT, Cat, run, site_matching, wait_for
from mpi_jobs import MPICH, OPEN_MPI, SOURCES, each_mpi

ANY, NOBODY = -1, -2
BINDINGS = ["-DMPIF_H", "-DUSE_MPI", "-DUSE_MPI_F08"]

# These are not recorded, or need a second job, or another program makes them.
NOT_IN_EVERY_CALL = {
    *["MPI_Comm_get_parent", "MPI_Comm_set_name", "MPI_Type_free", "MPI_Type_set_name"],
    *[f"MPI_{kind}_create_errhandler" for kind in ["Comm", "Win", "File", "Session"]],
    *["MPI_Session_init", "MPI_Init_thread", "MPI_Abort", "MPI_Comm_join", "MPI_Win_sync"],
    *["MPI_Comm_accept", "MPI_Comm_connect", "MPI_Comm_spawn", "MPI_Comm_spawn_multiple"],
}


def calls(source, rank):
    """Each call's name, its args on entry, and its args on return or None. Lines must nest."""
    found, open_calls = [], collections.defaultdict(list)
    for event in Cat(source).events(rank):
        assert (event["cat"], event["rank"]) == ("mpi", rank)
        if event["ph"] == "B":
            found.append([event["name"], event.get("args", {}), None])
            open_calls[event["tid"]].append(found[-1])
        else:
            call = open_calls[event["tid"]].pop()
            assert (event["ph"], event["name"]) == ("E", call[0])
            call[2] = event.get("args", {})
    return [tuple(call) for call in found]


def names(source, rank):
    return [name for name, _, _ in calls(source, rank)]


def symbols(library, prefix=""):
    return set(
        re.findall(rf" {prefix}(MPI_\w+)", run("nm", "-D", "--defined-only", library).stdout)
    )


def site(file, mark):
    return site_matching(SOURCES / file, f"site: {mark}")


def await_text(source, path):
    return wait_for(lambda: run(*Cat(source).command, path, check=False).stdout)


def timeless(dump):
    """A dump's lines without its heading, the ages and the stacks."""
    without_stacks = re.sub(r"^stacks:\n(  .*\n)*", "", dump, flags=re.M)
    return re.sub(r" age=[0-9.]+s", "", without_stacks).strip().splitlines()[1:]


@each_mpi
def test_every_intercepted_call_is_recorded_once_and_in_order(mpi, source, tmp_path):
    mpi.run(source, 2, "every_call", cwd=tmp_path)
    for rank in range(2):
        recorded = calls(source, rank)
        assert [call[0] for call in recorded] == (tmp_path / f"calls.{rank}").read_text().split()
        assert not [call for call in recorded if call[2] is None or "error" in call[2]]
        assert not [call for call in recorded if call[1].get("comm") == "unknown"]
    assert Cat(source).states() == ["complete"] * 2

    wrapped = symbols(BUILD / f"core/rank/librankfs-{mpi.name}.so", "rankfs_")
    library = re.search(
        r"libmpi(?:ch)?\.so\S* => (\S+)", run("ldd", *mpi.compile("every_call")).stdout
    )
    assert (wrapped & symbols(library[1])) - NOT_IN_EVERY_CALL == set(names(source, 0))

    def collectives(rank):
        every = [
            (name, args["comm"], args["sequence"])
            for name, args, _ in calls(source, rank)
            if "sequence" in args
        ]
        return [each for each in every if each[1] != "self"]

    assert collectives(0) == collectives(1)
    assert len(set(each[1:] for each in collectives(0))) == len(collectives(0))


@each_mpi
def test_args_give_world_ranks_and_what_arrived(mpi, source):
    mpi.run(source, 3, "scenarios", "arguments")
    backwards = calls(source, 1)[1][2]["newcomm"]
    start = [
        ("MPI_Init", {}, {}),
        ("MPI_Comm_split", {"comm": "world", "sequence": 1}, {"newcomm": backwards}),
    ]
    end = [
        ("MPI_Bcast", {"bytes": 20, "comm": backwards, "root": 2, "sequence": 1}, {}),
        ("MPI_Gather", {"bytes": 8, "comm": "world", "root": 1, "sequence": 2}, {}),
        ("MPI_Finalize", {}, {}),
    ]
    assert calls(source, 0) == [
        *start,
        ("MPI_Send", {"peer": 2, "tag": 7, "bytes": 24, "comm": backwards}, {}),
        ("MPI_Send", {"peer": 2, "tag": 8, "bytes": 4, "comm": "world"}, {}),
        ("MPI_Send", {"peer": NOBODY, "tag": 9, "bytes": 4, "comm": "world"}, {}),
        *end,
    ]
    assert calls(source, 1) == start + end
    assert calls(source, 2) == [
        *start,
        (
            "MPI_Recv",
            {"peer": ANY, "tag": ANY, "bytes": 40, "comm": backwards},
            {"peer": 0, "tag": 7, "bytes": 24},
        ),
        ("MPI_Irecv", {"peer": ANY, "tag": 8, "bytes": 8, "comm": "world", "request": 1}, {}),
        ("MPI_Irecv", {"peer": 1, "tag": 5, "bytes": 4, "comm": "world", "request": 2}, {}),
        ("MPI_Cancel", {"request": 2}, {}),
        ("MPI_Waitall", {}, {"completed": 2, "requests": "1=0:8:4,2=cancelled"}),
        *end,
    ]


@each_mpi
def test_level_2_adds_every_argument_and_empty_polls(mpi, source, tmp_path):
    mpi.run(source, 2, "every_call", options=["-l", "2"], cwd=tmp_path)
    recorded = calls(source, 0)
    reduce = next(args for name, args, _ in recorded if name == "MPI_Allreduce")
    assert (reduce["count"], reduce["datatype"], reduce["op"]) == (1, "MPI_INT", "MPI_SUM")
    assert int(reduce["sendbuf"], 16) != int(reduce["recvbuf"], 16)
    assert len(recorded) > len((tmp_path / "calls.0").read_text().split())


@each_mpi
def test_bad_calls_fail_as_they_do_untraced(mpi, source):
    bare = mpi.run(None, 2, "scenarios", "errors").stdout
    assert mpi.run(source, 2, "scenarios", "errors", options=["-l", "2"]).stdout == bare
    failures = re.findall(r"^(MPI_\w+).*: [1-9]\d*$", bare, re.M)
    recorded = calls(source, 0)
    assert [name for name, _, end in recorded if "error" in end] == failures
    assert recorded[-2] == ("MPI_Barrier", {"comm": "world", "sequence": 1}, {})


@each_mpi
def test_a_handler_may_jump_out_of_a_call(mpi, source):
    mpi.run(source, 2, "scenarios", "jump")
    _, broadcast, barrier, _ = calls(source, 0)
    assert "error" in broadcast[2]
    assert barrier == ("MPI_Barrier", {"comm": "world", "sequence": 1}, {})


@each_mpi
def test_a_handler_may_throw_and_a_program_may_add_events_of_its_own(mpi, source):
    library = [
        f"-I{ROOT}/include",
        f"-L{BUILD}/core/rank",
        "-lrankfs",
        "-Wl,--allow-shlib-undefined",
    ]
    mpi.run(source, 1, "throwing", flags=library, env={"LD_LIBRARY_PATH": f"{BUILD}/core/rank"})
    lines = [f"{event['ph']} {event['name']}" for event in Cat(source).events(0)]
    assert lines[2:] == [
        "B MPI_Send",
        "E MPI_Send",
        "i caught",
        "B MPI_Finalize",
        "E MPI_Finalize",
        "i after",
    ]
    assert Cat(source).states() == ["complete"]


def test_another_profiling_tool_still_gets_its_calls(source, tmp_path):
    MPICH.require("mpicc.mpich")
    tool = """
        #include <mpi.h>
        #include <stdio.h>
        int MPI_Barrier(MPI_Comm comm) { puts("tool"); return PMPI_Barrier(comm); }
    """
    run("mpicc.mpich", "-shared", "-fPIC", "-o", tmp_path / "tool.so", "-xc", "-", input=tool)
    script = f'LD_PRELOAD="$LD_PRELOAD:{tmp_path}/tool.so" exec "$0" callback'
    assert (
        MPICH.run(source, 1, Path("/bin/sh"), "-c", script, *MPICH.compile("scenarios")).stdout
        == "tool\n"
    )
    assert names(source, 0) == ["MPI_Init", "MPI_Finalize", "MPI_Barrier"]


@each_mpi
def test_a_callback_s_calls_lie_inside_the_call_that_ran_it(mpi, source):
    mpi.run(source, 2, "scenarios", "callback")
    lines = [f"{event['ph']} {event['name']}" for event in Cat(source).events(1)]
    assert lines[2:] == ["B MPI_Finalize", "B MPI_Barrier", "E MPI_Barrier", "E MPI_Finalize"]


@each_mpi
def test_each_thread_s_waits_complete_its_own_requests(mpi, source):
    mpi.run(source, 1, "scenarios", "threads")
    by_thread = collections.defaultdict(list)
    for event in Cat(source).events(0):
        if event["name"] not in ("MPI_Init_thread", "MPI_Finalize"):
            by_thread[event["tid"]].append(event.get("args"))
    assert [len(args) for args in by_thread.values()] == [500 * 6] * 4
    for args in by_thread.values():
        for receive, send, wait in zip(args[0::6], args[2::6], args[5::6]):
            assert (
                wait["requests"] == f"{receive['request']}=0:{receive['tag']}:4,{send['request']}"
            )


@each_mpi
def test_a_tight_loop_of_polls_is_recorded_as_the_one_that_succeeds(mpi, source):
    mpi.run(source, 1, "scenarios", "tight")
    polls = [(name, end) for name, _, end in calls(source, 0) if re.search("Test|probe", name)]
    expected, requests = [], itertools.count(1)
    for tag in range(120):
        name = ["Test", "Testany", "Testall", "Testsome", "Iprobe", "Improbe"][tag % 6]
        end = {"peer": 0, "tag": tag, "bytes": 4}
        if name in ("Test", "Testany"):
            end["request"] = next(requests)
        elif name in ("Testall", "Testsome"):
            end = {"completed": 1, "requests": f"{next(requests)}=0:{tag}:4"}
        expected.append((f"MPI_{name}", end))
    assert polls == expected


@each_mpi
def test_a_tight_loop_of_polls_counts_as_waiting(mpi, source):
    with mpi.start(source, 1, "scenarios", "spin", options=["-t", "0.2"]):
        wait_for(lambda: "256 pending requests" in await_text(source, "dumps/rank0.txt"))
    assert f"polling in MPI_Test at {site('scenarios.c', 'spin')}" in Cat(source).text(
        "dumps/rank0.txt"
    )


@each_mpi
@pytest.mark.parametrize("binding", BINDINGS)
def test_fortran_calls_are_recorded_once(mpi, binding, source, tmp_path):
    assert mpi.run(source, 2, "fortran", flags=[binding], cwd=tmp_path).stdout == "sum 3\n"
    recorded = calls(source, 1)
    assert [name.removeprefix("MPI_") for name, _, _ in recorded] == (
        "Init Comm_dup Irecv Isend Waitall Sendrecv Ibarrier Test Allreduce File_open File_close "
        "Comm_free Finalize"
    ).split()
    assert recorded[5][2] == {"peer": 0, "tag": 6, "bytes": 4}


@each_mpi
@pytest.mark.parametrize("binding", BINDINGS)
def test_a_fortran_dump_names_the_fortran_line(mpi, binding, source):
    with mpi.start(source, 2, "fortran", "hang", flags=[binding], options=["-t", "0.2"]):
        dump = wait_for(
            lambda: (text := await_text(source, "dumps/rank1.txt")) and "MPI_Recv" in text and text
        )
    assert timeless(dump)[-3:] == [
        f"blocked in MPI_Recv at {site('fortran.F90', 'recv')}",
        "1 pending request",
        "  recv source=0 tag=4 count=1 datatype=MPI_INTEGER comm=world",
    ]


def test_mpi4py_is_traced(source):
    OPEN_MPI.require("/usr/lib/python3/dist-packages/mpi4py")
    assert OPEN_MPI.run(source, 2, "objects").stdout == "{'answer': 42}\n"
    assert names(source, 0) == ["MPI_Init_thread", "MPI_Send", "MPI_Barrier", "MPI_Finalize"]
    assert names(source, 1)[1:3] == ["MPI_Mprobe", "MPI_Mrecv"]
    assert Cat(source).states() == ["complete"] * 2


@each_mpi
def test_a_job_may_change_folder_and_start_other_programs(mpi, source):
    result = mpi.run(source.name, 2, "scenarios", "subprocess", cwd=source.parent)
    assert (result.stdout, result.stderr) == ("from a shell\n" * 2, "")
    assert names(source, 1) == ["MPI_Init", "MPI_Barrier", "MPI_Finalize"]


@each_mpi
def test_a_job_goes_on_without_a_place_for_its_trace(mpi, tmp_path):
    (tmp_path / "file").touch()
    result = mpi.run(tmp_path / "file/traces", 1, "scenarios", "threads")
    (line,) = result.stderr.splitlines()
    assert "without a trace" in line and "Not a directory" in line


@each_mpi
def test_abort_loses_nothing(mpi, source):
    assert mpi.run(source, 2, "scenarios", "aborts", check=False).returncode == 7
    assert calls(source, 1)[-1] == ("MPI_Abort", {"code": 7}, None)
    for rank in range(2):
        assert names(source, rank)[:502] == ["MPI_Init", *["MPI_Sendrecv"] * 500, "MPI_Barrier"]
    wait_for(lambda: Cat(source).states() == ["dead"] * 2)


@each_mpi
def test_a_hung_job_dumps_when_the_timeout_is_set(mpi, source, mount):
    view = mount(source)
    with mpi.start(source, 2, "scenarios", "hang", options=["-l", "0", "-t", "0"]):
        wait_for(lambda: view.states() == ["running"] * 2)
        assert view.list("dumps") == []
        view.write("control/progress_timeout", 1)
        wait_for(lambda: view.list("dumps") == ["rank0.txt", "rank1.txt"])
        wait_for(lambda: all("halo" in view.text(f"dumps/rank{rank}.txt") for rank in range(2)))

    assert timeless(view.text("dumps/rank0.txt"))[-4:] == [
        f"blocked in MPI_Waitall at {site('scenarios.c', 'waitall')}",
        "2 pending requests",
        "  recv source=1 tag=7 count=512 datatype=MPI_DOUBLE comm=world",
        "  send dest=1 tag=9 count=4 datatype=MPI_BYTE comm=halo synchronous",
    ]
    assert timeless(view.text("dumps/rank1.txt"))[-5:] == [
        f"polling in MPI_Iprobe at {site('scenarios.c', 'iprobe')}",
        "3 pending requests",
        "  recv source=0 tag=7 count=512 datatype=MPI_DOUBLE comm=world",
        "  send dest=0 tag=9 count=4 datatype=MPI_BYTE comm=halo synchronous",
        "  probe source=any tag=3 comm=world",
    ]
    assert view.events(0) == []


def test_a_rank_that_never_pauses_still_dumps_on_request(source, mount):
    view = mount(source)
    with MPICH.start(source, 1, "scenarios", "busy", options=["-l", "0"]):
        wait_for(lambda: view.states() == ["running"])
        view.write("control/dump", "all")
        wait_for(lambda: view.list("dumps"))
    assert "dump requested" in view.text("dumps/rank0.txt")


def test_a_rank_waiting_in_init_is_seen(source):
    (program,) = MPICH.compile("scenarios")
    script = f'[ "$PMI_RANK" = 0 ] && exec "{program}" none; exec sleep 600'
    with MPICH.start(source, 2, Path("/bin/sh"), "-c", script, options=["-t", "0.2"]):
        assert "blocked in MPI_Init at scenarios.c:" in await_text(source, "dumps/rank0.txt")


def follow(spawn, view, output):
    wait_for(lambda: "rank1.jsonl" in view.list())
    with output.open("w") as file:
        spawn(
            "tail",
            "-n+1",
            "-s0.05",
            "-f",
            view.path / "rank1.jsonl",
            stdout=file,
            stderr=subprocess.DEVNULL,
        )


def check_followed(view, output):
    wait_for(lambda: set(view.states()) == {"complete"})
    whole = view.bytes("rank1.jsonl")
    wait_for(lambda: output.stat().st_size >= len(whole))
    assert output.read_bytes() == whole
    assert b'"ph":"E","name":"MPI_Finalize"' in whole[-200:]


@each_mpi
def test_netpipe_runs_unmodified_while_tail_follows(mpi, source, mount, spawn, tmp_path):
    netpipe = Path({MPICH: "/usr/bin/NPmpich2", OPEN_MPI: "/usr/bin/NPopenmpi"}[mpi])
    mpi.require(netpipe)
    view = mount(source)
    with mpi.start(source, 2, netpipe, "-i", "-n", "5", "-u", "65536", cwd=tmp_path) as job:
        follow(spawn, view, tmp_path / "followed")
        result = job.wait()
    assert result.returncode == 0 and "failed" not in result.stderr
    assert result.stderr.count("Integrity check passed") == 28
    check_followed(view, tmp_path / "followed")


def test_hpcc_runs_unmodified_while_tail_follows(source, mount, spawn, tmp_path):
    hpcc = Path("/usr/bin/hpcc")
    OPEN_MPI.require(hpcc)
    (tmp_path / "hpccinf.txt").write_bytes((FIXTURES / "hpccinf.txt").read_bytes())
    view = mount(source)
    with OPEN_MPI.start(source, 2, hpcc, cwd=tmp_path) as job:
        follow(spawn, view, tmp_path / "followed")
        assert job.wait(300).returncode == 0
    report = (tmp_path / "hpccoutf.txt").read_text()
    assert "Success=1" in report and "FAILED" not in report
    check_followed(view, tmp_path / "followed")


def test_the_manual_lists_every_call_in_the_table():
    rows = re.findall(
        r"^([A-Z]\w+) +([^s\s]+)\b", (ROOT / "core/rank/mpi/calls.table").read_text(), re.M
    )
    page = (ROOT / "docs/man/rankfs-events.7.scd").read_text()
    listed = set(re.findall(r"\w+", page.partition("# COVERED CALLS")[2]))
    # The manual has these forms in a sentence each.
    forms = [("^Isend|^Send_init", "Send"), ("^Irecv|^Recv_init", "Recv"), ("iflush", "flush")]
    forms += [("write", "read"), ("_(begin|end)$", "")]
    for name, _ in rows:
        for pattern, plain in forms:
            name = re.sub(pattern, plain, name)
        assert name in listed
    assert len(rows) > 100
