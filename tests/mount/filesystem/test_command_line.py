"""Bad input to the programs, and the configuration."""

import json
import os
import re

import pytest
from harness import RANKFS, RANKFS_CAT, RANKFS_RUN, ROOT, Cat, run
from mounts import dead_pid, is_mounted, needs_root, ticks


@pytest.fixture
def refused(tmp_path, source):
    """refused(*arguments) gives rankfs's status and its one line, and sees that nothing mounted."""
    (tmp_path / "mnt").mkdir()
    (source / "inner").mkdir()

    def attempt(*arguments, prefix=(), **options):
        result = run(*prefix, RANKFS, *arguments, check=False, cwd=tmp_path, **options)
        mounted = [
            path
            for path in (tmp_path, tmp_path / "mnt", source, source / "inner")
            if is_mounted(path)
        ]
        for path in mounted:
            run("fusermount3", "-uz", path)
        assert not mounted and not result.stdout and result.stderr.count("\n") == 1, result
        return result.returncode, result.stderr

    return attempt


@pytest.mark.parametrize(
    "arguments, status, cause",
    [
        ("absent mnt", 1, "absent: No such file"),
        ("source absent", 1, "absent: No such file"),
        ("source /dev/null", 1, "Not a directory"),
        ("source source/inner", 1, "inside SOURCE"),
        ("source mnt/../source/", 1, "inside SOURCE"),
        ("source .", 1, "would hide SOURCE"),
        ("source mnt -o config=absent", 1, "absent: No such file"),
        ("source mnt -o config=mnt", 1, "Is a directory"),
        ("source mnt -o colour=1", 2, "unknown option 'colour=1'"),
        ("source mnt -o exports=no", 2, "unknown option 'exports=no'"),
        ("source mnt -o log_level=loud", 2, "use error, warning"),
        ("source mnt -o format=otf2", 2, "use auto, rankfs"),
        ("source mnt -o pattern=trace.json", 2, "{rank}"),
        ("source mnt -x", 2, "unknown option '-x'"),
        ("source mnt --loud", 2, "unknown option '--loud'"),
        ("source mnt -o", 2, "-o needs a value"),
        ("source", 2, "SOURCE and MOUNTPOINT"),
        ("source mnt --release 1", 2, "--clean-locks"),
        ("--clean-locks --release 0", 2, "use a pid"),
        ("--clean-locks source", 2, "takes no SOURCE"),
        ("--seal absent", 1, "absent: No such file"),
    ],
)
def test_bad_usage_gets_one_line(refused, arguments, status, cause):
    found, line = refused(*arguments.split())
    assert found == status and cause in line


@needs_root
def test_a_host_without_fuse_is_told_of_rankfs_cat(refused):
    hide = ["unshare", "-m", "sh", "-c", 'mount -t tmpfs tmpfs /dev && exec "$@"', "sh"]
    status, line = refused("source", "mnt", prefix=hide)
    assert status == 1 and "/dev/fuse: No such file" in line and "rankfs-cat" in line


@pytest.mark.parametrize("program", [RANKFS_CAT, RANKFS_RUN])
def test_only_the_mount_needs_libfuse(program):
    assert "libfuse" not in run("ldd", program).stdout


def test_a_mount_is_not_covered_by_a_second(source, mount):
    result = run(RANKFS, source, mount(source).path, check=False)
    assert result.returncode == 1 and "already mounted" in result.stderr


@pytest.mark.parametrize("program", [RANKFS, RANKFS_CAT])
def test_help_and_version(program):
    assert run(program, "--help").stdout.startswith(f"Usage: {program.name} ")
    assert re.fullmatch(rf"{program.name} \d+\.\d+\.\d+\n", run(program, "--version").stdout)


