"""rankfs builds for the hosts that clusters have: Enterprise Linux, 64-bit Arm, and no FUSE."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from conda import conda_environment
from harness import BUILD, CACHE, RANKFS, RANKFS_CAT, RANKFS_RUN, ROOT, compiled, run, wait_for
from mounts import dead_pid
from mpi_jobs import MPICH, Job

pytestmark = pytest.mark.slow

BUILD_TIMEOUT = 1800


def package_variable(package, name):
    return Path(run("pkg-config", f"--variable={name}", package).stdout.strip())


def link_into(folder, *paths):
    folder.mkdir(parents=True, exist_ok=True)
    for path in paths:
        (folder / path.name).unlink(missing_ok=True)
        (folder / path.name).symlink_to(path)
    return folder


def borrow_mpi_headers(folder):
    """An interposer links to no MPI, and mpi.h is the same on all 64-bit hosts."""
    files = [package_variable(name, "pcfiledir") / f"{name}.pc" for name in ["mpich", "ompi-c"]]
    return link_into(folder / "pkgconfig", *files)


def build(folder, kind, sections, *options):
    """`sections` are those of Meson's native or cross file. The build is kept for the next time."""
    machine = folder / "machine.ini"
    machine.write_text(
        "".join(
            f"[{section}]\n" + "".join(f"{key} = {value!r}\n" for key, value in values.items())
            for section, values in sections.items()
        )
    )
    out = folder / "build"
    if not (out / "build.ninja").exists():
        options += ("--buildtype=plain", "-Dmpich=enabled", "-Dopenmpi=enabled")
        run("meson", "setup", out, ROOT, f"--{kind}-file={machine}", *options)
    installed = json.loads((out / "meson-info/intro-targets.json").read_text())
    files = [name for each in installed if each["installed"] for name in each["filename"]]
    targets = ["meson-test-prereq", *(os.path.relpath(name, out) for name in files)]
    result = run("ninja", "-C", out, "-k", "0", *targets, check=False, timeout=BUILD_TIMEOUT)
    assert result.returncode == 0, re.sub(r"(?m)^(\[|/\S+ -I).*\n", "", result.stdout)
    return out


def flags(compiling, linking):
    return {
        f"{language}_{kind}": words
        for language in ["c", "cpp"]
        for kind, words in [("args", compiling), ("link_args", linking)]
    }


def build_with_packages(name, fuse=None):
    """Builds with this machine's compiler and libraries, but with libfuse from `fuse` or none."""
    folder = BUILD / "hosts" / name
    folders = run("pkg-config", "--variable=pc_path", "pkg-config").stdout.strip().split(":")
    files = [file for each in folders for file in Path(each).glob("*.pc") if file.stem != "fuse3"]
    files += [fuse / "lib/pkgconfig/fuse3.pc"] if fuse else []
    sections = {"properties": {"pkg_config_libdir": [str(link_into(folder / "pkgconfig", *files))]}}
    return build(folder, "native", sections, "-Dwerror=true", "-Dtests=false", "-Dpytorch=disabled")


def check_mounts(out, prefix, tmp_path):
    """The build in `out`, which has the libfuse in `prefix`, passes the main tests of the mount."""
    assert f"{prefix}/lib/libfuse3.so" in run("ldd", out / RANKFS.relative_to(BUILD)).stdout
    link_into(out, BUILD / "tests")  # the programs that write their traces
    names = ["files", "control", "slow_readers", "mount_command", "mount_faults"]
    tests = [ROOT / f"tests/mount/filesystem/test_{name}.py" for name in names]
    command = [sys.executable, "-m", "pytest", f"--basetemp={tmp_path}/inner", "-m", "not slow"]
    result = run(*command, *tests, env={"RANKFS_BUILD": str(out)}, check=False, timeout=600)
    assert result.returncode == 0, result.stdout


