"""The tarball and the wheel, on hosts that have nothing of the project's and little else."""

import json
import re
import shutil
import zipfile

import pytest
from conda import conda_environment
from harness import ROOT, run
from hosts import Host
from pytorch_jobs import pytorch_prefix

GLIBC = {"libc.so.6", "libdl.so.2", "libpthread.so.0", "libm.so.6", "librt.so.1", "ld-linux-x86-64.so.2"}
OF_PYTORCH = {"libstdc++.so.6", "libgcc_s.so.1"}  # which it has loaded before rankfs's hooks
NOBODY = 65534

TRAINING = """
import sys, time, torch, torch.distributed as dist
dist.init_process_group("gloo")
for step in range(60):
    if dist.get_rank() == 1:
        time.sleep(0.05 if sys.argv[1] == "slow" else 600)
    dist.all_reduce(torch.ones(1))
dist.destroy_process_group()
"""


@pytest.fixture
def unpacked(packages, folder):
    run("tar", "-C", folder, "-xf", *packages.glob("*-linux-x86_64.tar.gz"))
    return next(folder.glob("rankfs-*")).rename(folder / "my tools")


@pytest.fixture
def host():
    host = Host("node")
    host.write("/etc/hosts", "127.0.0.1 localhost node\n")
    yield host
    host.destroy()


def files_in(prefix):
    return {str(path.relative_to(prefix)): path.read_bytes() for path in prefix.rglob("*") if path.is_file()}


def test_it_needs_only_glibc_2_28_and_names_no_folder_of_its_builder(unpacked):
    binaries = [name for name, content in files_in(unpacked).items() if content.startswith(b"\x7fELF")]
    assert {f"lib/rankfs/librankfs-{name}.so" for name in ["mpich", "openmpi", "torch"]} < set(binaries)
    for name in binaries:
        dynamic = run("readelf", "--dynamic", "--version-info", unpacked / name).stdout
        allowed = GLIBC | {"librankfs.so.1"} | (OF_PYTORCH if "torch" in name else set())
        assert set(re.findall(r"Shared library: \[(.*)\]", dynamic)) <= allowed, name
        assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", dynamic))) <= 28, name
        for folders in re.findall(r"path: \[(.*)\]", dynamic):
            assert all(each.startswith("$ORIGIN") for each in folders.split(":")), name
        assert not re.search(rb"/tmp/tmp\.|rankfs/conda/", (unpacked / name).read_bytes()), name


def test_the_wheel_has_the_same_files_and_both_have_the_licences(packages, unpacked):
    with zipfile.ZipFile(next(packages.glob("*manylinux_2_28_x86_64.whl"))) as wheel:
        names = [name for name in wheel.namelist() if ".data/data/" in name and not name.endswith("/")]
        inside = {name.split(".data/data/")[1]: wheel.read(name) for name in names}
    assert inside == files_in(unpacked)
    assert {"include/rankfs.h", "share/man/man1/rankfs-run.1"} < set(inside)

    sources = run("tar", "-tf", *packages.glob("library-sources-*.tar")).stdout
    notice = inside["share/doc/rankfs/licenses/NOTICE"].decode()
    for library, source in ("libdw", "elfutils"), ("libfuse3", "fuse3"), ("libiberty", "libiberty"):
        assert b"General Public License" in inside[f"share/doc/rankfs/licenses/{library}"]
        version = re.search(rf"{library}-dev (\S+)", notice)[1]
        assert f"{source}_{version}.dsc" in sources


class BareRoot:
    """A root folder with glibc 2.28, MPICH and bash, and the tarball bound into it read-only."""

    def __init__(self, host, root, unpacked):
        self.host, self.root, self.unpacked = host, root, unpacked
        self.toolchain = conda_environment("portable", "gxx_impl_linux-64=12", "sysroot_linux-64=2.28")
        self.mpi = conda_environment("bare-root", "mpich=5", "bash")
        shutil.copytree(self.toolchain / "x86_64-conda-linux-gnu/sysroot/lib64", root / "lib64")
        for name in "etc", "tmp":
            (root / name).mkdir()
        (root / "tmp").chmod(0o1777)
        (root / "etc/hosts").write_text("127.0.0.1 localhost node\n")
        bound = {unpacked: "/opt/tools", self.mpi: self.mpi, "/proc": "/proc", "/dev": "/dev", "/sys": "/sys"}
        for outside, inside in bound.items():
            host.run("mount", "--mkdir", "--rbind", "-o", "ro" if outside == unpacked else "rw", outside, f"{root}{inside}")

    def compile(self, source):
        compiler = self.toolchain / "bin/x86_64-conda-linux-gnu-{}".format("g++" if source.suffix == ".cpp" else "gcc")
        flags = [f"-I{self.mpi}/include", f"-L{self.mpi}/lib", f"-Wl,-rpath,{self.mpi}/lib:/opt/tools/lib"]
        flags += [f"-I{self.unpacked}/include", f"-L{self.unpacked}/lib", "-Wl,--as-needed"]
        run(compiler, "-g", "-O2", "-pthread", source, "-o", self.root / source.stem, *flags, "-lmpi", "-lrankfs")

    def shell(self, script):
        user = ["chroot", f"--userspec={NOBODY}:{NOBODY}", self.root, self.mpi / "bin/bash", "-c"]
        script = f"export PATH=/opt/tools/bin:{self.mpi}/bin HOME=/tmp; cd; {script}"
        return self.host.run(*user, script, check=False, timeout=120)


