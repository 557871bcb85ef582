"""What rankfs-run does to any Python, and to one whose PyTorch it does not know."""

import importlib.util
import json
import re
import sys

import pytest
from harness import RANKFS_RUN, missing, run

SHOW_STATE = """
import json, os, sys
hidden = getattr(sys.modules.get("sitecustomize"), "MARK", None)
print(json.dumps([sys.path, os.environ.get("PYTHONPATH"), hidden, sorted({*sys.modules} - {"sitecustomize"})]))
"""

# The parts of an old or future release that rankfs looks at before it declines.
OTHER_C10D = """
def is_initialized():
    return False

def init_process_group(backend, init_method=None, world_size=-1, rank=-1, store=None):
    print("joined", rank)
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


@pytest.mark.parametrize("release", ["1.13.0a0", "2.7.1+cu126", "2.99.0", "3.0.0"])
def test_an_unknown_release_runs_untraced_with_one_line(source, tmp_path, release):
    package = tmp_path / "torch/distributed"
    package.mkdir(parents=True)
    (package.parent / "__init__.py").write_text(f"__version__ = {release!r}")
    (package / "__init__.py").write_text("from .distributed_c10d import *")
    (package / "distributed_c10d.py").write_text(OTHER_C10D)
    script = "import sys, torch.distributed as d; d.init_process_group('gloo', 'file:///none', 2, int(sys.argv[1]))"
    # The job's script sets PYTHONPATH anew, as many do.
    job = f'export PYTHONPATH={tmp_path}; for rank in 0 1; do "$0" -c "$1" $rank; done'
    result = run(RANKFS_RUN, "-d", source, "sh", "-c", job, sys.executable, script)
    assert result.stdout == "joined 0\njoined 1\n"
    assert result.stderr == f"rankfs: no trace: this rankfs knows PyTorch 2.8 to 2.14, not {release}\n"
    assert not list(source.iterdir())


@pytest.mark.slow
def test_debians_old_pytorch_runs_untraced_with_one_line(source, tmp_path):
    if not importlib.util.find_spec("torch"):
        missing("python3-torch is not installed")
    script = f"""
import torch.distributed as dist
dist.init_process_group("gloo", "file://{tmp_path}/store", rank=0, world_size=1)
dist.barrier(dist.new_group([0]))
dist.destroy_process_group()
"""
    result = run(RANKFS_RUN, "-d", source, sys.executable, "-c", script, env={"GLOO_SOCKET_IFNAME": "lo"})
    assert re.fullmatch(r"rankfs: no trace: this rankfs knows PyTorch .*, not 1\.13.*\n", result.stderr)
