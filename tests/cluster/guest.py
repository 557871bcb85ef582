"""Gives a host a Linux kernel of its own, for NFS: one kernel would share one cache among clients.

The kernel is User-mode Linux, an ordinary process. Its root is the host's, and it takes over the
host's name and address. Commands reach it by ssh from the host, also when that is cut off.
"""

from harness import PROGRAMS, wait_for
from hosts import SUBNET

KEYS = "/etc/guest"

# This kernel cannot restore the registers of a processor that has AMX, and dies at its first process.
# So it is made to keep only those of SSE, and glibc is told to use no others.
NO_AVX = "GLIBC_TUNABLES=glibc.cpu.hwcaps=-AVX,-AVX2,-AVX512F,-AVX512VL,-AVX_Fast_Unaligned_Load,-FMA"

INIT = """#!/bin/bash -e
export PATH=/usr/sbin:/usr/bin:/sbin:/bin
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mkdir /dev/shm
ln -s /proc/self/fd /dev/fd
for folder in /run /dev/shm /mnt /var/log /var/lib/nfs; do mount -t tmpfs own $folder; done
mkdir -p /run/kernel/lib
ln -s /usr/lib/uml/modules /run/kernel/lib/modules
modprobe -d /run/kernel -a fuse nfsv3 nfsv4 nfsd
hostname {name}
ip link set lo up
ip address add {address}/24 dev eth0
ip link set eth0 up
dropbear -e -s -r {keys}/server
while :; do sleep 3600; done
"""

# Runs its arguments in the guest, with the caller's environment.
ENTER = """#!/bin/bash
exec ssh -F /dev/null -i {keys}/client -o BatchMode=yes -o ConnectTimeout=2 -o LogLevel=error \\
    -o StrictHostKeyChecking=no -o UserKnownHostsFile={keys}/known \\
    -o ControlMaster=auto -o ControlPath=/run/guest -o ControlPersist=yes \\
    {address} "$(export -p); export {no_avx}; exec $(printf '%q ' "$@")"
"""


def boot(host, *options):
    """`options` are the kernel's."""
    facts = {"name": host.name, "address": host.address, "keys": KEYS, "no_avx": NO_AVX}
    host.shell(
        f"""mkdir -p {KEYS}/.ssh
        dropbearkey -t ed25519 -f {KEYS}/server
        ssh-keygen -t ed25519 -N '' -f {KEYS}/client
        cp {KEYS}/client.pub {KEYS}/.ssh/authorized_keys
        sed -i '/^root:/s|:[^:]*:[^:]*$|:{KEYS}:/bin/bash|' /etc/passwd

        ip address flush dev eth0
        ip address add {SUBNET}.{100 + host.number}/24 dev eth0
        ip tuntap add guest mode tap
        ip link set guest up master eth0"""
    )
    for name, script in ("init", INIT), ("enter", ENTER):
        host.write(f"{KEYS}/{name}", script.format(**facts))
        host.run("chmod", "+x", f"{KEYS}/{name}")

    kernel = [
        PROGRAMS / "without_xstate",
        "linux.uml",
        NO_AVX,
        "mem=768M",
        "uml_dir=/run",
        "eth0=tuntap,guest",
        "con=null",
        "con0=null,fd:1",
    ]
    host.start_daemon(
        "setsid", "-f", *kernel, "rootfstype=hostfs", "rw", f"init={KEYS}/init", *options
    )


def move_in(host):
    """From now on the host's commands run in its guest."""
    host.prefix = [*host.prefix, f"{KEYS}/enter"]
    wait_for(lambda: host.run("true", check=False).returncode == 0, timeout=300)
