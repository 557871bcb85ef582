"""The profile and the diagnosis of a Flight Recorder dump agree on the user's line."""

import pickle

import pytest
from foreign import write
from harness import FIXTURES, Cat

PACKAGES = "/env/lib/python3.12/site-packages"
INSTALLED_TORCH = f"{PACKAGES}/torch/distributed/distributed_c10d.py"


@pytest.mark.parametrize(
    "files, site",
    [
        ([INSTALLED_TORCH, "/home/ann/torch/train.py"], "train.py:2"),
        (["/src/pytorch/torch/distributed/c10d_logger.py", "/home/ann/train.py"], "train.py:2"),
        ([INSTALLED_TORCH, "/tmp/torchinductor_ann/x/c5.py", "/home/ann/train.py"], "train.py:3"),
        (["/build/ProcessGroupGloo.cpp", INSTALLED_TORCH, "/home/ann/train.py"], "train.py:3"),
        ([INSTALLED_TORCH, f"{PACKAGES}/trainer/fit.py", "<frozen runpy>"], "fit.py:2"),
    ],
)
def test_the_profile_and_the_diagnosis_give_one_line(source, files, site):
    frames = [{"name": "f", "filename": file, "line": 1 + i} for i, file in enumerate(files)]
    for path in (FIXTURES / "gloo/skip-pickle").iterdir():
        dump = pickle.loads(path.read_bytes())
        for entry in dump["entries"]:
            entry["frames"] = frames
        write(source, {path.name: pickle.dumps(dump)})
    view = Cat(source)
    assert {call["site"] for call in view.json("profile.json")["calls"]} == {site}
    assert f" at {site}" in view.text("diagnosis")
