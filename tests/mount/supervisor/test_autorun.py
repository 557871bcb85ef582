"""The library with which a task prolog puts rankfs-run before a program."""

import signal

import pytest
from harness import BUILD, PROGRAMS, RANKFS_RUN, Cat, plain_name, run
from mpi_jobs import MPICH, sanitizer_environment

AUTORUN = plain_name(BUILD) / "core/rank/librankfs-autorun.so"
PARENT = "cat /proc/$PPID/comm"


def as_task(source, *command, supervisor=RANKFS_RUN, preload="", **options):
    variables = [f"RANKFS_DIR={source}", f"RANKFS_AUTORUN={supervisor}"]
    return run("env", *variables, f"LD_PRELOAD={AUTORUN}{preload}", *command, **options)


@pytest.fixture(autouse=True)
def no_sanitizer():
    if sanitizer_environment():
        pytest.skip("a sanitizer's runtime must be first in LD_PRELOAD, as this library must")


def test_an_mpi_program_is_traced(source):
    MPICH.require()
    assert as_task(source, *MPICH.compile("scenarios"), "none").stderr == ""
    assert Cat(source).states() == ["complete"]


def test_a_script_keeps_its_arguments_input_and_status_and_hears_nothing(source, tmp_path):
    script = tmp_path / "job"
    script.write_text(f'#!/bin/sh\n{PARENT}\nprintf "[%s]" "$0" "$@"\ncat\nexit 7\n')
    script.chmod(0o755)
    result = as_task(source, script, "", "--help", "a b", input="input", check=False)
    assert (result.returncode, result.stderr) == (7, "")
    assert result.stdout == f"rankfs-run\n[{script}][][--help][a b]input"
    assert not list(source.iterdir())


TASK = {"SLURM_JOB_ID": "7", "SLURM_STEP_ID": "0", "SLURM_STEP_NUM_TASKS": "2", "SLURM_PROCID": "1"}


def test_a_task_with_no_mpi_leaves_no_run_when_it_crashes(source):
    result = as_task(source, PROGRAMS / "handlers", "fault", "untraced", env=TASK, cwd=source.parent, check=False)
    assert (result.returncode, result.stderr) == (-signal.SIGSEGV, "")
    assert not list(source.iterdir())


def test_a_task_that_crashes_before_mpi_init_still_gets_its_trace(source):
    MPICH.require()
    env = {**TASK, "PMI_RANK": "1", "PMI_SIZE": "2"}
    as_task(source, *MPICH.compile("crashing"), "before_init", env=env, cwd=source.parent, check=False)
    assert Cat(source).text("diagnosis").startswith("crashed: rank 1 ")


def test_only_the_first_process_is_started_again_and_other_preloads_stay(source):
    script = f"""/bin/sh -c '{PARENT}'; IFS=:; set -- $LD_PRELOAD; realpath "$1"; shift; echo "$*" """
    lines = as_task(source, "/bin/sh", "-c", script, preload=":libm.so.6").stdout.splitlines()
    assert lines == ["sh", f"{BUILD}/core/rank/librankfs-preload.so", "libm.so.6"]


def test_the_constructors_of_the_programs_libraries_run_once(source, tmp_path):
    code = '#include <unistd.h>\n__attribute__((constructor)) void f(void) { write(1, "x", 1); }'
    run("cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "libloud.so", input=code)
    linking = ["-Wl,--no-as-needed", tmp_path / "libloud.so", "-o", tmp_path / "program"]
    run("cc", "-xc", "-", "-xnone", *linking, input="int main(void) { return 0; }")
    assert as_task(source, tmp_path / "program").stdout == "x"


def test_without_rankfs_run_the_program_goes_on_untraced(source):
    result = as_task(source, "/bin/sh", "-c", "echo [$LD_PRELOAD]", supervisor=source / "absent")
    assert (result.stdout, result.stderr) == ("[]\n", "")
