#include "base/file.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#define OPEN_SAFELY (O_CLOEXEC | O_NOCTTY | O_NONBLOCK)

/* A path that takes more names and links than this is taken for a loop. */
#define WALK_STEPS 1024

static int check_opened(int fd, int flags, struct stat *status)
{
    if (fd < 0)
        return -errno;
    struct stat unwanted;
    if (!status)
        status = &unwanted;
    int error = fstat(fd, status) ? -errno : 0;
    if (!error && !(flags & O_DIRECTORY) && !S_ISREG(status->st_mode))
        error = -EINVAL;
    if (error)
        close(fd);
    return error ? error : fd;
}

int file_open(int dir, const char *name, int flags, struct stat *status)
{
    int fd = (int)TEMP_FAILURE_RETRY(openat(dir, name, flags | OPEN_SAFELY | O_NOFOLLOW, 0666));
    return check_opened(fd, flags, status);
}

/* A path being opened one name at a time, so that the kernel never follows a link or "..". */
struct walk {
    int top;
    enum links links;
    int folder;          /* where it stands: `top`, or a descriptor of its own */
    char done[PATH_MAX]; /* the way from `top` to there, with a slash after each name */
    char rest[PATH_MAX];
};

static void walk_move(struct walk *walk, int folder)
{
    if (walk->folder != walk->top)
        close(walk->folder);
    walk->folder = folder;
    if (folder == walk->top)
        *walk->done = '\0';
}

/* Goes on with `first` and then `second`, either of which may lie in the walk itself. */
static int walk_redirect(struct walk *walk, const char *first, const char *second)
{
    char joined[PATH_MAX];
    if (snprintf(joined, sizeof(joined), "%s%s", first, second) >= PATH_MAX)
        return -ENAMETOOLONG;
    memcpy(walk->rest, joined, strlen(joined) + 1);
    if (*joined == '/' && walk->links == LINKS_BENEATH)
        return -EXDEV;
    if (*joined == '/')
        walk_move(walk, walk->top);
    return 0;
}

/* It starts again from the top, as a folder that has been moved out has another "..". */
static int walk_up(struct walk *walk, const char *after)
{
    size_t length = strlen(walk->done);
    if (!length && walk->links == LINKS_BENEATH)
        return -EXDEV;
    const char *slash = length ? memrchr(walk->done, '/', length - 1) : NULL;
    walk->done[slash ? slash + 1 - walk->done : 0] = '\0';
    int error = walk_redirect(walk, walk->done, after + strspn(after, "/"));
    walk_move(walk, walk->top);
    return error;
}

static int walk_down(struct walk *walk, const char *name, const char *after)
{
    size_t length = strlen(walk->done), room = sizeof(walk->done) - length;
    int folder = openat(walk->folder, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (folder < 0)
        return -errno;
    walk_move(walk, folder);
    if (strcmp(name, ".") && snprintf(walk->done + length, room, "%s/", name) >= (int)room)
        return -ENAMETOOLONG;
    return walk_redirect(walk, "", after + strspn(after, "/"));
}

/* Returns `error`, with which opening `name` has failed, if that is no link. */
static int walk_link(struct walk *walk, const char *name, const char *after, int error)
{
    char target[PATH_MAX];
    ssize_t length = readlinkat(walk->folder, name, target, sizeof(target) - 1);
    if (length < 0)
        return error;
    target[length] = '\0';
    return walk->links == LINKS_NONE ? -ELOOP : walk_redirect(walk, target, after);
}

static int walk_to_end(struct walk *walk, int flags, struct stat *status)
{
    for (int steps = 0; steps < WALK_STEPS; steps++) {
        const char *start = walk->rest + strspn(walk->rest, "/"), *after = strchrnul(start, '/');
        char name[NAME_MAX + 1] = ".";
        if (after - start > NAME_MAX)
            return -ENAMETOOLONG;
        if (after > start)
            *(char *)mempcpy(name, start, (size_t)(after - start)) = '\0';

        int result;
        if (!strcmp(name, ".."))
            result = walk_up(walk, after);
        else if (*after)
            result = walk_down(walk, name, after);
        else if ((result = file_open(walk->folder, name, flags, status)) >= 0)
            return result;
        if (result == -ELOOP || result == -ENOTDIR)
            result = walk_link(walk, name, after, result);
        if (result)
            return result;
    }
    return -ELOOP;
}

static int open_by_walking(int top, const char *path, enum links links, int flags,
                           struct stat *status)
{
    struct walk walk;
    walk.top = walk.folder = top;
    walk.links = links;
    *walk.done = '\0';
    int result = *path ? walk_redirect(&walk, path, "") : -ENOENT;
    if (!result)
        result = walk_to_end(&walk, flags, status);
    walk_move(&walk, top);
    return result;
}

int file_open_beneath(int dir, const char *path, int flags, struct stat *status)
{
    return open_by_walking(dir, path, LINKS_BENEATH, flags, status);
}

int file_open_absolute(const char *path, enum links links, int flags, struct stat *status)
{
    int root = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (root < 0)
        return -errno;
    int fd = *path == '/' ? open_by_walking(root, path, links, flags, status) : -EINVAL;
    close(root);
    return fd;
}

ssize_t file_read(int fd, void *data, size_t size, uint64_t offset)
{
    size_t done = 0;
    while (done < size) {
        ssize_t count = pread(fd, (char *)data + done, size - done, (off_t)(offset + done));
        if (count == 0)
            break;
        if (count > 0)
            done += (size_t)count;
        else if (errno != EINTR)
            return -errno;
    }
    return (ssize_t)done;
}

int file_write(int fd, const void *data, size_t size, uint64_t offset)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = pwrite(fd, (const char *)data + done, size - done, (off_t)(offset + done));
        if (count == 0)
            return -EIO;
        if (count > 0)
            done += (size_t)count;
        else if (errno != EINTR)
            return -errno;
    }
    return 0;
}

