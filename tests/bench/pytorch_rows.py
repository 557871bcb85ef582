"""What tracing costs a PyTorch job of two gloo ranks, and how soon its hang is named."""

import os
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import median, stdev

from frame import RANKFS_CAT, RANKFS_RUN, ROOT, TIMEOUT, Row, interleave, run

ROUNDS = 7
PROGRESS_TIMEOUT = 3
ENVIRONMENT = {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo", "KINETO_LOG_LEVEL": "6"}

Figures = dict[str, float]


@contextmanager
def job(scratch: Path, start: Sequence[object], work: str) -> Iterator[Iterator[str]]:
    """Gives the lines that rank 0 prints. `start` ends with the Python to run."""
    script = Path(__file__).with_name("pytorch_job.py")
    (scratch / "job").mkdir()
    ranks = [
        subprocess.Popen(
            [str(word) for word in ("timeout", TIMEOUT, *start, script, work, scratch / "job/store", rank)],
            stdout=subprocess.DEVNULL if rank else subprocess.PIPE,
            text=True,
            env={**os.environ, **ENVIRONMENT},
            start_new_session=True,
        )
        for rank in range(2)
    ]
    try:
        yield iter(ranks[0].stdout or ())
    finally:
        for rank in ranks:
            os.killpg(rank.pid, signal.SIGKILL)
        for rank in ranks:
            rank.wait()
        shutil.rmtree(scratch / "job", ignore_errors=True)


def figures(scratch: Path, start: Sequence[object], work: str) -> Figures:
    with job(scratch, start, work) as lines:
        return {name: float(value) for name, value in map(str.split, lines)}


def seconds_to_verdict(scratch: Path, start: Sequence[object]) -> float:
    """From the progress timeout until the diagnosis names rank 1 and its line."""
    with job(scratch, start, "hang") as lines:
        due = float(next(lines).split()[1]) + PROGRESS_TIMEOUT
        time.sleep(max(due - time.time(), 0))
        while "main, " not in (text := run(RANKFS_CAT, scratch / "job/traces", "diagnosis")):
            if time.time() > due + 60:
                raise RuntimeError(f"no verdict with a line:\n{text}")
            time.sleep(0.05)
        return time.time() - due


def rows(scratch: Path) -> Iterator[Row]:
    prefix = run(ROOT / "scripts/conda", "pytorch").strip()
    bare = [f"{prefix}/bin/python"]
    traced = [RANKFS_RUN, "-d", scratch / "job/traces", "-t", PROGRESS_TIMEOUT, *bare]
    batch = str(int(figures(scratch, bare, "calibrate")["rows"]))
    results = interleave(
        {
            "bare": lambda: figures(scratch, bare, batch),
            "traced": lambda: figures(scratch, traced, batch),
            "profiled": lambda: figures(scratch, bare, "profiled"),
            "hooked": lambda: figures(scratch, ["env", "RANKFS_TORCH_SYMBOLS=no", *traced], "alone"),
        },
        ROUNDS,
    )

    def typical(rival: str, name: str) -> float:
        return median(each[name] for each in results[rival])

    step = typical("bare", "step")
    noise = stdev(each["step"] for each in results["bare"]) / step
    yield Row(
        "A DDP step of about 20 ms, traced over untraced",
        typical("traced", "step") / step,
        "x",
        f"{typical('traced', 'step') * 1e3:.2f} ms against {step * 1e3:.2f} ms; noise {noise:.1%}",
        at_most=round(1 + max(0.01, noise), 3),
    )

    untraced, ours = (typical(rival, "reduce") * 1e6 for rival in ("bare", "traced"))
    yield Row(
        "The smallest all-reduce, traced over untraced",
        ours / untraced,
        "x",
        f"{ours:.1f} us against {untraced:.1f} us",
        at_most=1.1,
    )
    untraced, ours, theirs, hooked = (typical(rival, "alone") * 1e6 for rival in results)
    yield Row(
        "What tracing adds to one of a single rank, over what torch.profiler adds",
        (ours - untraced) / (theirs - untraced),
        "x",
        f"{ours - untraced:.1f} us against {theirs - untraced:.1f} us, on {untraced:.1f} us",
        at_most=0.1,
    )
    yield Row("What it adds through PyTorch's own hooks", hooked - untraced, "us", f"on {untraced:.1f} us")

    memory = typical("traced", "memory"), typical("bare", "memory")
    detail = f"{memory[0]:.1f} MB against {memory[1]:.1f} MB, without libraries' pages"
    yield Row("Memory added to a PyTorch rank", memory[0] - memory[1], "MB", detail, at_most=10)

    delay = median(seconds_to_verdict(scratch, traced) for _ in range(3))
    yield Row("From the progress timeout to the verdict and its line", delay, "s", "", at_most=2)
