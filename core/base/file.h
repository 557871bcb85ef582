/* File calls that finish what they start, never block on a FIFO, and return a negative errno. */
#pragma once

#include <sys/stat.h>
#include <sys/types.h>

#include "base/buffer.h"

/*
 * Opens the regular file `name`, which is directly in the folder `dir` and is not a link. With
 * O_CREAT the umask decides the mode. `status` may be NULL. Anything else there is -EINVAL.
 */
int file_open(int dir, const char *name, int flags, struct stat *status);

/*
 * The same for a path of any depth, which may not lead out of `dir` by links or "..": that is
 * -EXDEV. With O_DIRECTORY it opens a folder instead.
 */
int file_open_beneath(int dir, const char *path, int flags, struct stat *status);

enum links {
    LINKS_NONE,    /* any link in the path is -ELOOP */
    LINKS_BENEATH, /* as for file_open_beneath */
    LINKS_BY_TEXT, /* any, but one in /proc leads to the path that it shows, not to the open file */
};

/* The same for an absolute path, with a choice of which links to follow. */
int file_open_absolute(const char *path, enum links links, int flags, struct stat *status);

/* Reads `size` bytes, or fewer only at the end of the file. */
ssize_t file_read(int fd, void *data, size_t size, uint64_t offset);

int file_write(int fd, const void *data, size_t size, uint64_t offset);

/* The same, but at `ulimit -f` it stops with -EFBIG, where the kernel would raise SIGXFSZ. */
int file_write_within_limit(int fd, const void *data, size_t size, uint64_t offset);

/* Waits until the file's data is on disk. */
int file_sync(int fd);

/* flock, for so long at most. It is -EWOULDBLOCK if another holds the lock for all that time. */
int file_lock(int fd, int operation, int64_t patience);

struct byte_range {
    int64_t start;
    uint64_t size; /* with 0 it has no end */
};

/*
 * Locks bytes for this opening of the file, or with F_UNLCK unlocks them. It never waits, and is
 * -EAGAIN if another opening has some of them.
 */
int file_lock_bytes(int fd, short type, struct byte_range bytes);

/* Returns 1 if another opening has locked some of `bytes`, which become that lock's; else 0. */
int file_find_lock(int fd, struct byte_range *bytes);

/* Appends all from `offset` on to `out`. More than `limit` bytes is -EFBIG. */
int file_read_rest(int fd, uint64_t offset, size_t limit, struct buffer *out);

/* The same for all of a small file of the kernel's, which is opened as file_open does. */
int file_read_path(const char *path, size_t limit, struct buffer *out);

/* Calls `visit` with each name in `dir` but "." and "..", until it returns other than 0. */
int file_list(int dir, int (*visit)(const char *name, void *context), void *context);

/* Closes `*fd` if it is open, and leaves -1 there. */
void file_close(int *fd);

/* Tells whether a file may have changed since it was read. A zeroed stamp matches no file. */
struct stamp {
    uint64_t inode;
    int64_t size;
    int64_t modified;
    int64_t changed;
};

static inline struct stamp stamp_of(const struct stat *status)
{
    return (struct stamp){status->st_ino, status->st_size, time_from_timespec(status->st_mtim),
                          time_from_timespec(status->st_ctim)};
}

static inline bool stamp_matches(const struct stamp *stamp, const struct stat *status)
{
    struct stamp now = stamp_of(status);
    return stamp->inode == now.inode && stamp->size == now.size &&
           stamp->modified == now.modified && stamp->changed == now.changed;
}

/*
 * File times move in steps, so a second change within one step leaves no mark. For a file that was
 * changed so lately, this gives a stamp that matches nothing.
 */
static inline struct stamp stamp_if_settled(const struct stat *status)
{
    int64_t step = status->st_ctim.tv_nsec ? 20 * MILLISECOND : 2 * SECOND;
    struct stamp stamp = stamp_of(status);
    int64_t age = time_now(CLOCK_REALTIME) - stamp.changed;
    return age > step || age < -step ? stamp : (struct stamp){0};
}