int file_write_within_limit(int fd, const void *data, size_t size, uint64_t offset)
{
    struct rlimit limit;
    if (size && !getrlimit(RLIMIT_FSIZE, &limit) && offset + size > limit.rlim_cur)
        return file_write(fd, data, limit.rlim_cur - MIN(offset, limit.rlim_cur), offset) ?: -EFBIG;
    return file_write(fd, data, size, offset);
}

int file_sync(int fd)
{
    return TEMP_FAILURE_RETRY(fdatasync(fd)) ? -errno : 0;
}

int file_lock(int fd, int operation, int64_t patience)
{
    const struct timespec interval = time_to_timespec(5 * MILLISECOND);
    int64_t deadline = time_now(CLOCK_MONOTONIC) + patience;
    while (flock(fd, operation | LOCK_NB)) {
        if (errno != EWOULDBLOCK || time_now(CLOCK_MONOTONIC) >= deadline)
            return -errno;
        nanosleep(&interval, NULL);
    }
    return 0;
}

static struct flock lock_of(short type, struct byte_range bytes)
{
    return (struct flock){
        .l_type = type, .l_whence = SEEK_SET, .l_start = bytes.start, .l_len = (off_t)bytes.size};
}

int file_lock_bytes(int fd, short type, struct byte_range bytes)
{
    struct flock lock = lock_of(type, bytes);
    return TEMP_FAILURE_RETRY(fcntl(fd, F_OFD_SETLK, &lock)) ? -errno : 0;
}

int file_find_lock(int fd, struct byte_range *bytes)
{
    struct flock lock = lock_of(F_WRLCK, *bytes);
    if (fcntl(fd, F_OFD_GETLK, &lock))
        return -errno;
    *bytes = (struct byte_range){lock.l_start, (uint64_t)lock.l_len};
    return lock.l_type != F_UNLCK;
}

int file_read_rest(int fd, uint64_t offset, size_t limit, struct buffer *out)
{
    for (size_t done = 0; done <= limit;) {
        size_t step = MAX(done, 4096);
        char *end = buffer_reserve(out, step);
        ssize_t count = end ? file_read(fd, end, step, offset + done) : -ENOMEM;
        if (count < 0)
            return (int)count;
        out->size += (size_t)count;
        done += (size_t)count;
        if ((size_t)count < step && done <= limit)
            return 0;
    }
    return -EFBIG;
}

int file_read_path(const char *path, size_t limit, struct buffer *out)
{
    int fd = file_open(AT_FDCWD, path, O_RDONLY, NULL);
    int error = fd < 0 ? fd : file_read_rest(fd, 0, limit, out);
    file_close(&fd);
    return error;
}

int file_list(int dir, int (*visit)(const char *name, void *context), void *context)
{
    /* A descriptor of its own has its own position, and makes NFS check the folder again. */
    int fd = file_open(dir, ".", O_RDONLY | O_DIRECTORY, NULL);
    if (fd < 0)
        return fd;
    /* opendir would take its buffer from libc's heap, which a rank's helper must leave alone. */
    _Alignas(struct dirent64) char entries[32 << 10];
    int result = 0;
    for (long size; !result && (size = syscall(SYS_getdents64, fd, entries, sizeof(entries)));) {
        result = size < 0 ? -errno : 0;
        for (long at = 0; !result && at < size;) {
            const struct dirent64 *entry = (const void *)&entries[at];
            at += entry->d_reclen;
            if (strcmp(entry->d_name, ".") && strcmp(entry->d_name, ".."))
                result = visit(entry->d_name, context);
        }
        if (size < 0 && result == -ENOENT) { /* it has been removed, and so is empty */
            result = 0;
            break;
        }
    }
    close(fd);
    return result;
}

void file_close(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}
