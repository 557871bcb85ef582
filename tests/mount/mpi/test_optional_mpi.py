"""A program that asks whether MPI is there gets the answer that it gets untraced."""

import shutil

import pytest
from harness import BUILD, RANKFS_RUN, Cat, plain_name, run
from mpi_jobs import SOURCES, each_mpi, sanitizer_environment

CODE = SOURCES / "optional.c"


def build(folder, *flags, compiler="cc"):
    """Gives the command that runs the program, with one library linked and one to load."""
    linked, loaded, program = folder / "liblinked.so", folder / "loaded.so", folder / "program"
    binding = [flag for flag in flags if flag.startswith("-Wl,")]
    run("cc", "-shared", "-fPIC", "-DLIBRARY", *binding, CODE, "-ldl", "-o", linked)
    shutil.copy(linked, loaded)
    run(compiler, *flags, CODE, "-Wl,--no-as-needed", linked, "-ldl", "-o", program)
    return [program, loaded]


def traced(source, *command):
    return run(*sanitizer_environment(), RANKFS_RUN, "-d", source, "--quiet", "--", *command)


@pytest.mark.parametrize("binding", ["-Wl,-z,lazy", "-Wl,-z,now", "-Wl,--hash-style=sysv"])
@pytest.mark.parametrize("position", ["-pie", "-no-pie"])
def test_a_serial_program_finds_no_mpi(source, tmp_path, position, binding):
    command = build(tmp_path, "-fPIC", position, binding)
    bare, result = run(*command), traced(source, *command)
    assert bare.stdout.count("weak 0 0 0 0 0 0, dlsym 0!") == 3
    assert (result.stdout, result.stderr) == (bare.stdout, "")


def test_a_serial_program_that_is_built_for_gprof_finds_no_mpi(source, tmp_path):
    run("cc", "-pg", CODE, "-ldl", "-o", tmp_path / "program")
    command = ["env", "-C", tmp_path, "./program"]
    assert traced(source, *command).stdout.startswith("program: weak 0 0 0 0 0 0, dlsym 0!")
    assert (tmp_path / "gmon.out").exists()


def test_a_serial_task_finds_no_mpi_in_the_site_wide_set_up(source, tmp_path):
    if sanitizer_environment():
        pytest.skip("a sanitizer's runtime must be first in LD_PRELOAD, as autorun must")
    command = build(tmp_path)
    autorun = plain_name(BUILD) / "core/rank/librankfs-autorun.so"
    variables = [f"RANKFS_DIR={source}", f"RANKFS_AUTORUN={RANKFS_RUN}", f"LD_PRELOAD={autorun}"]
    result = run("env", *variables, *command)
    assert (result.stdout, result.stderr) == (run(*command).stdout, "")


def test_a_search_in_one_library_is_left_alone(source, tmp_path):
    code, library = tmp_path / "apart.c", tmp_path / "apart.so"
    code.write_text("void MPI_Init(void) {} void mpi_add(void) {}")
    run("cc", "-shared", "-fPIC", code, "-o", library)
    code.write_text(
        """
        #define _GNU_SOURCE
        #include <dlfcn.h>
        #include <stdio.h>
        int main(int argc, char **argv)
        {
            void *apart = dlmopen(LM_ID_NEWLM, argv[1], RTLD_NOW);
            printf("%d %d ", !!dlsym(apart, "MPI_Init"), !!dlsym(apart, "mpi_add"));
            puts(dlsym(dlopen("libm.so.6", RTLD_NOW), "MPI_Init") ? "found" : dlerror());
        }
        """
    )
    run("cc", code, "-ldl", "-o", tmp_path / "program")
    bare = run(tmp_path / "program", library).stdout
    assert bare.startswith("1 1 ") and "libm.so.6" in bare
    assert traced(source, tmp_path / "program", library).stdout == bare


def test_python_finds_no_mpi(source):
    code = "import ctypes; print(hasattr(ctypes.CDLL(None), 'MPI_Init'))"
    assert traced(source, "/usr/bin/python3", "-c", code).stdout == "False\n"


@each_mpi
@pytest.mark.parametrize("binding", ["-Wl,-z,lazy", "-Wl,-z,now"])
def test_with_mpi_it_finds_only_the_names_that_mpi_has_and_is_traced(mpi, source, tmp_path, binding):
    mpi.require(f"mpicc.{mpi.name}")
    command = build(tmp_path, binding, compiler=f"mpicc.{mpi.name}")
    bare, result = mpi.run(None, 1, *command), mpi.run(source, 1, *command)
    assert "program: weak 1 1 1" in bare.stdout
    assert (result.stdout, result.stderr) == (bare.stdout, "")
    begun = [event["name"] for event in Cat(source).events(0) if event["ph"] == "B"]
    assert begun == ["MPI_Init", "MPI_Finalize"]