def test_without_libfuse_all_but_the_mount_builds_and_works(tracer, source, tmp_path):
    MPICH.require()
    out = build_with_packages("no-fuse")
    rankfs, cat, rankfs_run = (out / each.relative_to(BUILD) for each in [RANKFS, RANKFS_CAT, RANKFS_RUN])
    for program in rankfs, cat, rankfs_run:
        assert "libfuse" not in run("ldd", program).stdout
    assert not list(out.rglob("*mount.rankfs"))

    (tmp_path / "mnt").mkdir()
    result = run(rankfs, source, tmp_path / "mnt", check=False)
    assert result.returncode == 1 and "built without libfuse" in result.stderr

    solver = compiled("mpicc.mpich", ROOT / "examples/solver.c", "-g")
    with Job([*MPICH.launcher, "-np", 4, rankfs_run, "-d", source, "-t", "1", solver], {}, None):
        wait_for(lambda: re.search("(?s)^deadlock.*solver.c:", run(cat, source, "diagnosis").stdout), 120)

    killed = tmp_path / "killed"
    rank = tracer(killed)
    rank.events(5)
    rank.kill()
    assert "sealed 1 rank" in run(rankfs, "--seal", killed).stderr
    assert run(rankfs, "--prune", killed, "--keep", "0").stdout.startswith("removed ")
    assert not list(killed.glob("[!.]*"))

    lock = Path(os.environ["XDG_CONFIG_HOME"], "profiler.pid")
    lock.write_text(str(dead_pid()))
    run(rankfs, "--clean-locks")
    assert not lock.exists()


def test_the_mount_works_with_the_libfuse_of_enterprise_linux_9(fuse, tmp_path):
    prefix = conda_environment("libfuse-3.10", "libfuse=3.10.4")
    check_mounts(build_with_packages("libfuse-3.10", prefix), prefix, tmp_path)


def test_it_builds_with_gcc_8_against_glibc_2_28_and_finds_a_hang(fuse, source, tmp_path):
    MPICH.require()
    packages = ["gxx_impl_linux-64=8", "sysroot_linux-64=2.28", "libfuse=3.9.2", "elfutils=0.194"]
    prefix = conda_environment("enterprise-linux-8", *packages, *"xxhash zlib xz zstd bzip2".split())
    folder = BUILD / "hosts/enterprise-linux-8"
    # conda-forge has neither of these two, and they ask little of the C library.
    libraries = package_variable("inih", "libdir")
    borrowed = [libraries / "libinih.a", libraries / "libiberty.a"]
    extra = link_into(folder / "extra", *borrowed, *Path("/usr/include").glob("libiberty"))
    link_into(extra, Path("/usr/include/ini.h"))
    pkgconfig = borrow_mpi_headers(folder)
    (pkgconfig / "inih.pc").write_text("Name: inih\nDescription:\nVersion: 0\nLibs: -linih\n")

    tool = f"{prefix}/bin/x86_64-conda-linux-gnu-"
    sections = {
        "binaries": {"c": f"{tool}gcc", "cpp": f"{tool}g++", "ar": f"{tool}ar"},
        "properties": {"pkg_config_libdir": [f"{prefix}/lib/pkgconfig", str(pkgconfig)]},
        "built-in options": flags(
            [f"-isystem{extra}", "-g", "-Werror=implicit-function-declaration"], [f"-L{extra}"]
        ),
    }
    out = build(folder, "native", sections, "-Dtests=false", "-Dwarning_level=0")

    # A module may leave symbols undefined, and would then fail only where it is loaded.
    for module in out.glob("core/rank/*.so"):
        unversioned = set(re.findall(r" U (\w+)$", run("nm", "-D", module).stdout, re.M))
        assert not unversioned & glibc_symbols(), module

    run("mpicc.mpich", "-g", ROOT / "examples/solver.c", "-o", folder / "solver")
    traced = [out / "core/supervisor/rankfs-run", "-d", source, "-t", "1", folder / "solver"]
    with Job([*MPICH.launcher, "-np", 4, *traced], {}, None):
        diagnosis = [out / "core/commands/rankfs-cat", source, "diagnosis"]
        wait_for(lambda: re.search("(?s)^deadlock.*solver.c:", run(*diagnosis).stdout), 120)
    check_mounts(out, prefix, tmp_path)


