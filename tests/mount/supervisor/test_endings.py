"""A rank is followed from its start to its exit, and what ends a job does not change its verdict."""

import os
import shlex
import shutil
import re
import signal
from pathlib import Path

import pytest
from harness import RANKFS_CAT, Cat, run, site_matching, wait_for
from host_files import ranks_with
from mpi_jobs import MPICH, OPEN_MPI, SOURCES, Job, descendants, each_mpi, is_gone, site_of, traced
from supervised_jobs import marked_site, setups, slow
from verdicts import TIMEOUT_OPTION, told_verdicts, verdict

FINALIZE = site_matching(SOURCES / "endings.c", r"MPI_Finalize\(")
ENDED = {"dead", "complete"}  # Open MPI's MPI_Finalize returns once mpirun has gone

# Atoms that fly through walls which do not wrap around.
LOST_ATOMS = """
boundary f f f
lattice fcc 0.8442
region box block 0 4 0 4 0 4
create_box 1 box
create_atoms 1 box
mass 1 1.0
velocity all create 3.0 1
fix 1 all nve
run 200
"""


def await_text(view, expected, *phrases):
    def is_reached():
        text = view.text("diagnosis")
        return text.startswith(f"{expected[0]}: ") and all(each in text for each in phrases)

    try:
        wait_for(is_reached)
    finally:
        print(view.text("diagnosis"))
    assert verdict(view) == expected


def runs(source):
    return [path.name for path in source.iterdir()]


@setups("status", quick=["status"])
def test_a_bad_status_after_mpi_finalize_is_a_failure(mpi, once, case, source):
    result = mpi.run(source, 2, "endings", case, once=once, check=False)
    assert (result.returncode, told_verdicts(result.stderr)) == (5, [])
    headline = f"failed: rank 1 exited with status 5, after MPI_Finalize at {FINALIZE}\n"
    await_text(Cat(source), ("failed", None, [1]), headline)
    (place,) = Cat(source).json("diagnosis.json")["places"]
    assert (place["state"], place["site"]) == ("exited", FINALIZE)
    assert run(RANKFS_CAT, "--check", source, check=False).returncode == 3


EXITS = {  # the program with its arguments, the verdict with its suspects, and words before the line
    "exit": (["endings", "exit"], "crashed", [1], "status 0 without MPI_Finalize at", "exit"),
    "quick_exit": (["lifetimes", "quick_exit"], "crashed", [1], "6 without MPI_Finalize at", "quick_exit"),
    "libc_exits": (["lifetimes", "libc_exits"], "crashed", [1], "8 without MPI_Finalize at", "libc_exits"),
    "quick_end": (["lifetimes", "quick_end", "3"], "failed", [1], "with status 3 at", "quick_end"),
    "late_call": (["lifetimes", "late_call"], "failed", [1], "with status 1 at", "late_call"),
    "early_call": (["lifetimes", "early_call"], "crashed", [1], "with status 1 at", "early_call"),
    "early_abort": (["lifetimes", "early_abort"], "crashed", [1], "with code 9 at", "early_abort"),
    "early_exit": (["lifetimes", "early_exit"], "crashed", [1], "with status 4 at", "early_exit"),
}


@setups(*EXITS)
def test_an_exit_has_its_line(mpi, once, case, source):
    arguments, name, suspects, words, mark = EXITS[case]
    with mpi.start(source, 2, *arguments, once=once):  # MPICH may wait for ever for one that is gone
        await_text(Cat(source), (name, None, suspects), f"{words} {site_of(arguments[0] + '.c', mark)}")
    assert verdict(Cat(source)) == (name, None, suspects)
    assert ("before MPI_Init" in Cat(source).text("diagnosis")) == case.startswith("early")
    assert len(runs(source)) == 1


@slow
def test_a_return_from_main_before_mpi_init_has_its_status(source):
    OPEN_MPI.run(source, 2, "lifetimes", "early_return", check=False)
    await_text(Cat(source), ("crashed", None, [1]), "exited with status 7, before MPI_Init")


