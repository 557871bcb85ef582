"""A killed rank's last events reach its run wherever that goes, and leave its host's memory."""

import fcntl
import os
import re
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import RANKFS, RANKFS_CAT, Cat, run, wait_for
from mounts import needs_root, ticks

pytestmark = needs_root

DAY = 86400


class Host:
    """Commands under `prefix` have this host's /dev/shm and /var/tmp, and its boot."""

    def __init__(self, folder, tracer):
        self.shm, self.disk, self.boot_id = folder / "shm", folder / "disk", folder / "boot_id"
        self.tracer = tracer
        self.shm.mkdir()
        self.disk.mkdir()
        self.boot_id.write_text("first\n")
        script = f"""mount --bind {self.shm} /dev/shm; mount --bind {self.disk} /var/tmp
                     mount --bind {self.boot_id} /proc/sys/kernel/random/boot_id
                     unset RANKFS_SPOOL_DIR; exec "$@" """
        self.prefix = ["unshare", "--mount", "sh", "-ec", script, "sh"]

    def start(self, source, rank=0, size=1, network=False, under=(), **env):
        """A rank that has finished its own search for orphans."""
        process = self.tracer(prefix=[*self.prefix, *under], env=env)
        if network:
            process.fault("network")
        assert process.open(source, rank, size) == 0
        wait_for(lambda: "rankfs-seal" not in run("ps", "-Lo", "comm", process.pid).stdout)
        return process

    def leave_orphan(self, source, **options):
        """Kills a rank whose 100 events are only in its spool."""
        rank = self.start(source, **options)
        rank.fault("hang")
        rank.events(100)
        rank.kill()

    def view(self, source):
        view = Cat(source)
        view.command = [*self.prefix, RANKFS_CAT, source]
        return view

    def rankfs(self, *words):
        return run(*self.prefix, RANKFS, *words)

    def reboot(self):
        """Its boot is dated from now, and its memory is empty."""
        self.boot_id.write_text("second\n")
        for path in self.shm.iterdir():
            path.unlink()
        time.sleep(1.1)  # the offset is in whole seconds
        uptime = int(time.clock_gettime(time.CLOCK_BOOTTIME))
        self.prefix = ["unshare", "--time", f"--boottime={-uptime}", "--fork", *self.prefix]

    def files(self):
        return [path.parent.name for path in (*self.shm.iterdir(), *self.disk.iterdir())]


@pytest.fixture
def host(tmp_path, tracer):
    made = Host(tmp_path, tracer)
    if run("mount", "-t", "tmpfs", "-o", "size=64M", "none", made.shm, check=False).returncode:
        pytest.skip("a filesystem cannot be mounted here")
    yield made
    run("umount", "-l", made.shm)


def assert_whole(view):
    assert ticks(view.bytes("rank0.jsonl")) == list(range(100))
    assert [(rank["state"], rank["note"]) for rank in view.ranks()] == [("dead", "")]


def age(paths, seconds):
    for path in paths:
        os.utime(path, (time.time() - seconds,) * 2)


@pytest.mark.parametrize("record", ["all", "recent"])
@pytest.mark.parametrize("old, new", [("source", "old"), ("source/run", "source/old")])
def test_the_next_job_seals_a_run_that_has_been_renamed(host, source, tmp_path, old, new, record):
    host.leave_orphan(source, RANKFS_RECORD=record)
    (tmp_path / old).rename(tmp_path / new)
    host.start(source).close()
    assert host.files() == []
    assert_whole(Cat(tmp_path / new))


def test_a_run_that_has_gone_far_finds_its_spool_on_disk(host, source, tmp_path):
    host.leave_orphan(source)
    archive = shutil.copytree(source, tmp_path / "far/away")
    shutil.rmtree(source)
    host.start(source).close()
    assert host.files() == ["disk"]
    assert_whole(host.view(archive))
    host.rankfs("--seal", archive)
    assert host.files() == []
    assert_whole(Cat(archive))


def test_a_spool_that_no_disk_takes_is_kept_where_it_is(host, source, tmp_path):
    host.leave_orphan(source)
    archive = shutil.move(source, tmp_path / "far/away")
    run(*host.prefix, "prlimit", "--fsize=1000", RANKFS, "--seal")
    assert host.files() == ["shm"]
    host.rankfs("--seal", archive)
    assert host.files() == []
    assert_whole(Cat(archive))


def test_a_kept_spool_is_small_and_goes_once_it_is_unread_for_a_month(host, source, tmp_path):
    host.leave_orphan(source)
    archive = shutil.move(source, tmp_path / "far/away")
    host.rankfs("--seal")
    (kept,) = host.disk.iterdir()
    assert kept.stat().st_blocks * 512 < 64 << 10 and kept.stat().st_mode & 0o777 == 0o400
    age([kept], 31 * DAY)
    assert_whole(host.view(archive))
    host.rankfs("--seal")
    assert host.files() == ["disk"]
    age([kept], 31 * DAY)
    host.rankfs("--seal")
    assert host.files() == []


