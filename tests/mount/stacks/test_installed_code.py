"""The user's line, wherever the code is installed."""

import re
import shutil

import pytest
from harness import RANKFS_RUN, Cat, run, site_matching, wait_for
from mpi_jobs import MPICH, OPEN_MPI, SOURCES, Job, site_of, traced
from verdicts import TIMEOUT_OPTION, await_verdict

PROGRAM = SOURCES / "installed.c"


def install(tree, package, part, *flags):
    """Builds one part of installed.c as Spack would: in a stage, and into the package's prefix."""
    stage = tree / f"spack-stage/spack-stage-{package}-1.0-hash/spack-src"
    stage.mkdir(parents=True, exist_ok=True)
    is_program = part == "PROGRAM"
    made = tree / f"opt/spack/linux/{package}-1.0-hash" / (f"bin/{package}" if is_program else f"lib/lib{part.lower()}.so")
    made.parent.mkdir(parents=True, exist_ok=True)
    kind = [] if is_program else ["-shared", "-fPIC"]
    run("mpicc.mpich", "-g", "-O0", f"-D{part}", *kind, shutil.copy(PROGRAM, stage), *flags, "-o", made)
    return made


def sites_of_hang(source, job):
    """Where the suspect is, and where the others wait: live, and the same after the job."""

    def sites():
        found = Cat(source).json("diagnosis.json")
        place = found["places"] and found["places"][0]["site"]
        return place and (place, found["waits"][0]["site"])

    with job:
        await_verdict(Cat(source), ("waiting", None, [1]), busy=[1])
        live = wait_for(sites)
        if ":" in live[0]:  # without lines, a row of hotspots is a whole function
            wait_for(lambda: live[0] in Cat(source).text("hotspots"))
    assert sites() == live
    assert live[1] in Cat(source).text("profile")
    return live


@pytest.mark.parametrize(
    "package_of_solver, options, expected",
    [
        ("app", [], "solver"),
        ("other", [], "program"),
        ("other", ["--own", "solver"], "solver"),
        ("other", ["--own", "other", "--own", "libwrapper.so"], "wrapper"),
    ],
)
def test_a_program_under_a_spack_prefix(source, tmp_path, package_of_solver, options, expected):
    MPICH.require()
    wrapper = install(tmp_path, "io", "WRAPPER")
    solver = install(tmp_path, package_of_solver, "SOLVER", wrapper)
    program = install(tmp_path, "app", "PROGRAM", solver)
    job = MPICH.start(source, 2, program, options=[*TIMEOUT_OPTION, *options])
    assert sites_of_hang(source, job) == (site_of(PROGRAM.name, f"{expected} sleeps"), site_of(PROGRAM.name, f"{expected} waits"))


def test_a_stripped_program_has_sites_of_its_own(source, tmp_path):
    MPICH.require()
    program = install(tmp_path, "app", "PROGRAM", "-DSOLVER", "-DWRAPPER", "-s")
    sites = sites_of_hang(source, MPICH.start(source, 2, program, options=TIMEOUT_OPTION))
    assert [site.partition("+")[0] for site in sites] == ["app", "app"]


def test_a_stripped_program_whose_code_is_in_a_library_has_that_library_s_functions(source, tmp_path):
    MPICH.require()
    solver = install(tmp_path, "other", "SOLVER", "-DWRAPPER", "-s")
    program = install(tmp_path, "app", "PROGRAM", solver, "-s")
    sleep, wait = sites_of_hang(source, MPICH.start(source, 2, program, options=TIMEOUT_OPTION))
    assert sleep.startswith("libsolver.so+0x") and wait.startswith("libsolver.so+0x")
    text = Cat(source).text("diagnosis")
    assert f"{sleep} in wrapper_sleep" in text and f"{wait} in wrapper_wait" in text


