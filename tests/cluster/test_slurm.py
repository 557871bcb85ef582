"""Real Slurm jobs of an ordinary user, on two nodes."""

import re

import pytest
from cluster import SOLVER_DIAGNOSIS, SOURCE
from harness import run, wait_for
from mpi_jobs import SOURCES, site_of
from slurm import LOCK, Slurm
from verdicts import told_verdicts

pytestmark = pytest.mark.parametrize("cluster", ["glusterfs"], indirect=True)

PLUGINS = {"mpich": "pmi2", "openmpi": "pmix"}


@pytest.fixture
def slurm(cluster):
    return Slurm(cluster)


@pytest.fixture
def logged(folder):
    """logged(mpi) compiles the jobs whose logs are looked at."""

    def build(mpi):
        run(f"mpicc.{mpi}", "-g", "-o", folder / f"logged-{mpi}", SOURCES / "logged.c")
        return folder / f"logged-{mpi}"

    return build


def srun(mpi, program, *options):
    return f"srun --mpi={PLUGINS[mpi]} rankfs-run -d {SOURCE} {' '.join(options)} {program}"


def submit_hanging_job(slurm, job, solver, mpi, *options):
    number = slurm.submit(srun(mpi, solver(mpi), "-t", "2"), *options)
    job.await_states(*["stalled"] * 4)
    return number


def check_post_mortem(job):
    job.await_states(*["dead"] * 4)
    assert job.await_verdict("deadlock") == SOLVER_DIAGNOSIS
    assert "blocked in MPI_Waitall at solver.c:" in job.text("dumps/rank3.txt")
    assert [job.events(rank)[-1]["name"] for rank in range(4)] == ["MPI_Allreduce"] * 3 + [
        "MPI_Waitall"
    ]


# Between hosts, MPICH 4.0 with UCX over TCP often hangs in MPI_Finalize, traced or not.
@pytest.mark.parametrize("mpi, nodes", [("mpich", 1), ("openmpi", 2)])
def test_each_step_is_its_own_run(slurm, job, solver, mpi, nodes):
    script = "; ".join(srun(mpi, f"{solver(mpi)} {steps}") for steps in [2, 3])
    number = slurm.submit(script, f"--nodes={nodes}", "--overcommit")
    slurm.await_end(number, "COMPLETED")

    for step, steps in enumerate([2, 3]):
        job.write("control/run", f"slurm-{number}.{step}")
        job.await_states(*["complete"] * 4)
        assert len({rank["host"] for rank in job.ranks()}) == nodes
        for rank in range(4):
            calls = [event["name"] for event in job.events(rank) if event["ph"] == "B"]
            assert calls.count("MPI_Allreduce") == steps


@pytest.mark.parametrize("mpi", PLUGINS)
def test_mpirun_inside_an_allocation_is_one_run(slurm, job, solver, mpi):
    slurm.submit(f"mpirun.{mpi} -np 4 --bind-to none rankfs-run -d {SOURCE} -t 2 {solver(mpi)}")
    job.await_states(*["stalled"] * 4)
    assert job.await_verdict("deadlock") == SOLVER_DIAGNOSIS
    assert len(slurm.run("ls", "-A", SOURCE).stdout.split()) == 1


@pytest.mark.parametrize("mpi", PLUGINS)
def test_a_cancelled_job_keeps_its_diagnosis(slurm, job, solver, mpi):
    number = submit_hanging_job(slurm, job, solver, mpi)
    slurm.run("scancel", number)
    slurm.await_end(number, "CANCELLED")
    check_post_mortem(job)


def only_diagnosis(slurm):
    """The one diagnosis in the job's output. Its last line works on the login host."""
    output = slurm.output()
    assert len(told_verdicts(output)) == output.count("rankfs-run: ") == 1, output
    ((text, command),) = re.findall(r"^rankfs-run: .*?\n(.*)^for more, run: (.*?)$", output, re.M | re.S)
    assert told_verdicts(slurm.run("sh", "-c", command).stdout) == told_verdicts(text)
    return text


def reach_time_limit(slurm, number):
    """The shortest limit that can be asked for is a minute. Slurm notices it within 30 s."""
    slurm.cluster.server.run("scontrol", "update", f"JobId={number}", "EndTime=now+1")
    slurm.await_end(number, "TIMEOUT", timeout=120)


