"""Taking stacks and samples changes nothing in a job, whichever way running threads are sampled."""

import pytest
import pytorch_jobs
from harness import RANKFS_RUN, Cat, run, run_files, wait_for
from host_files import ranks_with
from mpi_jobs import MPICH, OPEN_MPI, Job, sanitizer_environment
from stack_takers import WRAPPERS, build, take, threads_of, user_frames

slow = pytest.mark.slow

BUSY_THREADS = {"write": "write_blocks", "read": "read_blocks", "compute": "compute"}


def start_mpi(mpi, source, folder, wrapper, *flags):
    mpi.require()
    program = build("unharmed.c", "-g", "-DWITH_MPI", *flags, compiler=f"mpicc.{mpi.name}")
    tracer = [*sanitizer_environment(), RANKFS_RUN, "-d", source, "-t", "0.2"]
    return Job([*wrapper, *mpi.launcher, "-np", 1, *tracer, program], mpi.environment, folder)


def start_pytorch(source, folder, wrapper, level):
    library = build("unharmed.c", "-g", level, "-shared", "-fPIC")
    scripts = pytorch_jobs.SCRIPTS
    words = [scripts / "spawn.py", "fork", 1, scripts / "unharmed.py", library]
    command = [*wrapper, *pytorch_jobs.python_command(source), *words]
    return Job(command, pytorch_jobs.ENVIRONMENT, folder)


def await_rank(source, folder):
    wait_for((folder / "ready").exists, timeout=120)
    return Cat(source).ranks()[0]["pid"]


def finish(job, folder):
    (folder / "stop").touch()
    result = job.wait()
    assert (result.stdout, result.returncode) == ("0 faults\n", 0), result.stderr


def harass(job, source, folder, wrapper, rounds=3):
    """Asks for dumps, and since a rank looks for those only so often, takes stacks in between too.

    It goes on until every thread has had its turns, and has been seen whole in its own function.
    """
    pid = await_rank(source, folder)
    (control,) = run_files(source, "control")
    unseen = dict(BUSY_THREADS)

    def look():
        nonlocal rounds
        with control.open("a") as file:
            file.write("dump all\n")
        for thread in threads_of(take(folder, pid, 10, wrapper)):
            functions = [function for function, _ in user_frames(thread)]
            if "repeat" in functions or thread["name"] in BUSY_THREADS:
                assert thread["frames"] or thread["state"] == "running"
                assert not thread["frames"] or (functions[-1], thread["cut"]) == ("repeat", None)
            if unseen.get(thread["name"]) in functions:
                del unseen[thread["name"]]
        rounds -= 1
        return rounds <= 0 and not unseen and (folder / "done").exists()

    wait_for(look, timeout=60 + 6 * rounds)
    finish(job, folder)
    whole = [each for each in threads_of(Cat(source)) if user_frames(each) and not each["cut"]]
    assert len(whole) >= 11, "the main thread and the ten that wait"
    assert Cat(source).json("hotspots.json")["samples"] > 0


@pytest.mark.parametrize(
    "mpi, level, way",
    [
        pytest.param(mpi, level, way, id=f"{mpi.name}{level}-{way}", marks=marks)
        for mpi, marks in [(MPICH, []), (OPEN_MPI, [slow])]
        for level in ("-O0", "-O2")
        for way in WRAPPERS
    ],
)
def test_no_call_of_an_mpi_rank_is_cut_short_or_woken(source, tmp_path, mpi, level, way):
    with start_mpi(mpi, source, tmp_path, WRAPPERS[way], level) as job:
        harass(job, source, tmp_path, WRAPPERS[way])


@pytest.mark.parametrize(
    "level, way",
    [
        ("-O0", "no-perf"),
        ("-O2", "perf"),
        pytest.param("-O0", "perf", marks=slow),
        pytest.param("-O2", "no-perf", marks=slow),
    ],
)
def test_no_call_of_a_pytorch_rank_is_cut_short_or_woken(source, tmp_path, level, way):
    with start_pytorch(source, tmp_path, WRAPPERS[way], level) as job:
        harass(job, source, tmp_path, WRAPPERS[way])


@slow
@pytest.mark.parametrize("way", WRAPPERS)
def test_a_thousand_captures_change_nothing(source, tmp_path, way):
    with start_mpi(MPICH, source, tmp_path, WRAPPERS[way], "-O0") as job:
        harass(job, source, tmp_path, WRAPPERS[way], rounds=100)


def await_spinning_line(source):
    """Waits for stacks of outside.c's rank that computes, taken while it runs."""

    def found():
        groups = Cat(source).json("stacks.json")["groups"]
        mains = [group["threads"][0] for group in groups if 2 in group["ranks"]]
        return [each for each in mains if each["state"] == "running" and user_frames(each)]

    wait_for(lambda: ranks_with(source, "stacks"))
    (main,) = wait_for(found)
    assert main["cut"] is None and user_frames(main)[-1][0] == "main"


def start_spinning(source, folder, way, *flags, front=()):
    tracer = [*sanitizer_environment(), RANKFS_RUN, "-d", source, "-t", "0.2"]
    program = MPICH.compile("outside", *flags)
    command = [*front, *WRAPPERS[way], *MPICH.launcher, "-np", 3, *tracer, *program, "spin"]
    return Job(command, {}, folder)


@pytest.mark.parametrize("way", ["perf", "no-perf"])
def test_a_rank_that_gprof_times_gives_its_lines(source, tmp_path, way):
    with start_spinning(source, tmp_path, way, "-pg"):
        await_spinning_line(source)


@pytest.mark.parametrize("way", ["user-perf", "no-perf"])
def test_a_rank_that_perf_records_gives_its_lines(source, tmp_path, way):
    if run("perf", "stat", "-e", "cpu-clock", "true", check=False).returncode:
        pytest.skip("perf events are forbidden here")
    recorder = ["perf", "record", "-N", "-e", "cpu-clock", "-F", 99, "--call-graph=dwarf", "--"]
    with start_spinning(source, tmp_path, way, front=recorder):
        await_spinning_line(source)