@pytest.mark.parametrize(
    "text, line, cause",
    [
        (b"[log]\nlevel = info\n\nlevle = info\n", 4, "unknown key 'levle'"),
        (b"[log]\ncolor = red\n", 2, "bad color 'red'; use 0, 1, 2 or 3"),
        (b"; first\n[logs]\n", 2, "unknown section [logs]"),
        (b"level = info\n", 1, "before any [section]"),
        (b"[log]\nlevel\n", 2, "key = value"),
        (b"[log\n", 1, "key = value"),
        (b"[lock]\n", 1, "[lock NAME]"),
        (b"[lock a]\nguard = /g\n[log]\n", 1, "no pid_file"),
        (b"[lock a]\npid_file = here.pid\n", 2, "absolute path"),
        (b"[log]\n;" + b"x" * 20_000 + b"\n", 2, "longer than"),
        (b"[log]\rlevel = info\r", 1, "not with CR alone"),
        (b"[log\nlevel = info\n", 1, "key = value"),
        (b"[log]\n= info\n", 2, "unknown key ''"),
        (b"\n[lock " + b"x" * 50 + b"]\n", 2, "heading is longer"),
        ("[log]\n".encode("utf-16"), 1, "UTF-8"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_configuration_is_named_by_file_and_line(refused, tmp_path, text, line, cause):
    (tmp_path / "my.conf").write_bytes(text)
    status, message = refused("source", "mnt", "-o", "config=my.conf")
    assert status == 1 and f"my.conf:{line}: " in message and cause in message


def settings(source, *arguments, **env):
    paths = "control/log_level", "control/log_color"
    return run(RANKFS_CAT, *arguments, source, *paths, env=env).stdout.split()


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff[log]\r\nlevel = debug\r\ncolor = 3\r\n",
        "\n\n  [ LOG ]  \n\n\tLevel=DEBUG ; why not\n    COLOR : 3 # bright",
        "[log]\nlevel = \"debug\"\ncolor = '3'\n",
    ],
)
def test_a_configuration_is_read_as_people_save_it(source, tmp_path, text):
    (tmp_path / "my.conf").write_bytes(text.encode())
    assert settings(source, f"-oconfig={tmp_path}/my.conf") == ["debug", "3"]


def test_stronger_settings_win(source, tmp_path, refused):
    (tmp_path / "rankfs.conf").write_text("[log]\nlevel = error\ncolor = 0\n")
    (tmp_path / "a,b.conf").write_text("[log]\nlevel = warning\n")
    env = {"XDG_CONFIG_HOME": str(tmp_path)}
    assert settings(source, **env) == ["error", "0"]
    assert settings(source, rf"-oconfig={tmp_path}/a\,b.conf", **env) == ["warning", "2"]
    env["RANKFS_LOG_LEVEL"] = "debug"
    assert settings(source, **env) == ["debug", "0"]
    assert settings(source, "-olog_level=info", **env) == ["info", "0"]
    assert "RANKFS_LOG_COLOR" in refused("source", "mnt", env={"RANKFS_LOG_COLOR": "9"})[1]


def test_the_example_configuration_is_valid_when_uncommented(source, tmp_path):
    text = re.sub(r"^#(?=\S)", "", (ROOT / "conf/rankfs.conf").read_text(), flags=re.M)
    (tmp_path / "my.conf").write_text(text)
    assert settings(source, f"-oconfig={tmp_path}/my.conf") == ["info", "1"]


def test_long_and_odd_paths_work(tmp_path, mount):
    deep = tmp_path.joinpath(*["a, b\\" + "x" * 200] * 12)
    deep.mkdir(parents=True)
    (deep / "rank0.jsonl").write_text('{"name":"deep"}\n')
    (deep / "lock.pid").write_text(str(dead_pid()))
    (tmp_path / "my.conf").write_text(f"[lock deep]\npid_file = {deep}/lock.pid\n")
    assert len(mount(deep, f"config={tmp_path}/my.conf").events(0)) == 1
    assert os.listdir(deep) == ["rank0.jsonl"]


def test_a_single_file_mounts_beside_itself(tmp_path, mount):
    (tmp_path / "trace.json").write_text(json.dumps({"traceEvents": [{"ph": "i", "name": "a"}]}))
    assert mount(tmp_path / "trace.json").events(0)[0]["name"] == "a"


@pytest.mark.parametrize(
    "line, offers",
    [
        ("rankfs --cl", ["--clean-locks"]),
        ("rankfs a b -o nolocks,ex", ["nolocks,exports"]),
        ("rankfs a b -o log_level=info,ex", ["info,exports"]),
        ("rankfs a b -o format=pa", ["param", "parsec"]),
        ("rankfs-cat -o run=a . --v", ["--version"]),
        ("rankfs-cat . stat", ["status", "status.json"]),
        ("rankfs --pr", ["--prune"]),
        ("rankfs --prune . --older-than 3", ["30d"]),
        ("rankfs-cat --c", ["--check"]),
        ("rankfs-run -d x --a", ["--abort-after", "--abort-busy-after", "--attach"]),
        ("rankfs-run --attach a", ["all"]),
        ("rankfs-run -t 5 --record r", ["recent"]),
        ("rankfs-run -d x --quiet rankfs --cl", ["--clean-locks"]),
        ("rankfs-cat . control/log_l", ["control/log_level"]),
    ],
)
def test_bash_completion(source, line, offers):
    script = f"""source /usr/share/bash-completion/bash_completion; source "$1"
        COMP_LINE=$2 COMP_POINT=${{#2}} COMP_WORDS=($2) COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
        read -r _ _ function _ < <(complete -p "$COMP_WORDS")
        "$function" "{RANKFS.parent}/$COMP_WORDS"; echo "${{COMPREPLY[@]}}" """
    result = run("bash", "-c", script, "bash", ROOT / "conf/completion.bash", line, cwd=source)
    assert result.stdout.split() == offers


def test_seal_puts_a_killed_ranks_last_events_in_its_log(tracer, source):
    rank = tracer(source, env={"RANKFS_RUN": "job"})
    rank.events(1000)
    rank.kill()
    assert "sealed 1 rank" in run(RANKFS, "--seal", source).stderr
    assert not list(source.glob("job/*.spool"))
    assert run(RANKFS, "--seal", source).stderr == ""
    assert ticks(Cat(source).bytes("rank0.jsonl")) == list(range(1000))
    assert Cat(source).states() == ["dead"]
