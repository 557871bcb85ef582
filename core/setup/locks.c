#include "setup/locks.h"

#include <ctype.h>
#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "base/proc.h"
#include "base/text.h"
#include "host/host.h"

#define PID_TEXT_LIMIT 32

/* File times are coarse and clocks get adjusted, so "started later" needs this much to spare. */
#define START_MARGIN (2 * SECOND)

/* A profiler holds the guard only for a moment, so a busy one is worth a few more tries. */
#define GUARD_TRIES 20
#define GUARD_PAUSE (10 * MILLISECOND)

/* What one look at a pid file found. */
struct holder {
    pid_t pid;
    struct stat file;
    const char *stale; /* why its lock may go, or NULL */
};

/* Whether /proc numbers processes as kill does. It may belong to another pid namespace. */
static bool proc_is_ours(void)
{
    char self[PID_TEXT_LIMIT] = "";
    return readlink("/proc/self", self, sizeof(self) - 1) > 0 && strtol(self, NULL, 10) == getpid();
}

static const char *why_stale(const struct holder *holder, pid_t release)
{
    struct proc_stat process;
    if (holder->pid == release)
        return "was released";
    if (kill(holder->pid, 0) && errno == ESRCH)
        return "is dead";
    if (!proc_is_ours() || proc_stat(holder->pid, 0, &process))
        return NULL;
    /* A process whose first thread has ended looks like a zombie while its others run. */
    if (process.state == 'Z' && process.threads <= 1)
        return "is a zombie";
    if ((host_boot_time() + process.started - START_MARGIN) / SECOND > holder->file.st_mtime)
        return "now belongs to a newer process";
    return NULL;
}

/* Returns NULL, or why the file does not count as a lock. */
static const char *holder_read(const char *path, struct holder *holder)
{
    if (S_ISLNK(holder->file.st_mode))
        return "it is a symbolic link";
    if (S_ISFIFO(holder->file.st_mode))
        return "it is a FIFO";
    if (!S_ISREG(holder->file.st_mode))
        return "it is not a regular file";

    char text[PID_TEXT_LIMIT + 1] = "";
    int fd = file_open(AT_FDCWD, path, O_RDONLY, &holder->file);
    ssize_t size = fd < 0 ? fd : file_read(fd, text, PID_TEXT_LIMIT, 0);
    /* The time is taken last, so that it is never older than the pid that was read. */
    if (size >= 0 && fstat(fd, &holder->file))
        size = -errno;
    file_close(&fd);
    if (size <= 0)
        return size ? strerror((int)-size) : "it is empty";

    bool whole = size < PID_TEXT_LIMIT && strlen(text) == (size_t)size;
    while (size && isspace((unsigned char)text[size - 1]))
        text[--size] = '\0';
    uint64_t pid;
    if (!whole || text_parse_number(text + strspn(text, " \t"), INT_MAX, &pid) || !pid)
        return "it holds no pid";
    holder->pid = (pid_t)pid;
    return NULL;
}

/* Whether the lock is there and may go. Logs why one that is there may not. */
static bool lock_is_stale(const struct lock *lock, pid_t release, struct holder *holder)
{
    *holder = (struct holder){0};
    int error = lstat(lock->pid_file, &holder->file) ? errno : 0;
    if (error == ENOENT)
        return false;
    const char *oddity = error ? strerror(error) : holder_read(lock->pid_file, holder);
    if (oddity) {
        log_warning("lock %s: leaving %s: %s", lock->name, lock->pid_file, oddity);
        return false;
    }
    holder->stale = why_stale(holder, release);
    if (!holder->stale)
        log_info("lock %s: leaving %s: pid %d is alive", lock->name, lock->pid_file, holder->pid);
    return holder->stale;
}

/* A profiler aborts if it finds the guard taken, so take it only if the unlink will succeed. */
static int check_removable(const char *path, const struct stat *file)
{
    char copy[PATH_MAX];
    snprintf(copy, sizeof(copy), "%s", path);
    const char *parent = dirname(copy);
    struct stat folder;
    if (faccessat(AT_FDCWD, parent, W_OK | X_OK, AT_EACCESS) || stat(parent, &folder))
        return -errno;
    uid_t user = geteuid();
    bool owner = user == 0 || user == file->st_uid || user == folder.st_uid;
    return owner || !(folder.st_mode & S_ISVTX) ? 0 : -EPERM;
}

/* Returns a descriptor that holds the guard, or -EAGAIN if another process was there first. */
static int guard_take(const char *path)
{
    struct stat opened, named;
    /* In a sticky folder the kernel may refuse O_CREAT on another user's file, so try without. */
    int fd = file_open(AT_FDCWD, path, O_RDONLY, &opened);
    if (fd == -ENOENT) {
        fd = file_open(AT_FDCWD, path, O_RDONLY | O_CREAT | O_EXCL, &opened);
        if (fd >= 0)
            fchmod(fd, 0666); /* any user's profiler must be able to open it */
    }
    if (fd < 0)
        return fd == -EEXIST ? -EAGAIN : fd;

    /*
     * Holders unlink the guard before they let go, and a lock on an unlinked file guards nothing.
     */
    int error = flock(fd, LOCK_EX | LOCK_NB) ? -errno : 0;
    if (!error && (lstat(path, &named) || named.st_ino != opened.st_ino))
        error = -EAGAIN;
    if (error)
        close(fd);
    return error ? error : fd;
}

static void guard_release(const char *path, int fd)
{
    unlink(path);
    close(fd);
}

static bool lock_stays(const struct lock *lock, const struct holder *holder, const char *obstacle,
                       int error)
{
    log_warning("lock %s: pid %d %s, but %s has to stay: %s: %s", lock->name, holder->pid,
                holder->stale, lock->pid_file, obstacle,
                error == -EAGAIN ? "another process holds it" : strerror(-error));
    return false;
}

/* Under the guard, if there is one: a profiler may have taken the lock since the first look. */
static bool lock_remove(const struct lock *lock, pid_t release)
{
    struct holder holder;
    if (!lock_is_stale(lock, release, &holder))
        return true;
    if (unlink(lock->pid_file) && errno != ENOENT)
        return lock_stays(lock, &holder, "cannot remove it", -errno);
    log_info("lock %s: removed %s: pid %d %s", lock->name, lock->pid_file, holder.pid,
             holder.stale);
    return true;
}

static bool lock_clean(const struct lock *lock, pid_t release)
{
    struct holder holder;
    for (int tries = 1; lock_is_stale(lock, release, &holder); tries++) {
        int error = check_removable(lock->pid_file, &holder.file);
        if (error)
            return lock_stays(lock, &holder, "cannot remove it", error);
        if (!lock->guard)
            return lock_remove(lock, release);

        int guard = guard_take(lock->guard);
        if (guard >= 0) {
            bool clean = lock_remove(lock, release);
            guard_release(lock->guard, guard);
            return clean;
        }
        if (guard != -EAGAIN || tries == GUARD_TRIES)
            return lock_stays(lock, &holder, lock->guard, guard);
        struct timespec pause = time_to_timespec(GUARD_PAUSE);
        nanosleep(&pause, NULL);
    }
    return true;
}

bool locks_clean(const struct buffer *locks, pid_t release)
{
    bool clean = true;
    for (size_t i = 0; i < BUFFER_COUNT(locks, struct lock); i++)
        clean &= lock_clean(&BUFFER_ITEMS(locks, struct lock)[i], release);
    return clean;
}
