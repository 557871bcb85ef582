"""The files in control/, and the log."""

import errno
import os
import pty
import re

import pytest
from harness import RANKFS_CAT, run, wait_for
from mounts import finished_run, needs_root, server, ticks  # noqa: F401

DEFAULTS = {
    "log_level": "info",
    "log_color": "2",
    "trace_level": "1",
    "progress_timeout": "60",
    "record": "all",
    "abort_after": "0",
    "abort_busy_after": "0",
    "dump": "",
    "run": "latest",
    "applied": "0/0",
}


def values(view):
    return {name: view.text(f"control/{name}").removesuffix("\n") for name in view.list("control")}


def refusal(view, name, data):
    """The errno of a write, which must fail in write(2) itself."""
    with open(view.path / "control" / name, "wb", buffering=0) as file:
        with pytest.raises(OSError) as failure:
            file.write(data)
    return failure.value.errno


def test_values_are_read_back_however_they_were_written(source, mount):
    view = mount(source)
    assert values(view) == DEFAULTS
    script = """echo DeBug > log_level; printf 3 >> log_color; printf ' 2\r\n' > trace_level
                { printf 0.25; echo; } > progress_timeout; echo LATEST > run
                echo Recent > record; echo 1.5 > abort_after"""
    run("sh", "-ec", script, cwd=view.path / "control")
    changed = {"log_level": "debug", "log_color": "3", "trace_level": "2"}
    changed |= {"record": "recent", "abort_after": "1.5", "abort_busy_after": "15"}
    assert values(view) == {**DEFAULTS, **changed, "progress_timeout": "0.25"}


def test_a_bad_value_changes_nothing_and_logs_the_valid_ones(source, mount):
    view = mount(source)
    for name, bad, valid in [
        ("log_level", b"loud", "error, warning, info, debug or trace"),
        ("log_color", b"4", "0, 1, 2 or 3"),
        ("trace_level", b"3", "0, 1 or 2"),
        ("progress_timeout", b"-1", "seconds"),
        ("record", b"some", "all or recent"),
        ("abort_after", b"-1", "seconds"),
        ("abort_busy_after", b"-1", "seconds"),
        ("dump", b"5-3", "all"),
        ("run", b"absent", "latest"),
    ]:
        for data in bad, b"\n", b"1\n1\n", b"1\0", b"1" * 5000:
            assert refusal(view, name, data) == errno.EINVAL, (name, data)
            last = view.text("log").splitlines()[-1]
            assert f"ERROR control/{name}" in last and valid in last
    assert values(view) == DEFAULTS and not os.listdir(source)


def test_settings_reach_running_ranks(tracer, source, mount):
    env = {"RANKFS_RUN": "job", "RANKFS_TRACE_LEVEL": "0"}
    view, ranks = mount(source), [tracer(source, rank, 2, env=env) for rank in range(2)]
    view.write("control/trace_level", 2)
    wait_for(lambda: view.text("control/applied") == "2/2\n")
    assert [rank.level() for rank in ranks] == [2, 2]

    view.write("control/dump", 1)
    wait_for(lambda: view.list("dumps") == ["rank1.txt"])
    first = view.text("dumps/rank1.txt")
    ranks[1].wait_begin("the barrier")
    view.write("control/progress_timeout", 0.1)
    wait_for(lambda: "blocked in the barrier" in view.text("dumps/rank1.txt"))
    assert view.text("dumps/rank1.txt").startswith(first)
    wait_for(lambda: view.states() == ["running", "stalled"])


def test_a_setting_with_no_live_job_is_for_the_next_run_only(tracer, source, mount):
    view = mount(source)
    view.write("control/trace_level", 2)
    assert tracer(source, env={"RANKFS_RUN": "next"}).level() == 2
    assert tracer(source, env={"RANKFS_RUN": "later"}).level() == 1