@slow
def test_lammps_that_loses_atoms_has_failed(source, tmp_path):
    OPEN_MPI.require("lmp")
    (tmp_path / "script").write_text(LOST_ATOMS)
    command = Path(shutil.which("lmp")), "-log", "none", "-in", "script"
    result = OPEN_MPI.run(source, 2, *command, check=False, cwd=tmp_path)
    assert result.returncode == 1 and "ERROR: Lost atoms" in result.stdout
    wait_for(lambda: verdict(Cat(source))[0] == "failed")
    assert "exited with status 1 at " in Cat(source).text("diagnosis").splitlines()[0]


def test_fortran_s_stop_has_its_line(source):
    MPICH.run(source, 2, "stopping", check=False)
    site = site_matching(SOURCES / "stopping.F90", "! stop")
    await_text(Cat(source), ("crashed", None, [1]), f"status 3 without MPI_Finalize at {site}")


@pytest.mark.parametrize(
    "case, expected",
    [
        ("sys_exit", ("deadlock", "missing-collective", [1])),  # mpi4py finalizes on its way out
        pytest.param("os_exit", ("crashed", None, [1]), marks=slow),
        pytest.param("at_the_end", ("failed", None, [1]), marks=slow),
        ("before_import", ("waiting", None, [1])),
    ],
)
def test_python_s_exits_and_late_start_have_their_line(source, case, expected):
    with OPEN_MPI.start(source, 2, "leaving", case, options=["-t", "1"]):
        await_text(Cat(source), expected, f" at {marked_site('leaving.py', case)}")


def test_an_exit_whose_handler_waits_in_mpi_finalize_has_its_line(source):
    with MPICH.start(source, 2, "lifetimes", "exit_finalizes"):
        phrase = f"rank 1 called exit at {site_of('lifetimes.c', 'give_up')}"
        await_text(Cat(source), ("deadlock", "missing-collective", [1]), phrase)


@pytest.mark.parametrize("arguments", [["quick_end", "0"], ["runs_another"], ["child_exits"]], ids=str)
def test_other_ways_to_end_well_are_ok(source, arguments):
    assert MPICH.run(source, 2, "lifetimes", *arguments, once=True).stderr == ""
    assert (verdict(Cat(source)), Cat(source).states()) == (("ok", None, []), ["complete"] * 2)


HANGS = {
    "before-init": ("endings", ("waiting", None, [1]), "before MPI_Init"),
    "after-finalize": ("endings", ("stuck", None, [1]), "after MPI_Finalize"),
    "all_early": ("lifetimes", ("stuck", None, [0, 1]), "before MPI_Init"),
}


@setups(*HANGS)
def test_a_hang_outside_mpi_has_its_line_and_keeps_it(mpi, once, case, source):
    program, expected, when = HANGS[case]
    phrases = "blocked in pause() at " + site_of(f"{program}.c", case), when
    with mpi.start(source, 2, program, case, once=once, options=TIMEOUT_OPTION):
        await_text(Cat(source), expected, *phrases)
    await_text(Cat(source), expected, *phrases)


@setups(*HANGS)
def test_abort_after_ends_a_hang_outside_mpi(mpi, once, case, source):
    program, expected, when = HANGS[case]
    result = mpi.run(source, 2, program, case, once=once, options=["--abort-after", "1"], check=False)
    assert result.returncode != 0 and site_of(f"{program}.c", case) in result.stderr
    await_text(Cat(source), expected, "ended by --abort-after", site_of(f"{program}.c", case), when)


@slow
def test_a_loop_before_mpi_init_is_spared_until_the_longer_limit(source):
    options = ["--abort-after", "1", "--abort-busy-after", "4"]
    MPICH.run(source, 2, "lifetimes", "early_spin", options=options, check=False)
    phrase = f"running at {site_of('lifetimes.c', 'early_spin')}"
    await_text(Cat(source), ("waiting", None, [1]), "ended by --abort-busy-after", phrase)


