"""mount(8), umount(8) and fstab, in a mount namespace where the helpers are installed."""

import shutil
import subprocess

import pytest
from harness import BUILD, RANKFS, ROOT, run, wait_for
from mounts import dead_pid, finished_run, is_mounted, needs_root, ticks

pytestmark = needs_root

ENTER = """
# Copies of other tests' mounts would keep their servers from ending.
umount --all --types fuse.rankfs --internal-only --lazy --no-canonicalize --no-mtab || true
mount --bind sbin /sbin
mount -t tmpfs tmpfs /run
echo ready
exec sleep 600
"""


class Host:
    def __init__(self, folder, spawn):
        self.mnt, self.lock, self.fstab = folder / "mnt", folder / "lock.pid", folder / "fstab"
        self.config = f"config={folder}/locks.conf"
        (folder / "locks.conf").write_text(f"[lock test]\npid_file = {self.lock}\n")
        self.mnt.mkdir()
        self.fstab.touch()
        self.sbin = folder / "sbin"
        self.sbin.mkdir()
        shutil.copy("/sbin/mount.fuse3", self.sbin / "mount.fuse")
        (self.sbin / "rankfs").symlink_to(RANKFS)
        (self.sbin / "umount.rankfs").symlink_to(BUILD / "core/commands/umount.rankfs")
        for name in "mount.rankfs", "mount.fuse.rankfs":
            (self.sbin / name).symlink_to(BUILD / "core/commands/mount.rankfs")
        holder = spawn("unshare", "-m", "sh", "-ec", ENTER, cwd=folder, stdout=subprocess.PIPE)
        assert holder.stdout.readline() == b"ready\n"
        self.pid, self.folder = holder.pid, folder

    def run(self, *command, **options):
        enter = ["nsenter", "-m", "-t", self.pid, "env", "-C", self.folder]
        return run(*enter, f"LIBMOUNT_FSTAB={self.fstab}", *command, **options)

    def is_mounted(self):
        return is_mounted(self.mnt, self.pid)

    def server_pid(self):
        return int(run("pgrep", "-f", f"mount.*rankfs .* {self.mnt} ").stdout)


@pytest.fixture
def host(fuse, source, tmp_path, spawn):
    made = Host(tmp_path, spawn)
    yield made
    made.run("umount", "-il", made.mnt, check=False)


@pytest.mark.parametrize("kind", ["rankfs", "fuse.rankfs"])
def test_the_lock_is_gone_when_umount_returns(host, tracer, source, kind):
    finished_run(tracer, source, [3])
    for _ in range(3):
        assert host.run("mount", "-t", kind, "source", "mnt", "-o", host.config).stderr == ""
        assert ticks(host.run("cat", "mnt/rank0.jsonl", text=False).stdout) == [0, 1, 2]
        # A second mount keeps the server from ending, so only the helper can have seen to the lock.
        host.run("sh", "-c", "mkdir -p second && mount --bind mnt second")
        host.lock.write_text(str(dead_pid()))
        assert host.run("umount", "mnt").stderr == ""
        assert not host.lock.exists() and not host.is_mounted()
        host.run("umount", "second")


def test_fuses_own_helper_mounts_it_too(host, source):
    (host.sbin / "mount.fuse.rankfs").unlink()
    host.run("mount", "-t", "fuse.rankfs", source, "mnt", "-o", "nolocks")
    assert host.run("cat", "mnt/control/run").stdout == "latest\n"


def test_the_example_fstab_line_mounts_once(host, source):
    line = (ROOT / "conf/fstab").read_text().replace("/scratch/traces", str(source))
    line = line.replace("/mnt/traces", str(host.mnt))
    host.fstab.write_text(line.replace("nofail", f"nofail,user,noatime,defaults,{host.config}"))
    host.run("mount", "-a")
    host.run("mount", "-a")
    assert host.run("findmnt", "-no", "SOURCE", host.mnt).stdout == f"{source}\n"
    host.lock.write_text(str(dead_pid()))
    host.run("umount", host.mnt)
    assert not host.lock.exists() and not host.is_mounted()


def test_the_flags_of_mount(host):
    command = ["mount", "-t", "rankfs", "source", "mnt"]
    host.run(*command, "--fake")
    refused = host.run(*command, "-o", "colour=1", check=False)
    assert refused.returncode and "colour=1" in refused.stderr and not host.is_mounted()
    host.run(*command, "-snvr", "-o", "colour=1,nolocks")
    written = host.run("tee", "mnt/control/log_level", input="debug", check=False)
    assert "Read-only" in written.stderr


def test_a_killed_mount_can_be_mounted_again_or_unmounted(host):
    for _ in range(2):
        host.run("mount", "-t", "rankfs", "source", host.mnt, "-o", "nolocks")
        host.run("cat", "mnt/status")
        run("kill", "-9", host.server_pid())
        wait_for(lambda: "not connected" in host.run("cat", "mnt/status", check=False).stderr)
    host.run("umount", "mnt")
    assert not host.is_mounted()
