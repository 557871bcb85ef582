"""An MPI is known by its binary interface, whatever its library is called."""

import re
import shutil
from pathlib import Path

import pytest
from conda import conda_environment
from harness import ROOT, Cat, run, wait_for
from host_files import traced_ranks
from mpi_jobs import MPICH, SOURCES, Job, each_mpi, traced

SOLVER = ROOT / "examples/solver.c"


def assert_untraced(result, source, why):
    (line,) = result.stderr.splitlines()
    assert "no trace" in line and why in line
    assert not list(source.iterdir())


def rename_library(library, folder, name):
    """Gives the environment in which a program finds a copy of `library` that has that name."""
    shutil.copy(library, folder / name)
    (folder / library.name).symlink_to(name)
    return {"LD_LIBRARY_PATH": str(folder)}


@pytest.mark.parametrize(
    "name, flags, why",
    [
        ("libmpi_abi.so.12", [], "neither MPICH nor Open MPI"),
        ("libmpi_abi.so.12", ["-DSTANDARD"], "standard binary interface"),
        ("libmpi.so.40", ["-DOPEN_MPI_VERSION=1"], "neither MPICH nor Open MPI"),
        ("libmpi.so.40", ["-DOPEN_MPI_VERSION=5", "-DSTANDARD"], "standard binary interface"),
    ],
)
def test_another_interface_under_a_known_name_runs_untraced(name, flags, why, source, tmp_path):
    """The library depends on MPICH's, as one that translates to it does."""
    MPICH.require()
    code, library, program = SOURCES / "other_interface.c", tmp_path / name, tmp_path / "program"
    mpich = ["-Wl,--no-as-needed", *run("pkg-config", "--libs", "mpich").stdout.split()]
    run("cc", "-shared", "-fPIC", *flags, code, *mpich, "-o", library)
    run("cc", "-DPROGRAM", code, library, "-o", program)
    result = run(*traced(source), program)
    assert result.stdout == "rank 7\n"
    assert_untraced(result, source, why)


@each_mpi
def test_a_known_interface_under_another_name_is_traced(mpi, source, tmp_path):
    mpi.require()
    (program,) = mpi.compile("scenarios")
    library = re.search(r"=> (\S+/libmpi(ch)?\.so\S*)", run("ldd", program).stdout)[1]
    env = rename_library(Path(library), tmp_path, "libmpi.so.0")
    assert mpi.run(source, 1, "scenarios", "none", env=env).stderr == ""
    assert Cat(source).states() == ["complete"]


def build_solver(prefix, program, library="mpi", include=()):
    """Every relative of MPICH takes Debian's header."""
    include = include or run("pkg-config", "--cflags", "mpich").stdout.split()
    folder = prefix / "lib"
    linking = [f"-L{folder}", f"-Wl,-rpath,{folder},--allow-shlib-undefined", f"-l{library}"]
    run("cc", "-g", *include, SOLVER, *linking, "-o", program)
    return program


def intel_mpi():
    prefix = conda_environment("intel-mpi", "impi_rt=2021.17")
    return prefix, {"I_MPI_ROOT": str(prefix), "I_MPI_FABRICS": "shm", "I_MPI_PIN": "0"}


def mvapich():
    return conda_environment("mvapich", "mvapich=4.1"), {}


def mpich_5():
    return conda_environment("mpich-5", "mpich=5.0"), {}


@pytest.mark.slow
@pytest.mark.parametrize("relative", [intel_mpi, mvapich, mpich_5])
def test_a_hang_is_diagnosed_on_a_relative_of_mpich(relative, source, tmp_path):
    prefix, env = relative()
    program = build_solver(prefix, tmp_path / "solver")
    command = [prefix / "bin/mpiexec", "-n", 4, *traced(source, "-t", "1"), program]
    with Job(command, env, tmp_path) as job:
        wait_for(lambda: Cat(source).states() == ["stalled"] * 4 or job.process.poll(), 120)
        assert job.process.poll() is None, job.output(1)
        diagnosis = Cat(source).json("diagnosis.json")
    assert (diagnosis["cause"], diagnosis["suspects"]) == ("tag-mismatch", [2, 3])


@pytest.mark.slow
def test_two_intel_mpi_jobs_at_once_are_two_runs(source, tmp_path):
    """Rank 0 of one job and rank 1 of the other come first, and must not share a run."""
    prefix, env = intel_mpi()
    program = build_solver(prefix, tmp_path / "solver")

    def start(late):
        script = f'until [ $PMI_RANK != {late} -o -e go ]; do sleep 0.1; done; exec "$@"'
        rank = ["sh", "-c", script, "-", *traced(source), program, 1]
        return Job([prefix / "bin/mpiexec", "-n", 2, *rank], env, tmp_path)

    with start(0) as first, start(1) as second:
        wait_for(lambda: len(traced_ranks(source)) == 2)
        assert len(list(source.glob("[!.]*"))) == 2
        (tmp_path / "go").touch()
        assert [first.wait().returncode, second.wait().returncode] == [0, 0]
    assert [Cat(path).states() for path in source.iterdir()] == [["complete"] * 2] * 2


@pytest.mark.slow
@pytest.mark.parametrize("relative", [intel_mpi, mpich_5])
def test_a_real_library_with_the_standard_interface_runs_untraced(relative, source, tmp_path):
    """It is given the name that it has in MPICH 4.3.0."""
    prefix, env = relative()
    (tmp_path / "mpi.h").symlink_to(mpich_5()[0] / "include/mpi_abi.h")
    program = build_solver(prefix, tmp_path / "solver", "mpi_abi", [f"-I{tmp_path}"])
    rename_library(prefix / "lib/libmpi_abi.so.1", tmp_path, "libmpi_abi.so.12")
    env["LD_LIBRARY_PATH"] = f"{tmp_path}:{prefix}/lib"
    result = run(prefix / "bin/mpiexec", "-n", 1, *traced(source), program, 1, env=env)
    assert_untraced(result, source, "standard binary interface")
