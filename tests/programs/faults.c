#include "faults.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/common.h"

#define INTERPOSED __attribute__((visibility("default")))

/* A flag that the library never sets, and that copies of a descriptor share. */
#define STALE_MARK O_NOATIME

enum fault {
    NONE,
    IO_ERROR,
    NO_SPACE,
    INTERRUPTED,
    SHORT,
    LOSE,
    STALE,
    HANG,
    HANG_SYNC,
    KILL,
    STOP
};

static const char *const names[] = {"none",  "eio",  "enospc",    "eintr", "short", "lose",
                                    "stale", "hang", "hang_sync", "kill",  "stop"};

static _Atomic enum fault current;
static atomic_int strength;
static atomic_long struck;
static atomic_bool network, any_stale;
static _Atomic uint64_t lossy_files; /* a bit for each inode number modulo 64 */

long fault_set(const char *name, int amount)
{
    if (!strcmp(name, "network")) {
        network = true;
        return struck;
    }
    for (enum fault fault = NONE; fault < COUNT_OF(names); fault++) {
        if (!strcmp(name, names[fault])) {
            strength = amount;
            current = fault;
            return struck;
        }
    }
    return -1;
}

static uint64_t next_random(void)
{
    static _Atomic uint64_t calls;
    uint64_t mixed = ++calls * UINT64_C(0x9e3779b97f4a7c15);
    return (mixed ^ mixed >> 29) * UINT64_C(0xbf58476d1ce4e5b9) >> 32;
}

static bool strikes(enum fault fault)
{
    if (current != fault ||
        (fault >= KILL ? --strength != 0 : (int)(next_random() % 100) >= strength))
        return false;
    struck++;
    return true;
}

static void hang_while(enum fault fault)
{
    if (strikes(fault))
        while (current == fault)
            usleep(1000);
}

/* Returns the errno that a write or a sync is to fail with, or 0. */
static int choose_error(int fd)
{
    hang_while(HANG);
    if (strikes(STOP))
        raise(SIGSTOP);
    if (strikes(STALE))
        any_stale = !fcntl(fd, F_SETFL, STALE_MARK);
    if (any_stale && fcntl(fd, F_GETFL) & STALE_MARK)
        return ESTALE;
    return strikes(IO_ERROR) ? EIO : strikes(NO_SPACE) ? ENOSPC : strikes(INTERRUPTED) ? EINTR : 0;
}

static uint64_t file_bit(int fd)
{
    struct stat status = {0};
    fstat(fd, &status);
    return UINT64_C(1) << status.st_ino % 64;
}

static int fail_with(int error)
{
    errno = error;
    return -1;
}

INTERPOSED ssize_t pwrite(int fd, const void *buf, size_t nbytes, off_t offset)
{
    int error = choose_error(fd);
    if (error)
        return fail_with(error);
    if (strikes(LOSE)) {
        lossy_files |= file_bit(fd);
        return (ssize_t)nbytes;
    }
    if (strikes(KILL)) {
        /* The kernel looks for a fatal signal between pages. */
        size_t end = ((size_t)offset + nbytes / 2) & ~(size_t)4095;
        if (end > (size_t)offset)
            syscall(SYS_pwrite64, fd, buf, end - (size_t)offset, offset);
        raise(SIGKILL);
    }
    return syscall(SYS_pwrite64, fd, buf,
                   nbytes && strikes(SHORT) ? 1 + next_random() % nbytes : nbytes, offset);
}

INTERPOSED int fdatasync(int fildes)
{
    hang_while(HANG_SYNC);
    int error = choose_error(fildes);
    if (error)
        return fail_with(error);
    if (lossy_files && atomic_fetch_and(&lossy_files, ~file_bit(fildes)) & file_bit(fildes))
        return fail_with(EDQUOT);
    if (strikes(KILL))
        raise(SIGKILL);
    return (int)syscall(SYS_fdatasync, fildes);
}

INTERPOSED int fstatfs(int fildes, struct statfs *buf)
{
    int result = (int)syscall(SYS_fstatfs, fildes, buf);
    struct stat status;
    /* Only SOURCE's folders: a spool is on its host, and its lock depends on the real kind. */
    if (network && !fstat(fildes, &status) && S_ISDIR(status.st_mode))
        buf->f_type = NFS_SUPER_MAGIC;
    return result;
}
