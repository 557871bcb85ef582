"""rankfs-run stands between a launcher and a program, and neither should notice."""

import os
import signal
from pathlib import Path

import pytest
from harness import RANKFS_RUN, TIMEOUT, Cat, run, wait_for
from host_files import traced_ranks
from mpi_jobs import MPICH, OPEN_MPI, each_mpi, is_gone, sanitizer_environment
from supervised_jobs import copy_of_build

# Prints its pid, then the number of each signal that it gets. SIGTERM ends it.
LISTENER = """
import os, signal
wanted = {signal.SIGRTMIN, signal.SIGUSR1, signal.SIGINT, signal.SIGTERM}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print(os.getpid(), flush=True)
while (number := signal.sigwait(wanted)) != signal.SIGTERM:
    print(int(number), flush=True)
"""


def traced(source, *command, **options):
    return run(RANKFS_RUN, "-d", source, *command, check=False, **options)


def state_of(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]


@pytest.fixture
def listener(source, spawn, tmp_path):
    """rankfs-run's process, the program's pid, and a function that lists the signals it has had."""
    output = tmp_path / "signals"
    with output.open("w") as file:
        process = spawn(RANKFS_RUN, "-d", source, "/usr/bin/python3", "-c", LISTENER, stdout=file)
    pid = int(wait_for(output.read_text))
    return process, pid, lambda: [int(word) for word in output.read_text().split()[1:]]


@pytest.mark.parametrize(
    "script, status",
    [
        ("exit 0", 0),
        ("exit 42", 42),
        ("kill -KILL $$", -9),
        ("kill -TERM $$", -15),
        ("kill -PIPE $$", -13),
    ],
)
def test_it_ends_as_its_program_did(source, script, status):
    assert traced(source, "sh", "-c", script).returncode == status


def test_the_program_inherits_what_it_would_have(source):
    probe = "grep -E '^Sig(Blk|Ign)' /proc/self/status; ls /proc/self/fd; printf '[%s]' \"$@\"; cat"
    command = ["bash", "-c", probe, "name", "-d", "", "two words"]

    def prepare():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR2})

    options = {"input": "its input", "preexec_fn": prepare}
    assert traced(source, *command, **options).stdout == run(*command, **options).stdout


def test_each_signal_arrives_once_whether_sent_to_it_or_to_its_group(listener):
    process, _, signals = listener
    expected = []
    for number in (signal.SIGRTMIN, signal.SIGUSR1, signal.SIGINT):
        for send in (os.killpg, os.kill):
            send(process.pid, number)
            expected.append(number)
            wait_for(lambda: len(signals()) >= len(expected))
            # Equal signals merge while one is pending, so let rankfs-run deal with this one first.
            os.kill(process.pid, signal.SIGRTMIN)
            expected.append(signal.SIGRTMIN)
            wait_for(lambda: len(signals()) >= len(expected))
    process.terminate()
    assert process.wait(TIMEOUT) == 0
    assert signals() == expected


def test_killing_it_kills_the_program(listener):
    process, pid, _ = listener
    process.kill()
    wait_for(lambda: is_gone(pid))


def test_a_program_that_is_stopped_and_continued_still_ends(listener):
    process, pid, _ = listener
    os.kill(pid, signal.SIGSTOP)
    wait_for(lambda: state_of(pid) == "T")
    os.kill(pid, signal.SIGCONT)
    os.kill(pid, signal.SIGTERM)
    assert process.wait(TIMEOUT) == 0


@pytest.mark.parametrize(
    "arguments, message",
    [
        ([], "no program to run"),
        (["-d", "", "true"], "-d is given an empty name"),
        (["-d"], "requires an argument"),
        (["-d", "x", "-q", "true"], "invalid option"),
        (["-d", "x", "-t", "-1", "true"], "-t -1: it takes"),
        (["-d", "x", "-l", "3", "true"], "-l 3: it takes"),
        (["-d", "x", "--max-size", "1K", "true"], "--max-size 1K: it takes"),
        (["-d", "x", "--abort-after", "soon", "true"], "--abort-after soon: it takes"),
        (["-d", "x", "--record", "some", "true"], "--record some: it takes all or recent"),
    ],
)
def test_wrong_usage_is_one_line_and_status_2(arguments, message):
    result = run(RANKFS_RUN, *arguments, check=False)
    (line,) = result.stderr.splitlines()
    assert result.returncode == 2 and line.startswith("rankfs-run: ") and message in line


def test_a_program_that_cannot_run_has_a_shell_s_status(source):
    for program, status, why in [
        ("absent", 127, "No such file or directory"),
        (source, 126, "Permission denied"),
    ]:
        result = traced(source, program)
        assert (result.returncode, result.stderr) == (
            status,
            f"rankfs-run: cannot run {program}: {why}\n",
        )