@pytest.mark.parametrize("case", ["long_set_up", "long_write"])
def test_slow_reading_and_writing_outside_mpi_is_no_hang(source, tmp_path, case, mount):
    options = ["--abort-after", "1", "--abort-busy-after", "0", "--print-diagnosis", "no"]
    view = mount(source)
    with MPICH.start(source, 2, "lifetimes", case, options=options, cwd=tmp_path) as job:
        over_the_limit = r"(with no call|_Init,|_Finalize,) for ([2-9]\.\d|\d\d) s"
        wait_for(lambda: re.search(over_the_limit, Cat(source).text("diagnosis")))
        assert verdict(Cat(source))[0] == ("waiting" if case == "long_set_up" else "ok")
        view.text("rank1.jsonl")
        (tmp_path / "go").touch()
        result = job.wait()
    assert (result.returncode, result.stderr) == (0, "")
    assert (verdict(Cat(source)), len(runs(source))) == (("ok", None, []), 1)
    wait_for(lambda: view.states() == ["complete"] * 2)
    assert "MPI_Finalize" in view.text("rank1.jsonl")


@slow
@pytest.mark.parametrize("once", [False, True])
@pytest.mark.parametrize("others_are_late", [False, True])
def test_a_rank_that_starts_just_as_it_is_given_a_trace_stays_in_its_run(tmp_path, once, others_are_late):
    """With this timeout, rankfs-run's first two tries come after about 450 and 650 ms."""
    options = [*TIMEOUT_OPTION, "--print-diagnosis", "no"]
    for delay in range(430, 690, 20):
        delays = [delay * others_are_late, delay + 5, delay + 10, delay + 15]
        source = tmp_path / str(delay)
        assert MPICH.run(source, 4, "lifetimes", "late", *delays, options=options, once=once).stderr == ""
        assert (len(runs(source)), Cat(source).states()) == (1, ["complete"] * 4)
        assert all("MPI_Finalize" in Cat(source).text(f"rank{rank}.jsonl") for rank in range(4))
        assert verdict(Cat(source))[0] == "ok"


def start_script(source, folder, script):
    """Two ranks of a shell script, in which $program is lifetimes."""
    (program,) = MPICH.compile("lifetimes")
    shell = ["sh", "-c", f"program={shlex.quote(str(program))}; {script}"]
    return Job([*MPICH.launcher, "-np", 2, *traced(source, *TIMEOUT_OPTION), *shell], {}, folder)


@pytest.mark.parametrize("status", [0, 1])
def test_a_tool_with_mpi_that_holds_a_rank_up_gives_way_to_it(source, tmp_path, status):
    script = f'[ "$PMI_RANK" = 0 ] || "$program" tool {status}; "$program" healthy'
    with start_script(source, tmp_path, script) as job:
        await_text(Cat(source), ("waiting", None, [1]), "before MPI_Init")
        (tmp_path / "go").touch()
        assert job.wait().returncode == 0
    assert (verdict(Cat(source)), len(runs(source))) == (("ok", None, []), 1)


def test_a_shell_or_a_tool_that_fails_is_no_rank(source, tmp_path):
    (tmp_path / "go").touch()
    with start_script(source, tmp_path, '"$program" tool 1; sleep 1; exit 0') as job:
        assert job.wait().returncode == 0
    assert runs(source) == []


def test_a_program_that_ends_well_without_mpi_init_leaves_no_run(source, tmp_path):
    with MPICH.start(source, 2, "lifetimes", "tool", "0", options=["-t", "1"], cwd=tmp_path) as job:
        wait_for(lambda: len(ranks_with(source, "stacks")) == 2)
        (tmp_path / "go").touch()
        assert "no trace" in job.wait().stderr
    assert runs(source) == []


@setups("endless")
def test_an_endless_loop_is_ok_until_the_longer_limit_ends_it(mpi, once, case, source):
    options = [*TIMEOUT_OPTION, "--abort-busy-after", "2"]
    with mpi.start(source, 2, "endings", case, once=once, options=options) as job:
        await_text(Cat(source), ("ok", None, []), "but the job uses the processor")
        job.wait()
    await_text(Cat(source), ("stuck", None, [0, 1]), "--abort-busy-after", site_of("endings.c", case))


def signal_all(job, number):
    """As a scheduler does: every process, one after another, the deepest first."""
    for pid in reversed([job.process.pid, *descendants(job.process.pid)]):
        if not is_gone(pid):
            os.kill(pid, number)


