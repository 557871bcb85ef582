"""Runs the scripts in tests/mount/pytorch/programs under rankfs-run, with conda-forge's PyTorch.

    with start(source, 4, "train.py", "loader", launcher="torchrun") as job:
        await_answer(Cat(source), "loader")

Importing torch takes seconds of processor, so the default launcher forks its ranks from one import.

`backend` is one of BACKENDS. Wherever there is a GPU, "nccl" runs on it, with the Python that
GPU_PYTHON names or else with conda-forge's.
"""

import os
import tempfile

import pytest
from conda import conda_environment
from gpu_stand_in import stand_in_folder
from harness import RANKFS_RUN, ROOT, Cat, site_matching, wait_for
from host_files import traced_ranks
from mpi_jobs import Job, sanitizer_environment
from verdicts import watch

SCRIPTS = ROOT / "tests/mount/pytorch/programs"
ENVIRONMENT = {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}

# For each: its name in PyTorch, the release, and what else the job is told. programs/chosen.py obeys.
BACKENDS = {
    "gloo": ("gloo", "pytorch", {}),
    "gloo-2.8": ("gloo", "pytorch-2.8", {}),
    "gloo-2.10": ("gloo", "pytorch-2.10", {}),
    "gloo-by-hooks": ("gloo", "pytorch", {"RANKFS_TORCH_SYMBOLS": "no", "TEST_RELEASE": "2.99.0"}),
    "postal": ("postal", "pytorch", {}),
    "nccl": ("nccl", "gpu", {}),
    "nccl-stand-in": ("nccl", "pytorch-cuda", {}),
    "nccl-stand-in-by-hooks": ("nccl", "pytorch-cuda", {"RANKFS_TORCH_SYMBOLS": "no", "TEST_LENDS_HOOKS": "1"}),
}
GLOO = [name for name in BACKENDS if name.startswith("gloo")]

# For each case of train.py on four ranks: the verdict, the cause if it matters, and the suspects.
ANSWERS = {
    "loader": ("waiting", None, [2]),
    "gil": ("waiting", None, [2]),
    "short": ("deadlock", "collective-mismatch", None),
    "ring": ("deadlock", "cycle", [0, 1, 2, 3]),
    "groups": ("deadlock", None, [0, 1]),
    "raise": ("crashed", None, [2]),
    "slow": ("straggler", None, [2]),
    "healthy": ("ok", None, []),
}


def each_backend(*names, quick=("gloo",)):
    """Runs a test on these backends. All but the `quick` ones are slow tests."""
    marked = [pytest.param(name, marks=[] if name in quick else pytest.mark.slow) for name in names]
    return pytest.mark.parametrize("backend", marked)


def pytorch_prefix(release="pytorch"):
    """The folder of an installation, by default of the newest release."""
    return conda_environment(release)


def find_python(release):
    if release != "gpu":
        return pytorch_prefix(release) / "bin/python"
    if not os.path.exists("/dev/nvidiactl"):
        pytest.skip("there is no GPU")
    return os.environ.get("GPU_PYTHON") or conda_environment("pytorch-gpu", "pytorch-gpu", "numpy") / "bin/python"


def python_command(source, release="pytorch", options=("-t", "1")):
    """The start of a command line. With no `source` it runs untraced."""
    if sanitizer_environment():
        pytest.skip("PyTorch is not run under the sanitizers")
    tracer = [RANKFS_RUN, "-d", source, *options] if source else []
    return [*tracer, find_python(release)]


def start(source, size, script, *arguments, launcher="fork", flags=(), env=None, backend="gloo", **keywords):
    """`launcher` is torchrun, which takes `flags`; or spawn or fork, for torch.multiprocessing."""
    name, release, told = BACKENDS[backend]
    keywords.setdefault("release", release)
    env = {**ENVIRONMENT, "TEST_BACKEND": name, **told, **(env or {})}
    if release == "gpu" and launcher == "fork":
        launcher = "spawn"  # CUDA does not survive a fork
    if release == "pytorch-cuda":
        env |= {"LD_LIBRARY_PATH": str(stand_in_folder()), "STAND_IN_FOLDER": tempfile.mkdtemp(dir=source.parent)}
    if launcher == "torchrun":
        words = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
        words += [f"--nproc-per-node={size}", *flags]
    else:
        words = [SCRIPTS / "spawn.py", launcher, size]
    return Job([*python_command(source, **keywords), *words, SCRIPTS / script, *arguments], env, None)


def finish(*arguments, check=True, **keywords):
    """Takes what start does, and gives a CompletedProcess."""
    with start(*arguments, **keywords) as job:
        result = job.wait(timeout=240)
    assert not check or result.returncode == 0, result.stderr
    return result


def marked_line(script, mark):
    """Such as "train.py:14", for the line that ends in the comment `mark`."""
    return site_matching(SCRIPTS / script, f"  # {mark}$")


def await_trace(source):
    """Gives a view of the source, once a rank has joined."""
    wait_for(lambda: traced_ranks(source), timeout=120)
    return Cat(source)


def await_diagnosis(view, answer, *phrases):
    """Waits for an answer like those in ANSWERS whose text has the phrases, and gives the text."""
    text = ""

    def is_reached(found):
        nonlocal text
        if any(wanted is not None and wanted != each for wanted, each in zip(answer, found)):
            return False
        text = view.text("diagnosis")
        return all(phrase in text for phrase in phrases)

    watch(view, is_reached, patience=25)
    return text


def await_answer(view, case):
    """Waits until a job of train.py has the right verdict, with the line that is marked for it."""
    phrases = [] if case in ("slow", "healthy") else [marked_line("train.py", case)]
    phrases += ["ValueError: bad batch"] if case == "raise" else []
    return await_diagnosis(view, ANSWERS[case], *phrases)
