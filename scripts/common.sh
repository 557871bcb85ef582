# shellcheck shell=bash
# Installing and building, for ./run and its scripts. They all work in the top folder.

declare -A PACKAGES=(
    [build]="gcc g++ libc6-dev meson ninja-build pkg-config scdoc fuse3 libfuse3-dev libinih-dev
        zlib1g-dev libxxhash-dev libdw-dev libiberty-dev"
    [mpich]="libmpich-dev mpich"
    [openmpi]="libopenmpi-dev openmpi-bin"
    [demo]="procps"
    [test]="check python3-pytest python3-pytest-xdist clang libclang-rt-14-dev gfortran
        python3-mpi4py netpipe-mpich2 netpipe-openmpi hpcc lammps lammps-examples
        bash-completion jq less procps rsync strace libfaketime gdb linux-perf libhdf5-mpich-dev"
    [slow]="chromium fonts-dejavu-core gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user
        python3-torch"
    [lint]="clang-format clang-tidy shellcheck mypy git"
    [cluster]="iproute2 glusterfs-server sshfs socat openssh-sftp-server libfaketime
        slurmctld slurmd slurm-client munge python3-torch
        user-mode-linux nfs-kernel-server kmod e2fsprogs dropbear-bin openssh-client"
    [package]="build-essential debhelper git xz-utils jq liblzma-dev libbz2-dev python3-wheel
        python3-venv"
    [bench]="libotf2-trace-dev otf2-tools liblttng-ust-dev lttng-tools babeltrace2 eztrace bindfs
        python3-matplotlib"
)

TIMEFORMAT='(%0R s; on the processors, %0U s user and %0S s system)'

heading() {
    printf '\n== %s\n' "$*"
}

as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# need GROUP...: installs what is missing from those groups of PACKAGES.
need() {
    local group package missing=()
    for group; do
        for package in ${PACKAGES[$group]}; do
            [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
                missing+=("$package")
        done
    done
    ((${#missing[@]})) || return 0

    if ! command -v apt-get >/dev/null; then
        echo "run: this is not Debian; going on as if it had the likes of: ${missing[*]}" >&2
        return 0
    fi
    heading "Installing ${missing[*]}"
    quietly as_root apt-get update
    time quietly as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y --no-install-recommends -o DPkg::Lock::Timeout=300 "${missing[@]}"
}

# quietly COMMAND...: shows the command's output only if it fails.
quietly() {
    local output status=0
    output=$("$@" 2>&1) || status=$?
    ((status == 0)) || printf '%s\n' "$output" >&2
    return "$status"
}

# configure FOLDER [OPTION]...
configure() {
    local again=()
    # Meson looks again for what it did not find before, such as an MPI installed since.
    [[ ! -e $1/build.ninja ]] || again=(--reconfigure)
    quietly meson setup "${again[@]}" -Dwerror=true "$@"
}

# build FOLDER [OPTION]...
build() {
    heading "Building in $1/"
    configure "$@"
    time quietly ninja -C "$1"
}
