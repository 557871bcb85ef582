#!/bin/bash
# tests/fuzz/run.sh [SECONDS [TARGET]...]
#
# Builds the fuzzers in build-fuzz/, and runs each from its seeds under ASan and UBSan. With no
# SECONDS it is a short run that is the same every time. With SECONDS, each target runs that long
# and keeps what it learns for the next time. An input that fails is saved in build-fuzz/.
set -euo pipefail
cd "$(dirname "$0")/../.."
. scripts/common.sh

fixtures=tests/fixtures/formats
declare -A SEEDS=(
    [kineto]=$fixtures/kineto
    [execution_trace]=$fixtures/execution-trace
    [param]=$fixtures/param
    [flight_recorder]=$fixtures/flight-recorder
    [flight_recorder_pickle]=$fixtures/pickle
    [parsec]=$fixtures/parsec
    [jsonl]=$fixtures/jsonl
    [probe]=$fixtures
    [names]=tests/fuzz/names
)

# fuzz_native damages these files of the runs in tests/fixtures/rankfs-VERSION.
declare -A NATIVE_FILES=(
    [log]=2/hung/rank0.0.log
    [snapshot]=2/hung/rank0.state
    [dumps]=2/hung/rank0.dumps
    [stacks]=2/crashed/rank2.stacks
    [crash]=2/crashed/rank2.crash
    [spool]=3/recent/rank0.spool
    [hung_host]='3/hung/host-*.ranks'
    [crashed_host]='3/crashed/host-*.ranks'
)

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
if (($#)); then
    corpus=build-fuzz/corpus
    length=(-max_total_time="$1")
    shift
else
    corpus=$scratch/corpus
    length=(-seed=1 -runs=1500)
fi
(($#)) || set -- "${!SEEDS[@]}" "${!NATIVE_FILES[@]}"

[[ -e build-fuzz/build.ninja ]] || CC=clang configure build-fuzz -Db_sanitize=address,undefined \
    -Db_lundef=false -Doptimization=1 -Dc_args=-fsanitize=fuzzer-no-link
quietly ninja -C build-fuzz fuzzers

export UBSAN_OPTIONS=halt_on_error=1:print_stacktrace=1
status=0
for target; do
    mkdir -p "$corpus/$target"
    if [[ ${NATIVE_FILES[$target]-} ]]; then
        rm -rf "$scratch/source"
        tar -xf "tests/fixtures/rankfs-${NATIVE_FILES[$target]%%/*}/jobs.tar.gz" -C "$scratch"
        FUZZ_FILE=$(compgen -G "$scratch/source/${NATIVE_FILES[$target]#*/}")
        export FUZZ_FILE
        fuzzer=(build-fuzz/tests/fuzz/fuzz_native -max_len=64 "$corpus/$target")
    else
        fuzzer=("build-fuzz/tests/fuzz/fuzz_$target" -max_len=8192 -dict=tests/fuzz/json.dict
            "$corpus/$target" "${SEEDS[$target]}")
    fi
    if quietly "${fuzzer[@]}" "${length[@]}" -verbosity=0 -print_funcs=0 -timeout=20 \
        -artifact_prefix="build-fuzz/$target-"; then
        echo "fuzz_$target: no fault"
    else
        status=1
    fi
done
exit "$status"