def glibc_symbols():
    library = run("cc", "-print-file-name=libc.so.6").stdout.strip()
    return set(re.findall(r" (\w+)@", run("nm", "-D", "--defined-only", library).stdout))


def arm_root():
    """Debian's arm64 builds of what rankfs needs, unpacked in a folder and not installed."""
    needs = re.search(r"Build-Depends:(.*?)\n\S", (ROOT / "debian/control").read_text(), re.S)[1]
    wanted = [name for name in re.findall(r"[\w+-]+-dev", needs) if "mpi" not in name] + ["check"]
    folder = CACHE / "arm64"
    root, finished = folder / "root", folder / "packages"
    if finished.exists() and finished.read_text() == str(wanted):
        return root

    shutil.rmtree(folder, ignore_errors=True)
    for name in "lists/partial", "archives/partial":
        (folder / name).mkdir(parents=True)
    (folder / "status").touch()
    settings = ["APT::Architecture=arm64", "APT::Architectures=arm64", f"Dir::Cache={folder}"]
    settings += [f"Dir::State={folder}", f"Dir::State::status={folder}/status"]
    apt = ["apt-get", "-y", "--no-install-recommends", *(f"-o{each}" for each in settings)]
    run(*apt, "update", timeout=600)
    run(*apt, "install", "--download-only", *wanted, timeout=600)
    for package in folder.glob("archives/*.deb"):
        run("dpkg-deb", "--extract", package, root)
    for path in root.glob("**/aarch64-linux-gnu/*.so"):
        if path.is_symlink() and (target := os.readlink(path)).startswith("/"):
            path.unlink()
            path.symlink_to(f"{root}{target}")
    finished.write_text(str(wanted))
    return root


def test_it_builds_for_aarch64_and_passes_the_unit_tests_there():
    MPICH.require("aarch64-linux-gnu-gcc", "qemu-aarch64")
    root = arm_root()
    folder = BUILD / "hosts/aarch64"
    libraries = [f"{root}{top}/lib/aarch64-linux-gnu" for top in ["", "/usr"]]
    searches = [f"{flag}{path}" for flag in ["-L", "-Wl,-rpath-link,"] for path in libraries]
    tool, loader = "aarch64-linux-gnu-", f"{libraries[0]}/ld-linux-aarch64.so.1"
    sections = {
        "binaries": {
            **{"c": f"{tool}gcc", "cpp": f"{tool}g++", "ar": f"{tool}ar", "strip": f"{tool}strip"},
            "pkgconfig": "pkg-config",
            # With qemu's own -L, a test that opens / would get that folder instead.
            "exe_wrapper": ["qemu-aarch64", loader, "--library-path", ":".join(libraries)],
        },
        "host_machine": {
            "system": "linux",
            "cpu_family": "aarch64",
            "cpu": "aarch64",
            "endian": "little",
        },
        "properties": {
            "pkg_config_libdir": [f"{libraries[1]}/pkgconfig", str(borrow_mpi_headers(folder))]
        },
        "built-in options": flags(
            ["-g"], [f"-Wl,--sysroot={root}", *searches]
        ),
    }
    out = build(folder, "cross", sections, "-Dwerror=true")
    command = ["meson", "test", "-C", out, "--no-rebuild", "--print-errorlogs", "--suite=unit"]
    result = run(*command, env={"CK_TIMEOUT_MULTIPLIER": "10"}, check=False, timeout=BUILD_TIMEOUT)
    assert result.returncode == 0, result.stdout