def test_a_site_with_no_line_always_has_its_function(source):
    with MPICH.start(source, 2, "logged", "all_receive", flags=["-g0"], options=TIMEOUT_OPTION):
        wait_for(lambda: Cat(source).text("diagnosis").startswith("deadlock") and "rank0" in Cat(source).text("dumps"))
    for name in "diagnosis", "dumps/rank0.txt":
        assert set(re.findall(r" at \S+\+0x[0-9a-f]+( in \w+)?", Cat(source).text(name))) == {" in receive_from"}


CONSOLE_SCRIPT = """#!/usr/bin/python3
# -*- coding: utf-8 -*-
import re
import sys
from model.installed_package import main
if __name__ == '__main__':
    sys.argv[0] = re.sub(r'(-script\\.pyw|\\.exe)?$', '', sys.argv[0])
    sys.exit(main())
"""
LONGER_SCRIPT = "from model.installed_package import main\nprint('begun')\nmain()\n"

STARTS = {  # the script, Python's arguments, and rankfs-run's
    "console script": (CONSOLE_SCRIPT, ["start"], []),
    "two lines": ("import model.installed_package as it\nit.main()", ["-u", "-X", "utf8", "start"], []),
    "runpy": ("import runpy\nrunpy.run_module(\n'model.installed_package', run_name='__main__')\n", ["start"], []),
    "-m": ("", ["-um", "model.installed_package"], []),
    "-m mpi4py": ("", ["-m", "mpi4py", "-m", "model.installed_package"], []),
    "-c": ("", ["-c", "from model.installed_package import main; main()"], []),
    "its path": ("", ["site-packages/model/installed_package.py"], []),
    "--own name": (LONGER_SCRIPT, ["start"], ["--own", "model"]),
    "--own path": (LONGER_SCRIPT, ["start"], ["--own", "site-packages/model"]),
}
QUICK_STARTS = ["console script", "two lines", "-m", "--own name"]


def start_python(source, folder, script, arguments, options):
    """With no `source` it runs bare."""
    OPEN_MPI.require()
    (folder / "site-packages/model").mkdir(parents=True)
    shutil.copy(SOURCES / "installed_package.py", folder / "site-packages/model")
    (folder / "site-packages/helper.py").write_text("def call(function):\n    function()\n")
    (folder / "start").write_text(script)
    tracer = traced(source, *TIMEOUT_OPTION, *options) if source else []
    command = [*OPEN_MPI.launcher, "-np", 2, *tracer, "/usr/bin/python3", *arguments]
    return Job(command, {**OPEN_MPI.environment, "PYTHONPATH": str(folder / "site-packages")}, folder)


@pytest.mark.parametrize(
    "start", [pytest.param(name, marks=[] if name in QUICK_STARTS else pytest.mark.slow) for name in STARTS]
)
def test_a_package_in_site_packages(source, tmp_path, start):
    sites = sites_of_hang(source, start_python(source, tmp_path, *STARTS[start]))
    assert sites == tuple(site_matching(SOURCES / "installed_package.py", f"# {mark}$") for mark in ("sleeps", "waits"))


@pytest.mark.slow
@pytest.mark.parametrize("start", ["console script", "--own name"])
def test_attaching_gives_the_package_s_line_too(source, tmp_path, start):
    script, arguments, options = STARTS[start]
    site = site_matching(SOURCES / "installed_package.py", "# sleeps$")
    with start_python(None, tmp_path, script, arguments, []) as job:
        wait_for(lambda: site in run(RANKFS_RUN, "-d", source, *options, "--attach", job.process.pid, check=False).stdout)


def test_a_script_that_does_more_than_launch_keeps_its_lines(source, tmp_path):
    job = start_python(source, tmp_path, LONGER_SCRIPT, ["start"], [])
    assert sites_of_hang(source, job) == ("start:3", "start:3")


@pytest.mark.parametrize(
    "value, message", [("a:b", "with no colon"), ("", "one name or path"), ("./absent", "No such file"), ("x" * 769, "over 768 bytes")]
)
def test_a_wrong_own_is_refused(source, value, message):
    result = run(RANKFS_RUN, "-d", source, "--own", value, "true", check=False)
    assert result.returncode == 2 and message in result.stderr