@pytest.mark.parametrize("mpi", PLUGINS)
def test_the_output_has_one_diagnosis_of_a_crash(slurm, logged, mpi):
    for case, start in [("last_crashes", "crashed: rank 3 on n1 "), ("all_crash", "crashed: ")]:
        program = f"{logged(mpi)} {case}"
        for launch in f"srun -K rankfs-run -d {SOURCE}", f"rankfs-run -d {SOURCE} srun -K":
            slurm.await_end(slurm.submit(f"SLURM_MPI_TYPE={PLUGINS[mpi]} {launch} {program}"), "FAILED")
            text = only_diagnosis(slurm)
            assert text.startswith(start) and site_of("logged.c", case) in text


@pytest.mark.parametrize("mpi", PLUGINS)
def test_the_output_has_one_diagnosis_of_a_deadlock_that_lasts_to_the_time_limit(slurm, job, solver, mpi):
    number = submit_hanging_job(slurm, job, solver, mpi, "--time=10")
    job.await_that(lambda: "for more" in slurm.output())
    assert slurm.state(number) == "RUNNING"
    reach_time_limit(slurm, number)
    assert only_diagnosis(slurm).startswith("deadlock: tag mismatch between ranks 2 and 3\n")
    check_post_mortem(job)


@pytest.mark.parametrize("mpi", PLUGINS)
def test_the_output_has_one_diagnosis_of_a_job_that_only_ran_out_of_time(slurm, job, logged, mpi):
    number = slurm.submit(srun(mpi, f"{logged(mpi)} exchange_for_ever"), "--time=10")
    job.await_states(*["running"] * 4)
    job.await_that(lambda: slurm.output() == "begun\n" * 4)
    reach_time_limit(slurm, number)
    text = only_diagnosis(slurm)
    assert "SIGTERM from Slurm, at its time limit" in text and site_of("logged.c", "exchange") in text


def test_a_hung_job_ends_itself_and_prints_its_diagnosis_once(slurm, job, solver):
    number = slurm.submit(srun("openmpi", solver("openmpi"), "-t", "2", "--abort-after", "5"))
    slurm.await_end(number, "FAILED", timeout=120)
    assert "ExitCode=124:0" in slurm.run("scontrol", "show", "job", number).stdout
    assert slurm.output().count("deadlock: ") == 1 and "solver.c:" in slurm.output()
    check_post_mortem(job)
    assert {rank["host"] for rank in job.ranks()} == {"n0", "n1"}


def test_the_epilog_seals_ranks_that_were_killed_with_their_rankfs_run(cluster, slurm, job, solver):
    number = submit_hanging_job(slurm, job, solver, "mpich")
    for node in cluster.nodes:
        node.run("kill", "-STOP", *node.run("pgrep", "-x", "rankfs-run").stdout.split())
    slurm.run("scancel", "--signal=KILL", number)
    slurm.await_idle()
    check_post_mortem(job)
    for node in cluster.nodes:
        assert "rankfs" not in node.run("ls", "/dev/shm").stdout


def test_a_requeued_job_is_a_new_run(slurm, job, solver):
    number = submit_hanging_job(slurm, job, solver, "mpich", "--requeue")
    slurm.run("scontrol", "requeue", number)
    wait_for(lambda: slurm.state(number) == "PENDING")
    slurm.run("scontrol", "update", f"JobId={number}", "StartTime=now")
    job.await_that(lambda: job.json("status.json")["run"] == f"slurm-{number}.0~2", timeout=180)
    job.await_states(*["stalled"] * 4)


def test_the_prolog_and_epilog_remove_stale_locks_only(cluster, slurm):
    cluster.n0.write(LOCK, "30000")
    cluster.n1.write(LOCK, "1")
    seen = slurm.run("srun", "-N2", "sh", "-c", f"! test -e {LOCK} || hostname").stdout
    assert seen == "n1\n"
    slurm.await_idle()

    number = slurm.submit("sleep 600")
    wait_for(lambda: cluster.n0.run("pgrep", "sleep", check=False).stdout)
    cluster.n0.write(LOCK, cluster.n0.run("pgrep", "sleep").stdout.strip())
    slurm.run("scancel", number)
    slurm.await_end(number, "CANCELLED")
    assert [node.exists(LOCK) for node in cluster.nodes] == [False, True]
