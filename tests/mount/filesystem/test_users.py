"""No one sees or changes through a mount what they could not in SOURCE."""

import os
import shutil
import struct
import tempfile
from pathlib import Path

import pytest
from harness import BUILD, RANKFS, RANKFS_CAT, Mount, run, wait_for
from mounts import as_user, dead_pid, finished_run, needs_root, ticks
from tracer import TRACER

OWNER, OTHER = "daemon", "nobody"


class Machine:
    """A folder that every user can enter, with OWNER's SOURCE and root's mount of it."""

    def __init__(self, folder, tracer):
        self.folder, self.source, self.tracer = folder, folder / "home/source", tracer
        self.source.mkdir(parents=True)
        for each in folder, folder / "home", self.source:
            each.chmod(0o755)
        shutil.chown(self.source, OWNER, OWNER)
        self.source.chmod(0o2755)  # shared, so that each job's umask decides
        for program in RANKFS, TRACER, BUILD / "core/rank/librankfs.so.1":
            shutil.copy(program, folder)
        self.view = Mount(self.source, folder / "mnt", "nolocks", "allow_other", "exports")

    def start(self, umask, rank=0, size=1, user=OWNER):
        """One of a user's ranks, with three events."""
        prefix = [*as_user(user), "sh", "-c", f'exec {self.folder}/tracer "$@"']
        env = {"LD_LIBRARY_PATH": str(self.folder), "RANKFS_RUN": "job"}
        job = self.tracer(self.source, rank, size, prefix=prefix, env=env, umask=umask)
        job.events(3)
        job.sync()
        return job

    def may(self, user, script, groups=()):
        result = run(*as_user(user, *groups), "sh", "-c", script, cwd=self.view.path, check=False)
        assert result.returncode == 0 or "Permission denied" in result.stderr, result
        return result.returncode == 0


@pytest.fixture
def machine(fuse, tracer):
    if os.geteuid():
        pytest.skip("needs root")
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        made = Machine(Path(folder), tracer)
        yield made
        made.view.unmount()


def test_a_private_trace_is_its_owners_alone(machine):
    job = machine.start(0o077)
    assert machine.may(OWNER, "echo all > control/dump")
    wait_for(lambda: machine.view.list("dumps"))
    job.close()
    paths = "rank0.jsonl status status.json diagnosis diagnosis.json runs dumps/rank0.txt"
    paths += " runs.json profile profile.json traffic.csv export/report.html"
    for path in [*paths.split(), "export/timeline.json", "export/kineto/rank-0.json"]:
        assert machine.may(OWNER, f"cat {path}"), path
        assert not machine.may(OTHER, f"cat {path}"), path
        assert not machine.may(OTHER, f"stat {path}"), path
    assert "rank0.jsonl" not in run(*as_user(OTHER), "ls", machine.view.path).stdout


def test_a_run_is_its_owners_alone_whatever_the_umask(machine):
    machine.source.chmod(0o755)
    assert machine.may(OWNER, "echo 2 > control/trace_level")
    assert (machine.source / "rankfs.next").stat().st_mode & 0o7777 == 0o600
    assert machine.start(0).level() == 2
    assert (machine.source / "job").stat().st_mode & 0o7777 == 0o700
    assert not machine.may(OTHER, f"cat {machine.source}/job/rankfs.run")
    assert machine.may(OWNER, "cat runs status") and not machine.may(OTHER, "cat runs")
    (machine.source / "job").chmod(0o755)
    assert machine.may(OTHER, "cat runs status rank0.jsonl")


def test_a_run_that_one_may_not_read_is_not_taken_for_no_run(machine):
    machine.source.chmod(0o755)
    (machine.source / "lost+found").mkdir(0o700)
    cat = [*as_user(OTHER), shutil.copy(RANKFS_CAT, machine.folder), "--check", machine.source]
    assert "no trace here yet" in run(*cat, "diagnosis").stdout
    machine.start(0o022).close()
    result = run(*cat, "diagnosis", check=False)
    assert (result.returncode, result.stdout) == (1, "")
    assert f"{machine.source}/job: permission denied" in result.stderr