def test_a_program_without_mpi_runs_and_gets_one_line(source):
    result = traced(source, "sh", "-c", "echo hello | cat")
    assert (result.returncode, result.stdout) == (0, "hello\n")
    (line,) = result.stderr.splitlines()
    assert "no trace: sh never called MPI_Init" in line
    assert not list(source.iterdir())


def test_a_static_program_runs_and_gets_one_line(source, tmp_path):
    run("cc", "-static", "-xc", "-o", tmp_path / "app", "-", input="int main(void) { return 5; }")
    result = traced(source, "app", env={"PATH": f"/nowhere:{tmp_path}"})
    (line,) = result.stderr.splitlines()
    assert result.returncode == 5 and "no trace: app is statically linked" in line


def test_a_program_built_with_address_sanitizer_is_traced(source):
    MPICH.run(
        source,
        1,
        "scenarios",
        "none",
        flags=["-fsanitize=address"],
        env={"ASAN_OPTIONS": "detect_leaks=0"},
    )
    assert Cat(source).states() == ["complete"]


@each_mpi
@pytest.mark.parametrize("scenario", ["crash", "lingers"])
def test_a_killed_rank_is_sealed_with_its_signal(mpi, scenario, source):
    mpi.run(source, 1, "scenarios", scenario, check=False)
    assert not list(Path(os.environ["RANKFS_SPOOL_DIR"]).glob("*.spool"))
    (rank,) = Cat(source).ranks()
    assert (rank["state"], rank["events"]) == ("dead", 2 + 2 * 500)
    assert "KILL" in rank["note"].upper()


def test_max_size_keeps_the_newest_events(source):
    MPICH.run(source, 1, "scenarios", "flood", options=["--max-size", "256K"])
    (rank,) = Cat(source).ranks()
    assert rank["expired"] > 0 and rank["events"] + rank["expired"] == 4 + 2 * 100_000
    assert sum(log.stat().st_size for log in source.glob("*/*.log")) <= 256 << 10
    assert Cat(source).events(0)[-1]["name"] == "MPI_Finalize"


def test_under_the_other_mpi_s_launcher_each_process_is_a_job_of_its_own(source):
    MPICH.require()
    OPEN_MPI.run(source, 2, *MPICH.compile("scenarios"), "none")
    assert Cat(source).states() == ["complete"]
    assert traced_ranks(source) == [0, 0]


def test_it_works_from_a_folder_that_ld_preload_cannot_name(source, tmp_path):
    MPICH.require()
    command = copy_of_build(tmp_path / "my tools: $LIB", "rank/librankfs-mpich.so")
    assert run(*command, "-d", source, *MPICH.compile("scenarios"), "none").stderr == ""
    assert Cat(source).states() == ["complete"]


def test_an_mpi_with_no_interposer_runs_and_gets_one_line(source, tmp_path):
    result = run(*copy_of_build(tmp_path), "-d", source, *MPICH.compile("scenarios"), "subprocess")
    (line,) = result.stderr.splitlines()
    assert result.stdout == "from a shell\n" and "no trace" in line and "librankfs-mpich.so" in line


def test_quiet_says_nothing_of_a_program_that_is_no_rank(source):
    result = traced(source, "--quiet", "sh", "-c", "exit 3")
    assert (result.returncode, result.stderr) == (3, "")


ESCAPE = "\x1b]0;title\x07"


@pytest.mark.parametrize(
    "arguments",
    [[ESCAPE], ["-t", ESCAPE], ["--record", ESCAPE], [f"--{ESCAPE}"], [f"-{ESCAPE}"], ["./link"]],
)
def test_control_characters_in_arguments_are_spelled_out(source, tmp_path, arguments):
    if arguments == ["./link"]:
        (tmp_path / ESCAPE).symlink_to("/bin/true")
        arguments = [tmp_path / ESCAPE]
    (line,) = traced(source, *arguments).stderr.splitlines()
    assert line.isprintable() and r"\x1b]0;title\x07" in line


@pytest.mark.parametrize("variable, folder", [("", "rankfs-traces"), ("elsewhere", "elsewhere")])
def test_without_d_the_source_is_the_variable_s_or_else_rankfs_traces(tmp_path, variable, folder):
    run(*sanitizer_environment(), RANKFS_RUN, *MPICH.compile("scenarios"), "none", env={"RANKFS_DIR": variable}, cwd=tmp_path)
    assert Cat(tmp_path / folder).states() == ["complete"]
