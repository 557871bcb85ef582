#include "store/host.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/utsname.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/file.h"
#include "store/checksum.h"

#define ZFS_SUPER_MAGIC 0x2fc12fc1
#ifndef FUSE_SUPER_MAGIC /* before Linux 5.17 */
#define FUSE_SUPER_MAGIC 0x65735546
#endif

/* Leaves `text` empty if the file cannot be read. */
static void read_small_file(const char *path, char *text, size_t size)
{
    int fd = file_open(AT_FDCWD, path, O_RDONLY, NULL);
    ssize_t count = fd < 0 ? 0 : file_read(fd, text, size - 1, 0);
    text[MAX(count, 0)] = '\0';
    file_close(&fd);
}

uint64_t host_id(void)
{
    char boot[64];
    struct utsname names = {0};
    struct stat pids = {0};
    read_small_file("/proc/sys/kernel/random/boot_id", boot, sizeof(boot));
    uname(&names);
    stat("/proc/self/ns/pid", &pids);
    uint64_t id = checksum(boot, strlen(boot), pids.st_ino);
    return checksum(names.nodename, strlen(names.nodename), id);
}

char host_process_state(int pid)
{
    if (pid <= 0)
        return '?';
    if (kill(pid, 0) && errno == ESRCH)
        return 0;
    char path[32], line[128];
    snprintf(path, sizeof(path), "/proc/%d/stat", pid);
    read_small_file(path, line, sizeof(line));
    const char *name_end = strrchr(line, ')');
    return (char)(name_end && name_end[1] && name_end[2] ? name_end[2] : '?');
}

int64_t host_time_starved(void)
{
    char line[96];
    read_small_file("/proc/self/schedstat", line, sizeof(line));
    const char *second = strchr(line, ' ');
    return second ? strtoll(second, NULL, 10) : 0;
}

enum filesystem host_filesystem(int fd)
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

bool host_mappings_keep_locks(int fd)
{
    struct statfs filesystem;
    return !fstatfs(fd, &filesystem) && filesystem.f_type != OVERLAYFS_SUPER_MAGIC;
}