def test_a_default_acl_shares_runs_with_those_whom_it_names(machine):
    machine.source.chmod(0o755)
    nobody = int(run("id", "-u", OTHER).stdout)
    entries = [(1, 7, -1), (2, 5, nobody), (4, 0, -1), (0x10, 5, -1), (0x20, 0, -1)]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    try:
        os.setxattr(machine.source, "system.posix_acl_default", acl)
    except OSError:
        pytest.skip("this filesystem has no ACLs")
    machine.start(0o077).close()
    assert machine.may(OTHER, "cat runs rank0.jsonl") and not machine.may("bin", "cat rank0.jsonl")


def test_users_of_one_source_see_and_prune_only_their_own_runs(machine):
    machine.source.chmod(0o1777)
    for user in OWNER, OTHER:
        machine.start(0o022, user=user).close()
    cat, rankfs = shutil.copy(RANKFS_CAT, machine.folder), machine.folder / "rankfs"
    env = {"XDG_CONFIG_HOME": "/nonexistent"}
    for user, name in (OWNER, "job"), (OTHER, "job~2"):
        table = run(*as_user(user), cat, machine.source, "runs", env=env).stdout
        assert [row.split()[0] for row in table.splitlines()] == ["run", name]
        run("cat", machine.view.path / "runs")
        shown = run(*as_user(user), "cat", machine.view.path / "runs").stdout
        assert [row.split()[0] for row in shown.splitlines()] == ["run", name]
    assert len(machine.view.json("runs.json")["runs"]) == 2
    run(*as_user(OTHER), rankfs, "--seal", machine.source, env=env)
    result = run(*as_user(OTHER), rankfs, "--prune", machine.source, "--keep", 0, env=env)
    assert result.stderr == "" and os.listdir(machine.source) == ["job"]


def test_a_comparison_is_as_private_as_each_of_its_runs(machine):
    for _ in range(3):
        machine.start(0o022).close()
    (machine.source / "job").chmod(0o700)
    assert machine.may(OWNER, "cat compare/job") and machine.may(OTHER, "cat compare/job~2")
    assert not machine.may(OTHER, "cat compare/job") and not machine.may(OTHER, "cat compare/job.json")
    assert run(*as_user(OTHER), "ls", machine.view.path / "compare").stdout.split() == ["job~2", "job~2.json"]


def test_a_command_line_is_as_private_as_its_manifest(machine):
    machine.start(0o022).close()
    (machine.source / "job/rankfs.run").chmod(0o600)
    assert machine.may(OWNER, "cat runs") and not machine.may(OTHER, "cat runs")


def test_a_public_trace_is_read_by_all_and_changed_by_its_owner(machine):
    job = machine.start(0o022)
    assert machine.may(OTHER, "cat rank0.jsonl status diagnosis runs control/*")
    for change in "0 > control/trace_level", "0 > control/dump", "job > control/run":
        assert not machine.may(OTHER, f"echo {change}"), change
    assert machine.may(OWNER, "echo 2 > control/trace_level && echo job > control/run")
    wait_for(lambda: job.level() == 2)
    for user in OWNER, OTHER:
        assert not machine.may(user, "cat log")
        assert not machine.may(user, "echo trace > control/log_level")


def test_groups_and_the_way_down_to_source_count(machine):
    machine.start(0o027).close()
    assert machine.may(OTHER, "cat rank0.jsonl", groups=[OWNER])
    assert not machine.may(OTHER, "cat rank0.jsonl")
    machine.source.parent.chmod(0o700)
    for script in "cat rank0.jsonl", "cat status", "ls":
        assert not machine.may(OTHER, script, groups=[OWNER])


def test_one_private_rank_hides_only_what_tells_of_it(machine):
    machine.start(0o022, 0, 2), machine.start(0o077, 1, 2)
    assert machine.may(OTHER, "cat rank0.jsonl")
    for path in "rank1.jsonl", "status", "diagnosis", "export/timeline.json":
        assert not machine.may(OTHER, f"cat {path}")


def test_without_allow_other_no_one_else_enters(machine):
    view = Mount(machine.source, machine.folder / "private")
    try:
        assert not machine.may(OWNER, f"cat {view.path}/status")
    finally:
        view.unmount()


def test_a_users_job_can_read_the_settings_that_root_wrote(machine):
    machine.view.unmount()
    run(RANKFS, machine.source, machine.view.path, "-o", "nolocks", umask=0o077)
    machine.view.write("control/trace_level", 2)
    job = machine.start(0o077)
    assert job.level() == 2
    machine.view.write("control/trace_level", 0)
    wait_for(lambda: job.level() == 0)


