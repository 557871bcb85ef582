"""rankfs as it is shipped: the last commit, built and installed on a host that sees no checkout."""

import shutil

import pytest
from conda import conda_environment
from harness import ROOT, run
from hosts import Host
from pytorch_jobs import pytorch_prefix

BUILD_TIMEOUT = 900

PROGRAM = """
#include <rankfs.h>
int main(void)
{
    rankfs_open(0, -1, -1);
    rankfs_instant(rankfs_define("hello", 0), 0);
    return rankfs_close();
}
"""

TRAINING = """
import torch.distributed as dist
dist.init_process_group("gloo", "tcp://127.0.0.1:29500", rank=0, world_size=1)
dist.barrier()
raise ValueError("bad batch")
"""


@pytest.fixture
def host(folder):
    """A host whose system folders are its own, with a clone of the project in folder/clone."""
    run("git", "clone", ROOT.as_uri(), folder / "clone")
    host = Host("workstation")
    for system_folder in "/usr", "/var/lib", "/var/cache":
        host.keep_changes(system_folder)
    host.make_private(ROOT)
    host.write("/etc/hosts", "127.0.0.1 localhost workstation\n")
    host.write("/etc/rankfs.conf", "[lock test]\npid_file = /run/profiler.pid\n")
    yield host
    host.destroy()


def shell(host, folder, script):
    return host.shell(f"cd {folder}\n{script}", timeout=BUILD_TIMEOUT)


def install(host, tree, prefix, before=""):
    """Leaves of the source tree only the demo. The package's test covers an optimized build."""
    setup = f"{before} meson setup build --prefix='{prefix}' -Dwerror=true -Dtests=false"
    setup += " -Doptimization=0"
    shell(host, tree, f"{setup}; meson install -C build")
    keep_only_demo(tree)


def keep_only_demo(tree):
    for name in "scripts", "examples":
        shutil.move(tree / name, tree.parent)
    shutil.rmtree(tree)


def check_demo(host, folder, prefix):
    output = shell(host, folder, f"PATH='{prefix}/bin':$PATH scripts/demo")
    assert "echo 1 > job/control/progress_timeout" in output
    assert "blocked in MPI_Waitall at solver.c:" in output
    assert "deadlock" in output.split("cat job/diagnosis")[1].lower()
    assert "rankfs-demo" not in host.run("findmnt").stdout


def check_library(host, folder, prefix):
    (folder / "hello.c").write_text(PROGRAM)
    output = shell(
        host,
        folder,
        f"""export PKG_CONFIG_PATH=$(dirname "$(find '{prefix}/lib' -name rankfs.pc)")
        eval "cc -o hello hello.c $(pkg-config --cflags --libs rankfs) -Wl,-rpath,$(pkg-config --variable=libdir rankfs)"
        RANKFS_DIR=greetings ./hello
        '{prefix}/bin/rankfs-cat' greetings rank0.jsonl
        readelf -d hello""",
    )
    assert '"name":"hello"' in output
    assert "[librankfs.so.1]" in output


def check_pytorch(host, folder, prefix):
    (folder / "train.py").write_text(TRAINING)
    output = shell(
        host,
        folder,
        f"""export PATH='{prefix}/bin':$PATH
        ! rankfs-run -d training {pytorch_prefix()}/bin/python train.py
        rankfs-cat training rank0.jsonl diagnosis""",
    )
    assert "barrier" in output
    assert "train.py:5" in output.split("crashed: ")[1]


def test_a_clone_installs_under_any_prefix(host, folder):
    prefix = folder / "my tools"
    install(host, folder / "clone", prefix)
    check_demo(host, folder, prefix)
    check_library(host, folder, prefix)
    check_pytorch(host, folder, prefix)


def test_the_tarball_builds_with_no_mpi(host, folder):
    shell(host, folder / "clone", "meson setup build -Dtests=false; meson dist -C build --no-tests")
    shell(
        host,
        folder,
        "mkdir tree; tar -xf clone/build/meson-dist/*.tar.xz -C tree --strip-components=1",
    )
    shutil.rmtree(folder / "clone")
    mpis = ["libmpich-dev", "libopenmpi-dev", "libmpich12", "libopenmpi3", "mpich", "openmpi-bin"]
    host.run("dpkg", "--remove", "--force-depends", *mpis)

    install(host, folder / "tree", folder / "prefix")
    check_library(host, folder, folder / "prefix")


def test_the_debian_package_installs_works_and_goes(host, folder, packages):
    shutil.copytree(packages, folder / "packages")
    keep_only_demo(folder / "clone")
    shell(host, folder, "dpkg --force-confold --install packages/rankfs_*.deb")
    check_demo(host, folder, "/usr")
    check_library(host, folder, "/usr")
    check_pytorch(host, folder, "/usr")

    files = host.run("dpkg", "--listfiles", "rankfs").stdout
    for name in [
        "man1/rankfs-run.1.gz",
        "man7/rankfs-files.7.gz",
        "bash-completion/completions/rankfs",
        "/sbin/umount.rankfs",
        "slurm/epilog",
    ]:
        assert f"{name}\n" in files
    assert "doc/rankfs/CHANGELOG.md" in files

    host.run("cp", "/usr/share/rankfs/slurm/site", "/etc/default/rankfs")
    prolog = ["env", "SLURM_JOB_USER=alice", "/usr/share/rankfs/slurm/task-prolog"]
    assert "export RANKFS_DIR=/scratch/alice/rankfs\n" in host.run(*prolog).stdout
    assert "mpi" not in host.run("dpkg-query", "-Wf", "${Depends}", "rankfs").stdout

    host.write("/etc/fstab", f"{folder}/greetings /mnt rankfs nofail,_netdev 0 0\n")
    for how in "-t rankfs greetings", "-t fuse.rankfs greetings", "":
        assert "complete" in shell(host, folder, f"mount {how} /mnt; cat /mnt/status; umount /mnt")

    host.run("dpkg", "--purge", "rankfs")
    assert host.run("find", "/usr", "-name", "*rankfs*").stdout == ""


@pytest.fixture
def conda(folder):
    """A prefix with the newest libfuse and MPICH. In folder/bin that MPICH has Debian's names."""
    prefix = conda_environment("newest", "libfuse3=3.18", "mpich=5")
    (folder / "bin").mkdir()
    for name in "mpicc", "mpirun":
        wrapper = folder / f"bin/{name}.mpich"
        wrapper.write_text(
            f'#!/bin/sh\nMPICH_CC=cc LD_RUN_PATH={prefix}/lib exec {prefix}/bin/{name} "$@"\n'
        )
        wrapper.chmod(0o755)
    return prefix


def test_it_builds_with_clang_against_libfuse_3_18_and_mpich_5(host, folder, conda):
    packages = folder / "pkgconfig"
    packages.mkdir()
    for name in "fuse3.pc", "mpich.pc":
        shutil.copy(conda / "lib/pkgconfig" / name, packages)
    variables = f"CC=clang PKG_CONFIG_PATH={packages} LDFLAGS=-Wl,-rpath,{conda}/lib"
    install(host, folder / "clone", folder, before=variables)
    assert "clang" in run("readelf", "-p", ".comment", folder / "bin/rankfs").stdout
    assert f"{conda}/lib/libfuse3.so.4" in run("ldd", folder / "bin/rankfs").stdout
    check_demo(host, folder, folder)
