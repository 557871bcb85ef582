"""What rankfs-run does to any Python, and to one whose PyTorch lacks what it needs."""

import importlib.util
import json
import sys

import pytest
from harness import RANKFS_RUN, Cat, missing, run
from mpi_jobs import Job
from pytorch_jobs import await_diagnosis, await_trace

SHOW_STATE = """
import json, os, sys
hidden = getattr(sys.modules.get("sitecustomize"), "MARK", None)
print(json.dumps([sys.path, os.environ.get("PYTHONPATH"), hidden, sorted({*sys.modules} - {"sitecustomize"})]))
"""

# A release that has no libtorch, no hooks, and none of the private names that rankfs knows.
OTHER_C10D = """
groups = []

def is_initialized():
    return bool(groups)

def _abort_process_group(renamed=None):
    print("aborted\\n", end="")

def init_process_group(backend, init_method=None, world_size=-1, rank=-1, store=None):
    groups.append(backend)
    print(f"joined {rank}\\n", end="")
"""


def both_ways(source, *command, **keywords):
    """The results untraced and traced."""
    tracer = [RANKFS_RUN, "-d", source, "--quiet"]
    return [run(*start, *command, **keywords) for start in ([], tracer)]


@pytest.mark.parametrize("own_module", [False, True])
def test_python_starts_with_the_same_path_and_modules(source, tmp_path, own_module):
    (tmp_path / "sitecustomize.py").write_text("MARK = 'mine'")
    env = {"PYTHONPATH": f"/nowhere:{tmp_path}"} if own_module else {}
    bare, traced = both_ways(source, sys.executable, "-c", SHOW_STATE, env=env)
    assert json.loads(traced.stdout) == json.loads(bare.stdout)
    assert json.loads(traced.stdout)[2] == ("mine" if own_module else None)
    assert traced.stderr == bare.stderr == ""


def test_an_error_in_the_users_sitecustomize_is_still_shown(source, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import no_such_module")
    bare, traced = both_ways(source, sys.executable, "-c", "", env={"PYTHONPATH": str(tmp_path)})
    assert "no_such_module" in bare.stderr
    assert traced.stderr == bare.stderr


def test_an_exception_prints_and_exits_as_it_does_untraced(source):
    bare, traced = both_ways(source, sys.executable, "-c", "raise KeyError(1)", check=False)
    assert (traced.returncode, traced.stderr) == (bare.returncode, bare.stderr)


def test_other_programs_get_no_pythonpath(source):
    assert "PYTHONPATH" not in run(RANKFS_RUN, "-d", source, "env").stdout


def make_other_release(folder):
    package = folder / "torch/distributed"
    package.mkdir(parents=True)
    (package.parent / "__init__.py").write_text("__version__ = '3.0.0'")
    (package / "__init__.py").write_text("from .distributed_c10d import *")
    (package / "distributed_c10d.py").write_text(OTHER_C10D)


def two_ranks(source, folder, work, *options):
    """The command of a job on that release."""
    make_other_release(folder)
    script = folder / "job.py"
    script.write_text(
        "import sys, time, torch.distributed as dist\n"
        f"dist.init_process_group('gloo', 'file:///none', 2, int(sys.argv[1]))\n{work}\n"
    )
    # The job's script sets PYTHONPATH anew, as many do.
    job = f'export PYTHONPATH={folder}; "$0" "$1" 1 & "$0" "$1" 0 && wait $!'
    return [RANKFS_RUN, "-d", source, *options, "sh", "-c", job, sys.executable, script]


def test_a_release_that_lacks_everything_runs_with_one_line(source, tmp_path):
    result = run(*two_ranks(source, tmp_path, "dist.distributed_c10d._abort_process_group()"))
    assert sorted(result.stdout.splitlines()) == ["aborted", "aborted", "joined 0", "joined 1"]
    assert result.stderr == (
        "rankfs: PyTorch 3.0.0: cannot see the operations of its backends; "
        "stacks, crashes, samples and resources are recorded\n"
    )
    assert Cat(source).states() == ["complete"] * 2


def test_its_ranks_still_get_their_stacks(source, tmp_path):
    with Job(two_ranks(source, tmp_path, "time.sleep(1000)", "-t", "0.5"), {}, None):
        await_diagnosis(await_trace(source), ("stuck", None, [0, 1]), "job.py:3")


def test_its_ranks_still_get_their_crashes(source, tmp_path):
    assert run(*two_ranks(source, tmp_path, "assert sys.argv[1] == '0', 'no data'"), check=False).returncode
    await_diagnosis(Cat(source), ("crashed", None, [1]), "job.py:3", "AssertionError: no data")


@pytest.mark.slow
def test_debians_old_pytorch_runs_with_one_line(source, tmp_path):
    if not importlib.util.find_spec("torch"):
        missing("python3-torch is not installed")
    script = f"""
import torch.distributed as dist
dist.init_process_group("gloo", "file://{tmp_path}/store", rank=0, world_size=1)
dist.barrier(dist.new_group([0]))
dist.destroy_process_group()
"""
    result = run(RANKFS_RUN, "-d", source, sys.executable, "-c", script, env={"GLOO_SOCKET_IFNAME": "lo"})
    (line,) = result.stderr.splitlines()
    assert line.startswith("rankfs: PyTorch 1.13") and "cannot see the operations" in line
    assert Cat(source).states() == ["complete"]
