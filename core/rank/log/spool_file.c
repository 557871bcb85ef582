#include "rank/log/spool_file.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/file.h"
#include "host/host.h"

/* The job may need the folder itself: MPI keeps segments in /dev/shm, and containers' is small. */
#define ROOM_LEFT (32 << 20)

static int allocate(int fd, uint64_t offset, size_t size)
{
    struct statvfs folder;
    if (!fstatvfs(fd, &folder) && folder.f_blocks &&
        (uint64_t)folder.f_bavail * folder.f_frsize < size + ROOM_LEFT)
        return -ENOSPC;
    return -posix_fallocate(fd, (off_t)offset, (off_t)size);
}

/* Maps part of the spool, or with `fd` -1 plain memory. Returns NULL and sets errno on failure. */
static void *map_part(int fd, uint64_t offset, size_t size)
{
    if (fd >= 0 && (errno = -allocate(fd, offset, size)))
        return NULL;
    void *part =
        mmap(NULL, size, PROT_READ | PROT_WRITE, fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED,
             fd, fd < 0 ? 0 : (off_t)offset);
    if (part == MAP_FAILED)
        return NULL;
    /* A child's copy would hold the lock, and keep a dead rank looking alive. */
    madvise(part, size, MADV_DONTFORK);
    return part;
}

static int map_head(struct spool_file *spool, const struct trace *trace, int fd)
{
    struct header header = trace->state.header;
    header.kind = FILE_SPOOL;
    spool->head = map_part(fd, 0, SPOOL_RINGS);
    if (!spool->head)
        return -errno;
    spool->head->header.trace = header.trace;
    spool->head->host_id = trace->state.identity.host_id;
    memcpy(spool->head->run_path, trace->path, sizeof(trace->path));
    return fd < 0 ? 0 : header_commit(fd, header);
}

int spool_file_create(struct spool_file *spool, struct trace *trace, const char *folder)
{
    struct identity *identity = &trace->state.identity;
    *spool = (struct spool_file){.lock_holder = -1};
    identity->spool_home = folder ? SPOOL_ON_HOST : SPOOL_IN_MEMORY;
    if (!folder)
        return map_head(spool, trace, -1);

    snprintf(identity->spool_folder, sizeof(identity->spool_folder), "%s", folder);
    /* The folder is open to all, so SOURCE's permissions would not protect the events. */
    int fd = open(spool_path(&trace->state).text, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR);
    int error = fd < 0 ? -errno : writer_lock_take(fd);
    if (!error)
        error = map_head(spool, trace, fd);
    if (!error && !host_mappings_keep_locks(fd))
        spool->lock_holder = fd;
    else
        file_close(&fd);
    return error;
}

void spool_file_close(struct spool_file *spool, const struct trace *trace, bool keep)
{
    if (!keep && trace->state.identity.spool_home == SPOOL_ON_HOST)
        unlink(spool_path(&trace->state).text);
    if (spool->head)
        munmap(spool->head, SPOOL_RINGS);
    spool->head = NULL;
    file_close(&spool->lock_holder);
}

/* Write permission is checked only at the open, and is given for no longer. */
static int open_to_write(const char *path)
{
    struct stat status;
    int found = file_open(AT_FDCWD, path, O_RDONLY, &status);
    if (found < 0)
        return found;
    int fd = -EPERM;
    if (status.st_uid == geteuid() && !fchmod(found, S_IRUSR | S_IWUSR)) {
        fd = file_open(AT_FDCWD, path, O_RDWR, NULL);
        fchmod(found, S_IRUSR);
    }
    close(found);
    return fd;
}

struct ring_memory *spool_file_add_ring(const struct trace *trace, uint32_t number)
{
    int fd = -1;
    if (trace->state.identity.spool_home == SPOOL_ON_HOST &&
        (fd = open_to_write(spool_path(&trace->state).text)) < 0)
        return NULL;
    void *ring = map_part(fd, spool_ring_offset(number, RING_WORDS), sizeof(struct ring_memory));
    file_close(&fd);
    return ring;
}