@setups("endless")
def test_a_job_that_a_signal_ends_says_so_and_where_its_ranks_were(mpi, once, case, source):
    view = Cat(source)
    with mpi.start(source, 2, "endings", case, once=once) as job:
        wait_for(lambda: "MPI_Barrier" in run(RANKFS_CAT, source, "profile", check=False).stdout)
        wait_for(lambda: site_of("endings.c", case) in view.text("hotspots"))
        signal_all(job, signal.SIGTERM)
        job.wait()
    last_call = "last seen to call MPI_Barrier at endings.c:"
    await_text(view, ("unknown", None, []), "ended by SIGTERM", last_call, site_of("endings.c", case))
    found = view.json("diagnosis.json")
    assert (found["ended_by"], found["signal"]) == ("signal", signal.SIGTERM)


@each_mpi
def test_a_deadlock_holds_when_its_ranks_abort_at_the_signal(mpi, source):
    expected = "deadlock", "cycle", [0, 1]
    with mpi.start(source, 2, "lifetimes", "aborts_when_told", options=TIMEOUT_OPTION) as job:
        wait_for(lambda: told_verdicts(job.output(1)))
        signal_all(job, signal.SIGTERM)
        log = job.wait().stderr
    assert told_verdicts(log) == ["deadlock"], log
    assert verdict(Cat(source)) == expected, Cat(source).text("diagnosis")


@setups("unsent", quick=["unsent"])
def test_a_deadlock_holds_when_its_launcher_is_killed_first(mpi, once, case, source):
    view, expected = Cat(source), ("deadlock", "missing-send", [0])
    with mpi.start(source, 2, "endings", case, once=once) as job:
        await_text(view, expected)
        pids = descendants(job.process.pid)
        names = {Path(f"/proc/{pid}/comm").read_text().strip(): pid for pid in [job.process.pid, *pids]}
        os.kill(names["hydra_pmi_proxy" if mpi is MPICH else "mpirun.openmpi"], signal.SIGKILL)
        wait_for(lambda: ENDED & set(view.states()))
        assert verdict(view) == expected, view.text("diagnosis")
        for pid in pids:
            if not is_gone(pid):
                os.kill(pid, signal.SIGKILL)
    wait_for(lambda: ENDED >= set(view.states()))
    assert (verdict(view), len(runs(source))) == (expected, 1), view.text("diagnosis")


@slow
def test_running_out_of_requests_gives_the_line_that_made_them(source):
    MPICH.run(source, 1, "lifetimes", "all_requests", check=False)
    phrase = f" requests with MPI_Irecv at {site_of('lifetimes.c', 'all_requests')}"
    await_text(Cat(source), ("crashed", None, [0]), phrase)


def test_running_out_of_communicators_gives_the_line_that_made_them(source):
    MPICH.run(source, 2, "endings", "leak", check=False)
    text = Cat(source).text("diagnosis")
    assert text.startswith("crashed: ")
    assert f" communicators with MPI_Comm_dup at {site_of('endings.c', 'leak')}, and not freed" in text


def test_a_crash_with_very_many_requests_gives_the_line_that_made_them(source):
    OPEN_MPI.run(source, 2, "lifetimes", "lost_requests", check=False)
    phrase = f"rank 1 had made 20000 requests with MPI_Recv_init at {site_of('lifetimes.c', 'lost_requests')}"
    await_text(Cat(source), ("crashed", None, [1]), phrase)


@pytest.mark.parametrize("size", [2, pytest.param(5, marks=slow)])
def test_a_call_that_only_one_rank_made_long_before_is_named(source, size):
    with OPEN_MPI.start(source, size, "lifetimes", "extra", options=["-t", "0.5"]):
        phrase = f"rank 1 called MPI_Allreduce at {site_of('lifetimes.c', 'extra')}"
        expected = "deadlock", "collective-mismatch", list(range(size))
        await_text(Cat(source), expected, phrase, "only rank 1 made that call")


def test_a_root_s_own_branch_is_no_such_call(source):
    with MPICH.start(source, 2, "lifetimes", "root_differs", options=TIMEOUT_OPTION):
        await_text(Cat(source), ("deadlock", "missing-collective", [1]))
        assert "only rank" not in Cat(source).text("diagnosis")


def test_a_job_that_got_past_a_mismatch_is_not_called_ok(source):
    MPICH.run(source, 2, "lifetimes", "harmless_mismatch")
    await_text(Cat(source), ("unknown", None, []), "calls that do not agree\n", "with root 1")