@pytest.fixture
def bare(folder, host, unpacked):
    """The host goes before the folder, in which a sampler may still be writing."""
    return BareRoot(host, folder / "root", unpacked)


def test_the_tarball_diagnoses_a_hang_in_a_bare_root(bare):
    bare.compile(ROOT / "examples/mesh.c")
    result = bare.shell("mpiexec -n 4 rankfs-run -t 1 --abort-after 3 /mesh; rankfs-cat rankfs-traces diagnosis")
    assert re.search(r"waiting: .* on rank 2\n.*\nrank 2 was blocked .* at mesh.c:\d+ in warn", result.stdout), result


def test_the_tarball_explains_a_slow_rank_in_a_bare_root(bare):
    bare.compile(ROOT / "tests/programs/mpi/uneven.c")
    result = bare.shell("mpiexec -n 2 rankfs-run /uneven halo 5 >&2; rankfs-cat rankfs-traces diagnosis.json")
    found = json.loads(result.stdout)
    assert (found["verdict"], found["suspects"]) == ("straggler", [1]), result
    assert found["findings"][0]["site"].startswith("uneven.c:")


def test_an_exception_passes_through_the_tarballs_interposer(bare):
    bare.compile(ROOT / "tests/programs/mpi/throwing.cpp")
    result = bare.shell("mpiexec -n 1 rankfs-run /throwing && rankfs-cat rankfs-traces rank0.jsonl")
    assert result.returncode == 0 and '"name":"caught"' in result.stdout, result


def test_the_tarball_traces_open_mpi_and_mounts(host, folder, unpacked):
    run("mpicc.openmpi", "-g", ROOT / "examples/solver.c", "-o", folder / "solver")
    launcher = "mpirun.openmpi --allow-run-as-root --oversubscribe -np 4"
    output = host.shell(
        f"""cd {folder}; export PATH='{unpacked}/bin':$PATH
        ! {launcher} rankfs-run -d traces -t 1 --abort-after 2 ./solver
        rankfs traces /mnt; timeout 20 cat /mnt/diagnosis; fusermount3 -u /mnt"""
    )
    assert re.search("(?ms)^deadlock.*solver.c:", output)


def test_the_tarballs_scripts_for_slurm_find_it(host, unpacked):
    host.run("cp", unpacked / "share/rankfs/slurm/site", "/etc/default/rankfs")
    output = host.run("env", "SLURM_JOB_USER=alice", unpacked / "share/rankfs/slurm/task-prolog").stdout
    assert (unpacked / "bin/rankfs-run").samefile(re.search("RANKFS_AUTORUN=(.*)", output)[1])


def test_the_wheel_is_the_whole_set_up_for_pytorch(host, folder, packages):
    wheel = shutil.copy(next(packages.glob("*.whl")), folder)
    (folder / "train.py").write_text(TRAINING)
    python = pytorch_prefix() / "bin/python"
    host.make_private(ROOT)
    start = f"cd {folder}; . environment/bin/activate; export GLOO_SOCKET_IFNAME=lo"
    torchrun = "python -m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 train.py"
    host.run(python, "-m", "venv", "--system-site-packages", folder / "environment")
    host.shell(f"{start}; pip install --no-index {wheel}")

    for case, verdict in ("hang", "waiting"), ("slow", "straggler"):
        host.shell(f"{start}; rankfs-run -d {case} -t 2 --abort-after 4 {torchrun} {case} || true", timeout=180)
        found = json.loads(host.shell(f"{start}; rankfs-cat {case} diagnosis.json"))
        assert (found["verdict"], found["suspects"]) == (verdict, [1])
        assert found["places" if case == "hang" else "findings"][0]["site"] == "train.py:6"

    host.shell(f"{start}; pip uninstall --yes rankfs")
    assert not list((folder / "environment").rglob("*rankfs*.*"))
