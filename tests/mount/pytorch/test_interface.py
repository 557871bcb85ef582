"""All that rankfs assumes of PyTorch, checked against its real CUDA build and each release's headers.

The symbols are read from the library that was built, so a new hook is checked with no change here.
"""

import re

import pytest
from conda import conda_environment
from gpu_stand_in import cuda_includes, stand_in_folder
from harness import BUILD, ROOT, compiled, run
from pytorch_jobs import ENVIRONMENT, SCRIPTS

pytestmark = pytest.mark.slow

CPU_RELEASES = ["pytorch-2.8", "pytorch-2.10", "pytorch-2.14"]
CLASSES = ["_ZN4c10d16ProcessGroupGloo", "_ZN4c10d16ProcessGroupNCCL"]
OPERATION = re.compile(r"\d+[a-z_]\w*?(?<!_oop)(?<!_impl)E(?:RSt6vectorI(?:S1_I)?N|RN)2at6Tensor\w*")

# PyTorch's headers name these, which come with gigabytes of libraries and which rankfs does not rely on.
MATH_HEADERS = {
    "cublas_v2.h": "using cublasHandle_t = void *; using cublasStatus_t = int;",
    "cublasLt.h": "using cublasLtHandle_t = void *;",
    "cusparse.h": "using cusparseHandle_t = void *; using cusparseStatus_t = int;",
    "cusolverDn.h": "using cusolverDnHandle_t = void *;",
    "cusolver_common.h": "using cusolverStatus_t = int;",
}


def texts_in(path, pattern):
    return set(re.findall(pattern, run("strings", "-n5", path, timeout=300).stdout, re.MULTILINE))


def own_texts(pattern):
    return texts_in(BUILD / "core/rank/librankfs-torch.so", f"^{pattern}$")


def hooks():
    found = own_texts(r"_ZNK?4c10d\w+") - {*CLASSES}
    assert len(found) >= 20
    return found


def symbols(*command):
    return set(re.findall(r"\b(?:_Z|cuda|aoti_)\w+", run(*command, timeout=300).stdout))


def methods_of(prefix, found):
    return {each.removeprefix(prefix) for each in found if each.startswith(prefix)}


def check_methods(found, classes):
    """Each class has the usual operations, and none that is not known."""
    known = own_texts(r"\d+\w+E\w+")
    for prefix in classes:
        operations = set(filter(OPERATION.fullmatch, methods_of(prefix, found)))
        assert len(operations) >= 17 and operations <= known


def constant(file, name):
    (value,) = re.findall(rf"#define {name} (\d+)", (ROOT / "core/rank/torch" / file).read_text())
    return f"-D{name}={value}"


@pytest.mark.parametrize("release", [*CPU_RELEASES, "pytorch-cuda"])
def test_libtorch_defines_each_function_and_calls_it_through_a_slot(release):
    has_cuda = release == "pytorch-cuda"
    folder = conda_environment(release) / "lib"
    bound = set()
    for library in ["libtorch_cpu.so", "libtorch_cuda.so"][: 1 + has_cuda]:
        bound |= symbols("nm", "-D", "--defined-only", folder / library) & symbols("readelf", "-rW", folder / library)
    assert {each for each in hooks() if has_cuda or "NCCL" not in each} <= bound
    check_methods(bound, CLASSES[: 1 + has_cuda])
    getters = own_texts(r"aoti_torch_\w+") - ({"aoti_torch_get_layout"} if release == "pytorch-2.8" else set())
    assert getters <= symbols("nm", "-D", "--defined-only", folder / "libtorch_cpu.so")
    assert texts_in(folder / "libtorch_cpu.so", "^pt_autograd")


def test_the_cuda_build_waits_through_cudas_own_library():
    folder = conda_environment("pytorch-cuda") / "lib"
    calls = own_texts(r"cuda[A-Z]\w+")
    assert len(calls) == 6 and calls <= symbols("nm", "-Du", folder / "libtorch_cuda.so")
    assert "libc10_cuda.so" in run("readelf", "-d", folder / "libtorch_cuda.so").stdout
    assert "libcudart.so" in run("readelf", "-d", folder / "libtorch_global_deps.so").stdout


@pytest.mark.parametrize("release", CPU_RELEASES)
def test_the_headers_give_the_same_symbols_layouts_and_variables(release, tmp_path):
    for name, text in MATH_HEADERS.items():
        (tmp_path / name).write_text(text)
    headers = conda_environment(release) / "include"
    flags = ["-std=c++20", "-c", "-fno-access-control", "-Wno-invalid-offsetof", "-isystem", headers]
    flags += ["-isystem", headers / "torch/csrc/api/include", "-isystem", tmp_path, *cuda_includes()]
    flags += ["-DUSE_C10D_NCCL", "-DUSE_DISTRIBUTED", "-DC10_CUDA_NO_CMAKE_CONFIGURE_FILE"]
    flags += [constant("methods.c", "REDUCE_OP_SIZE"), constant("gpu.c", "COPY_WITHIN_DEVICE")]
    found = symbols("nm", compiled("g++", SCRIPTS / "interface.cpp", *flags, timeout=600))
    assert {each for each in hooks() if "Gloo" not in each} <= found
    check_methods(found, CLASSES[1:])
    text = (headers / "torch/csrc/distributed/c10d/ProcessGroupNCCL.hpp").read_text()
    variables = own_texts(r"TORCH_NCCL_\w+")
    assert variables and all(f'"{each}"' in text for each in variables)


@pytest.mark.parametrize("release", [*CPU_RELEASES, "pytorch-cuda"])
def test_its_python_has_each_private_name(release):
    env = ENVIRONMENT | ({"LD_LIBRARY_PATH": str(stand_in_folder())} if release == "pytorch-cuda" else {})
    run(conda_environment(release) / "bin/python", SCRIPTS / "private_names.py", env=env, timeout=300)
