"""Lines stay right when the program's files are rebuilt, deleted, or were in a container."""

import os
import shutil
from pathlib import Path

import pytest
from harness import Cat, run, wait_for
from mpi_jobs import MPICH
from stack_takers import SOURCES, line_of, site_of, user_frames
from verdicts import TIMEOUT_OPTION, await_verdict

PLUGIN = "plugin.c"


def build_in(folder, source=SOURCES / PLUGIN):
    MPICH.require()
    compiler = ["mpicc.mpich", "-g", "-O2", source]
    run(*compiler, "-DLIBRARY", "-shared", "-fPIC", "-o", folder / "libplugin.so")
    run(*compiler, "-L", folder, "-lplugin", "-Wl,-rpath,$ORIGIN", "-o", folder / "solver")


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """Two builds, whose code is the same and whose lines differ."""
    first, second = tmp_path_factory.mktemp("first"), tmp_path_factory.mktemp("second")
    build_in(first)
    (second / PLUGIN).write_text("\n" * 100 + (SOURCES / PLUGIN).read_text())
    build_in(second, second / PLUGIN)
    return first, second


@pytest.fixture
def installed(built, tmp_path):
    return Path(shutil.copytree(built[0], tmp_path / "bin"))


def await_start(source, size):
    """Until rankfs-run has heard of each rank, which is when it takes hold of the binaries."""

    def is_held(rank):
        parent = Path(f"/proc/{rank['pid']}/stat").read_text().rpartition(") ")[2].split()[1]
        return "libplugin.so" in run("ls", "-l", f"/proc/{parent}/fd", check=False).stdout

    view = Cat(source)
    wait_for(lambda: view.states() == ["running"] * size and all(map(is_held, view.ranks())))


def check_profile(view):
    sites = {call["name"]: call["site"] for call in view.json("profile.json")["calls"]}
    assert sites["MPI_Allreduce"] == site_of(PLUGIN, "allreduce")
    assert sites["MPI_Barrier"] == site_of(PLUGIN, "barrier")


def main_threads(view):
    groups = view.json("stacks.json")["groups"]
    return {tuple(group["ranks"]): user_frames(group["threads"][0]) for group in groups}


CALLER = ("main", line_of(PLUGIN, "synchronise"))
HUNG = {
    (0,): [("synchronise", line_of(PLUGIN, "barrier")), CALLER],
    (1,): [("synchronise", line_of(PLUGIN, "absent")), CALLER],
}


def await_hang(view):
    await_verdict(view, ("waiting", None, [1]), busy=[1])
    wait_for(lambda: main_threads(view) == HUNG)


def check_hang(view):
    assert main_threads(view) == HUNG
    found = view.json("diagnosis.json")
    assert found["waits"][0]["site"] == site_of(PLUGIN, "barrier")
    assert found["places"][0]["site"] == site_of(PLUGIN, "absent")
    assert f"blocked in MPI_Barrier at {site_of(PLUGIN, 'barrier')}" in view.text("dumps/rank0.txt")


def test_a_healthy_job_s_sites_outlast_its_program_and_its_folder(source, installed, tmp_path):
    (tmp_path / "go").touch()
    MPICH.run(source, 2, installed / "solver", cwd=tmp_path)
    shutil.rmtree(installed)
    copy = shutil.copytree(source, tmp_path / "elsewhere")
    shutil.rmtree(source)
    check_profile(Cat(copy))


def test_a_host_s_ranks_name_each_address_once(installed, tmp_path):
    (tmp_path / "go").touch()
    sizes = []
    for size in (1, 3):
        MPICH.run(tmp_path / f"source{size}", size, installed / "solver", cwd=tmp_path)
        (names,) = tmp_path.glob(f"source{size}/*/*.names")
        sizes.append(names.stat().st_size)
    assert sizes[0] == sizes[1]


@pytest.mark.parametrize("arguments", [[], ["hang"]], ids=["healthy", "hung"])
def test_lines_are_of_the_build_that_ran(source, built, installed, tmp_path, arguments):
    view = Cat(source)
    command = [installed / "solver", *arguments]
    with MPICH.start(source, 2, *command, options=TIMEOUT_OPTION * len(arguments), cwd=tmp_path) as job:
        await_start(source, 2)
        shutil.rmtree(installed)
        shutil.copytree(built[1], installed)
        (tmp_path / "go").touch()
        await_hang(view) if arguments else job.wait()
    (check_hang if arguments else check_profile)(view)


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
@pytest.mark.parametrize("arguments", [[], ["hang"]], ids=["healthy", "hung"])
def test_lines_come_out_of_a_container(source, installed, tmp_path, arguments):
    """Each rank has its program in a mount that nothing outside it can see."""
    (tmp_path / "image").mkdir()
    script = 'mount -t tmpfs none image && cp bin/* image && exec "$PWD/image/solver" "$@"'
    command = [Path("unshare"), "--mount", "sh", "-c", script, "sh", *arguments]
    view = Cat(source)
    with MPICH.start(source, 2, *command, options=TIMEOUT_OPTION * len(arguments), cwd=tmp_path) as job:
        await_start(source, 2)
        (tmp_path / "go").touch()
        await_hang(view) if arguments else job.wait()
    assert not list((tmp_path / "image").iterdir())
    (check_hang if arguments else check_profile)(view)
