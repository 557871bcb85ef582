#include "host/host.h"

#include <linux/magic.h>
#include <sys/utsname.h>
#include <sys/vfs.h>

#include "base/proc.h"
#include "store/checksum.h"

#define ZFS_SUPER_MAGIC 0x2fc12fc1
#ifndef FUSE_SUPER_MAGIC /* before Linux 5.17 */
#define FUSE_SUPER_MAGIC 0x65735546
#endif

struct host host_describe(void)
{
    struct proc_boot_id boot = proc_boot_id();
    struct utsname names = {0};
    uname(&names);
    uint64_t pids = checksum(boot.text, strlen(boot.text), proc_namespace("pid"));
    struct host host = {
        .id = checksum(names.nodename, strlen(names.nodename), pids),
        .boot = checksum(boot.text, strlen(boot.text), 0),
    };
    memcpy(host.name, names.nodename, sizeof(names.nodename));
    return host;
}

int64_t host_boot_time(void)
{
    return time_now(CLOCK_REALTIME) - time_now(CLOCK_BOOTTIME);
}

enum filesystem_kind host_filesystem(int fd)
{
    struct statfs filesystem;
    if (fstatfs(fd, &filesystem))
        return FILESYSTEM_SHARED;
    switch ((uint32_t)filesystem.f_type) {
    case EXT4_SUPER_MAGIC:
    case XFS_SUPER_MAGIC:
    case TMPFS_MAGIC:
    case RAMFS_MAGIC:
    case OVERLAYFS_SUPER_MAGIC:
    case BTRFS_SUPER_MAGIC:
    case F2FS_SUPER_MAGIC:
    case ZFS_SUPER_MAGIC:
    case SQUASHFS_MAGIC:
        return FILESYSTEM_LOCAL;
    default:
        return FILESYSTEM_SHARED;
    }
}

bool host_filesystem_is_fuse(int fd)
{
    struct statfs filesystem;
    return !fstatfs(fd, &filesystem) && filesystem.f_type == FUSE_SUPER_MAGIC;
}

/* A filesystem that copies on write needs new space for each store, and raises SIGBUS without. */
bool host_mappings_are_safe(int fd)
{
    struct statfs filesystem;
    if (host_filesystem(fd) != FILESYSTEM_LOCAL || fstatfs(fd, &filesystem))
        return false;
    uint32_t type = (uint32_t)filesystem.f_type;
    return type != BTRFS_SUPER_MAGIC && type != ZFS_SUPER_MAGIC && type != F2FS_SUPER_MAGIC;
}

bool host_mappings_keep_locks(int fd)
{
    struct statfs filesystem;
    return !fstatfs(fd, &filesystem) && filesystem.f_type != OVERLAYFS_SUPER_MAGIC;
}