def test_an_open_control_file_acts_on_the_run_shown_now(tracer, source, mount):
    view, old = mount(source), tracer(source, env={"RANKFS_RUN": "old"})
    with open(view.path / "control/trace_level", "wb", buffering=0) as file:
        new = tracer(source, env={"RANKFS_RUN": "new"})
        file.write(b"0\n")
    wait_for(lambda: new.level() == 0)
    assert old.level() == 1


def test_another_tools_files_take_no_settings(source, mount):
    (source / "rank0.jsonl").write_text('{"name":"a"}\n')
    view = mount(source)
    for name in "trace_level", "progress_timeout", "dump":
        assert refusal(view, name, b"0") == errno.EOPNOTSUPP
    assert os.listdir(source) == ["rank0.jsonl"]


@needs_root
def test_a_read_only_source_takes_no_settings(source, mount):
    run("mount", "-t", "tmpfs", "-o", "ro", "tmpfs", source)
    try:
        view = mount(source)
        for name in "trace_level", "progress_timeout", "dump":
            assert refusal(view, name, b"0") == errno.EROFS, name
        view.write("control/log_level", "error")
    finally:
        run("umount", "-l", source)


def test_the_run_shown_can_be_chosen(tracer, source, mount):
    finished_run(tracer, source, [1, 1], "Zeta")
    finished_run(tracer, source, [2], "alpha")
    view = mount(source)

    def runs():
        return [line.split()[:4] for line in view.text("runs").splitlines()[1:]]

    assert runs() == [["alpha", "rankfs", "1", "*"], ["Zeta", "rankfs", "2", "-"]]
    assert "1 other run" in view.text("status")
    assert ticks(view.bytes("rank0.jsonl")) == [0, 1]

    view.write("control/run", "zeta")
    assert view.text("control/run") == "Zeta\n" and runs()[1][-1] == "*"
    assert ticks(view.bytes("rank0.jsonl")) == [0]
    view.write("control/run", "latest")
    assert "rank1.jsonl" not in view.list()
    assert mount(source, "nolocks", "run=Zeta").json("status.json")["other_runs"] == ["alpha"]

    absent = run(RANKFS_CAT, "-o", "run=absent", source, "status", check=False)
    assert absent.returncode == 1 and "no run 'absent'" in absent.stderr


def test_the_four_colour_modes(source, server):
    view = server(source)
    info, error = (
        "control/log_color: took '{}'",
        "control/log_color: bad value 'x'; use 0, 1, 2 or 3",
    )
    for mode, expected in enumerate(
        [
            [info, f"ERROR {error}"],
            [f"\x1b[32mINFO\x1b[0m {info}", f"\x1b[31mERROR\x1b[0m {error}"],
            [f"INFO {info}", f"ERROR {error}"],
            [info, f"\x1b[31mERROR {error}\x1b[0m"],
        ]
    ):
        view.write("control/log_color", mode)
        refusal(view, "log_color", b"x")
        assert view.stderr.read_text().splitlines()[-2:] == [each.format(mode) for each in expected]
    assert "\x1b" not in view.text("log")


@pytest.mark.parametrize("no_color, mode", [("", "1\n"), ("1", "2\n")])
def test_colour_is_for_terminals_without_no_color(source, no_color, mode):
    ours, theirs = pty.openpty()
    script = f'"$0" "$1" control/log_color 2>{os.ttyname(theirs)}'
    assert run("sh", "-c", script, RANKFS_CAT, source, env={"NO_COLOR": no_color}).stdout == mode
    os.close(ours)
    os.close(theirs)


def test_the_log_traces_requests_and_stays_bounded(source, mount):
    view = mount(source, "nolocks", "log_level=trace")
    view.bytes("status")
    for request in "lookup of status", "getattr status", "open status", "read status":
        assert re.search(rf"^\d{{4}}-.*Z TRACE {request}", view.text("log"), re.M)
    for _ in range(5000):
        os.path.exists(view.path / ("x" * 200))
    log = view.text("log")
    assert 200_000 < len(log) < 600_000
    assert all(re.match(r"\d{4}-.*Z TRACE ", line) for line in log.splitlines())
