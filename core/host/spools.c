#include "host/spools.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>

#include "base/proc.h"
#include "host/host.h"
#include "store/run_folder.h"

struct spool_path spool_path(const struct state_file *file)
{
    struct spool_path path;
    if (file->identity.spool_home == SPOOL_IN_SOURCE)
        snprintf(path.text, sizeof(path.text), "%s",
                 run_file_name(RANK_FILE(FILE_SPOOL, file->header.rank)).text);
    else
        snprintf(path.text, sizeof(path.text), "%s/" SPOOL_PREFIX "%016" PRIx64 ".spool",
                 file->identity.spool_folder, file->header.trace);
    return path;
}

struct spool_path board_path(const struct identity *identity)
{
    struct spool_path path;
    snprintf(path.text, sizeof(path.text), "%s/" SPOOL_PREFIX "%016" PRIx64 BOARD_SUFFIX,
             identity->spool_folder, identity->relay);
    return path;
}

void board_remove_if_unused(int dir, const char *name)
{
    struct stat status;
    int fd = file_open(dir, name, O_RDONLY, &status);
    if (fd >= 0 && status.st_uid == geteuid() && !flock(fd, LOCK_EX | LOCK_NB) &&
        !fstat(fd, &status) && status.st_nlink)
        unlinkat(dir, name, 0);
    file_close(&fd);
}

static const struct flock writer_lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_len = 1};

int writer_lock_take(int fd)
{
    struct flock lock = writer_lock;
    return TEMP_FAILURE_RETRY(fcntl(fd, F_OFD_SETLK, &lock)) ? -errno : 0;
}

enum liveness writer_lock_test(int fd)
{
    struct flock lock = writer_lock;
    if (fcntl(fd, F_OFD_GETLK, &lock))
        return LIVENESS_UNKNOWN;
    return lock.l_type == F_UNLCK ? LIVENESS_ENDED : LIVENESS_ALIVE;
}

/* It is another kind of lock, so that a sealer is never taken for the writer. */
int spool_claim_for_sealing(int spool)
{
    return TEMP_FAILURE_RETRY(flock(spool, LOCK_EX)) ? -errno : 0;
}

/*
 * The state file names the spool's folder, so it may lead only to what its own owner made. Where a
 * file server maps owners, the spool itself must name this rank and run instead.
 */
static bool belongs_to(int spool, const struct stat *status, int run, const struct state *state)
{
    if (status->st_uid == state->status.st_uid)
        return true;
    struct spool_head head = {0};
    struct stat named, actual;
    return file_read(spool, &head, sizeof(head) - 1, 0) > 0 &&
           head.header.rank == state->file.header.rank && !stat(head.run_path, &named) &&
           !fstat(run, &actual) && named.st_dev == actual.st_dev && named.st_ino == actual.st_ino;
}

/* A lock means something only where this kernel sees every holder. */
static int open_trusted(int run, const struct state *state, bool same_host)
{
    uint32_t home = state->file.identity.spool_home;
    bool trusted = home == SPOOL_IN_SOURCE ? host_filesystem(run) != FILESYSTEM_SHARED
                                           : home == SPOOL_ON_HOST && same_host;
    if (!trusted)
        return home == SPOOL_IN_MEMORY ? -ENOENT : -EREMOTE;
    struct stat status;
    int fd = file_open(run, spool_path(&state->file).text, O_RDONLY, &status);
    if (fd >= 0 && !belongs_to(fd, &status, run, state)) {
        close(fd);
        return -EPERM;
    }
    return fd;
}

/* The state file's lock serves other users too, and the host of a container. */
static enum liveness probe_without_spool(int run, const struct state_file *file, bool same_host)
{
    enum liveness liveness = LIVENESS_UNKNOWN;
    if (file->identity.locked && host_filesystem(run) == FILESYSTEM_LOCAL) {
        int fd = state_open(run, file->header.rank, O_RDONLY, NULL);
        liveness = writer_lock_test(fd);
        file_close(&fd);
    }
    if (liveness == LIVENESS_UNKNOWN && same_host && !proc_state(file->identity.pid))
        return LIVENESS_ENDED;
    return liveness;
}

enum liveness spool_probe(int run, const struct state *state, int *spool)
{
    bool same_host = state->file.identity.host_id == host_id();
    bool ended = state->file.heartbeat.phase != WRITER_OPEN;
    *spool = open_trusted(run, state, same_host);
    if (*spool < 0)
        return ended ? LIVENESS_ENDED : probe_without_spool(run, &state->file, same_host);

    enum liveness liveness = ended ? LIVENESS_ENDED : writer_lock_test(*spool);
    if (liveness != LIVENESS_ENDED)
        file_close(spool);
    return liveness;
}