def test_a_spool_that_was_never_finished_goes(host):
    spool = host.shm / "rankfs-0123456789abcdef.spool"
    spool.write_bytes(bytes(65536))
    host.rankfs("--seal")
    assert host.files() == ["shm"], "its writer may be about to lock it"
    age([spool], 3600)
    host.rankfs("--seal")
    assert host.files() == []


def test_a_rank_of_another_pid_namespace_is_sealed_by_its_spool(host, source):
    contain = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child"]
    host.leave_orphan(source, network=True, under=contain)
    wait_for(lambda: host.rankfs("--seal") and host.files() == [])
    assert_whole(Cat(source))


def test_pruning_a_run_removes_its_spools(host, source):
    host.leave_orphan(source)
    host.rankfs("--prune", source, "--keep", 0)
    assert host.files() == [] and os.listdir(source) == []


@pytest.mark.parametrize("record", ["all", "recent"])
def test_a_kill_loses_nothing_where_shared_memory_is_short(host, source, record):
    (host.shm / "the job's own").write_bytes(bytes(32 << 20))
    host.leave_orphan(source, RANKFS_RECORD=record)
    assert_whole(host.view(source))
    host.start(source / "next").close()
    assert host.files() == ["shm"]
    assert_whole(Cat(source))


@pytest.mark.parametrize("network", [False, True], ids=["local", "network"])
def test_after_a_reboot_a_hosts_runs_are_sealed_and_pruned(host, source, network):
    rank = host.start(source, network=network)
    rank.events(100)
    rank.sync()
    rank.kill()
    host.reboot()
    assert "sealed 1 rank" in host.rankfs("--seal", source).stderr
    [status] = Cat(source).ranks()
    assert (status["state"], status["events"]) == ("dead", 100)
    assert status["note"] == "events after its last sync may have been lost"
    assert run(RANKFS, "--prune", source, "--keep", 0).stdout.startswith("removed run")


def test_a_spool_on_disk_is_sealed_after_a_reboot(host, source):
    (host.shm / "the job's own").write_bytes(bytes(32 << 20))
    host.leave_orphan(source)
    host.reboot()
    host.rankfs("--seal")
    assert host.files() == []
    assert_whole(Cat(source))


def test_a_live_rank_on_another_host_of_the_same_name_is_not_sealed(host, source):
    host.start(source, network=True)
    assert run(RANKFS, "--seal", source).stderr == ""
    assert Cat(source).states() == ["running"]


def test_a_run_that_was_killed_elsewhere_is_pruned_after_a_week(host, source):
    host.leave_orphan(source, network=True)
    for days, left in (6, ["run"]), (8, []):
        age((source / "run").iterdir(), days * DAY)
        run(RANKFS, "--prune", source, "--older-than", "1d")
        assert os.listdir(source) == left


def test_a_users_files_in_the_spool_folders_stay(host, source):
    host.leave_orphan(source)
    (spool,) = host.shm.iterdir()
    theirs = [shutil.copy(spool, host.disk / f"{spool.name}.bak")]
    for folder in host.shm, host.disk:
        for name, text in ("rankfs-dash.board.json", "{}"), ("rankfs-jobs.kept", ""):
            theirs.append(folder / name)
            theirs[-1].write_text(text)
    age(theirs, 31 * DAY)
    host.rankfs("--seal")
    assert sorted([*host.shm.iterdir(), *host.disk.iterdir()]) == sorted(theirs)


@pytest.mark.parametrize("days", [0, 2])
def test_a_container_takes_no_other_containers_spool_to_its_own_disk(host, source, days):
    """Containers often share /dev/shm, while each has its own paths and a /var/tmp that is lost."""
    contain = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child"]
    host.leave_orphan(source, under=contain)
    wait_for(lambda: Cat(source).states() == ["dead"])
    age(host.shm.iterdir(), days * DAY)
    hide = f'mount -t tmpfs none {source}; mount -t tmpfs none /var/tmp; exec "$@"'
    run(*host.prefix, "sh", "-ec", hide, "sh", RANKFS, "--seal")
    host.rankfs("--seal", source)
    assert host.files() == []
    assert_whole(Cat(source))


@pytest.mark.parametrize("words", [["--seal"], ["--keep", 0, "--prune"]], ids=["seal", "prune"])
def test_a_copy_of_a_run_leaves_the_spool_to_the_run_itself(host, source, tmp_path, words):
    host.leave_orphan(source)
    host.rankfs(*words, shutil.copytree(source, tmp_path / "copy"))
    host.rankfs("--seal")
    assert host.files() == []
    assert_whole(Cat(source))


def test_a_spool_on_a_full_disk_outlasts_sealers_that_come_together(host, source, tmp_path):
    (host.shm / "the job's own").write_bytes(bytes(32 << 20))
    host.leave_orphan(source)
    archive = shutil.move(source, tmp_path / "far/away")
    (spool,) = host.disk.iterdir()
    waiter = re.compile(rf"-> +FLOCK .*:{spool.stat().st_ino} ")
    seal = [*host.prefix, "prlimit", "--fsize=1000", RANKFS, "--seal"]
    with ThreadPoolExecutor() as pool, spool.open() as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        for _ in range(2):
            pool.submit(run, *seal)
        wait_for(lambda: len(waiter.findall(Path("/proc/locks").read_text())) == 2)
    assert_whole(host.view(archive))