def test_an_ordinary_user_is_told_what_needs_root(machine):
    program = [*as_user(OTHER), machine.folder / "rankfs"]
    (machine.folder / "own").mkdir()
    result = run(*program, machine.source, machine.folder / "own", "-oallow_other", check=False)
    assert result.returncode == 1 and "allow_other needs root" in result.stderr

    sticky = machine.folder / "sticky"
    sticky.mkdir()
    sticky.chmod(0o1777)
    (sticky / "c").write_text(f"[lock a]\npid_file = {sticky}/pid\nguard = {sticky}/guard\n")
    for pid, status, reason in (os.getpid(), 0, "is alive"), (dead_pid(), 1, "has to stay"):
        (sticky / "pid").write_text(str(pid))
        changed = sticky.stat().st_mtime_ns
        result = run(*program, "--clean-locks", f"-oconfig={sticky}/c", check=False)
        assert result.returncode == status and reason in result.stderr
        assert sticky.stat().st_mtime_ns == changed, "the guard was taken in vain"


@pytest.mark.parametrize("linked", ["job", "job/rank0.0.log", "job/host-*.ranks", "rank0.jsonl"])
def test_no_link_out_of_source_is_read(tracer, source, mount, tmp_path, linked):
    outside = tmp_path / "outside"
    outside.mkdir()
    finished_run(tracer, outside, [3])
    (outside / "rank0.jsonl").write_text('{"name":"tick"}\n')
    if "/" in linked:
        linked = str(next(outside.glob(linked)).relative_to(outside))
        shutil.copytree(outside / "job", source / "job")
        (source / linked).unlink()
    (source / linked).symlink_to(outside / linked)
    view = mount(source)
    assert view.states() == (["error"] if "/" in linked else [])
    if linked.endswith("ranks"):
        assert view.ranks()[0]["pid"] is None
    else:
        assert run("grep", "-r", "tick", view.path, check=False).stdout == ""


@pytest.mark.parametrize("linked", ["rankfs.next", "job/control"])
@pytest.mark.parametrize("exists", [True, False])
def test_no_link_out_of_source_is_written(tracer, source, mount, tmp_path, linked, exists):
    outside = tmp_path / "outside"
    if exists:
        outside.write_text("precious\n")
    if "/" in linked:
        tracer(source, env={"RANKFS_RUN": "job"})
    (source / linked).unlink(missing_ok=True)
    (source / linked).symlink_to(outside)
    mount(source).write("control/trace_level", 2, check=False)
    assert outside.read_text() == "precious\n" if exists else not outside.exists()


@needs_root
def test_escapes_and_newlines_are_spelled_out(tracer, source, mount):
    nasty = "a\x1b[2J\nb\x9bc"
    rename = "import os, socket, sys; socket.sethostname(sys.argv[1]); os.execv(sys.argv[2], sys.argv[2:])"
    job = tracer(source, prefix=["unshare", "-u", "python3", "-c", rename, nasty])
    job.events(1)
    job.request(nasty)
    job.wait_begin(nasty)
    (source / nasty).write_text("no trace")
    (run_folder,) = source.glob("*/rankfs.run")
    shutil.copytree(run_folder.parent, source / f"run {nasty}")
    view = mount(source, "nolocks", f"run={run_folder.parent.name}")
    view.write("control/progress_timeout", 0.05)
    view.write("control/run", f"x{nasty}", check=False)
    wait_for(lambda: view.list("dumps") and view.states() == ["stalled"])

    for path in "status", "runs", "log", "dumps/rank0.txt", "diagnosis":
        text = view.text(path)
        assert r"a\x1b[2J\nb" in text, path
        assert all(line.isprintable() and line[:2] != "b\\" for line in text.split("\n")), path
    assert view.ranks()[0]["host"] == nasty and ticks(view.bytes("rank0.jsonl")) == [0]
    assert view.text("status.json").removesuffix("\n").isprintable()


def test_a_user_who_may_not_open_fuse_is_told_so(machine):
    if os.stat("/dev/fuse").st_mode & 0o006:
        pytest.skip("every user may open /dev/fuse here")
    (machine.folder / "own").mkdir()
    program = [*as_user(OTHER), machine.folder / "rankfs"]
    result = run(*program, machine.source, machine.folder / "own", check=False)
    assert result.returncode == 1 and result.stderr.count("\n") == 1
    assert "/dev/fuse: Permission denied; rankfs-cat" in result.stderr
