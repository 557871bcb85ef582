"""Builds programs/gpu_stand_in.cpp, and gives it the name of every GPU library that PyTorch's CUDA build loads."""

import fcntl
import functools
import os
import re
import zlib

from conda import conda_environment
from harness import CACHE, ROOT, compiled, run

SOURCE = ROOT / "tests/mount/pytorch/programs/gpu_stand_in.cpp"
USERS = ["torch_cuda", "torch_cpu", "torch_python", "c10_cuda"]
GPU_LIBRARY = re.compile(r"lib(?:cu|nccl|nv)\w*\.so\.\d+")
GPU_FUNCTION = re.compile(r" U ((?:__)?(?:cu|nccl|nvrtc)\w+)")


def cuda_includes():
    headers = conda_environment("cuda-headers")
    return [f"-isystem{each.parent}" for name in ("cuda.h", "nccl.h") for each in headers.rglob(name)]


@functools.cache
def stand_in_folder():
    """The folder for LD_LIBRARY_PATH."""
    users = [conda_environment("pytorch-cuda") / f"lib/lib{name}.so" for name in USERS]
    names = sorted({"libcuda.so.1", *GPU_LIBRARY.findall(run("readelf", "-d", *users).stdout)})
    functions = sorted(set(GPU_FUNCTION.findall(run("nm", "-Du", *users).stdout)))
    texts = {
        "defaults.cpp": "".join(f'extern "C" [[gnu::weak]] long {name}() {{ return 0; }}\n' for name in functions),
        "versions": "".join(f"{name} {{}};\n" for name in names),
    }
    folder = CACHE / "programs" / f"{zlib.crc32(repr([names, texts, SOURCE, SOURCE.read_text()]).encode()):08x}"
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        for name, text in texts.items():
            (folder / name).write_text(text)
        flags = ["-std=c++17", "-shared", "-fPIC", *cuda_includes(), f"-Wl,--version-script={folder}/versions"]
        library = compiled("g++", SOURCE, folder / "defaults.cpp", *flags, timeout=300)
        for name in names:
            if not (folder / name).exists():
                os.link(library, folder / name)  # so that stacks give it the name of a real one
    return folder
