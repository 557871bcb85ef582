#include "host/spools.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>

#include "base/proc.h"
#include "host/host.h"
#include "store/run_folder.h"

const char *spool_folder(const char *value)
{
    bool fits = value && strlen(value) < sizeof((struct identity){0}.spool_folder);
    return fits && *value == '/' ? value : DEFAULT_SPOOL_FOLDER;
}

struct spool_path spool_path(const struct state_file *file)
{
    struct spool_path path;
    if (file->identity.spool_home == SPOOL_IN_SOURCE)
        snprintf(path.text, sizeof(path.text), "%s",
                 run_file_name(RANK_FILE(FILE_SPOOL, file->header.rank)).text);
    else
        snprintf(path.text, sizeof(path.text), "%s/" SPOOL_PREFIX "%016" PRIx64 SPOOL_SUFFIX,
                 file->identity.spool_folder, file->header.trace);
    return path;
}

static struct spool_path kept_path(const char *folder, uint64_t trace)
{
    struct spool_path path;
    snprintf(path.text, sizeof(path.text), "%s/" SPOOL_PREFIX "%016" PRIx64 KEPT_SUFFIX, folder,
             trace);
    return path;
}

bool spool_name_is(const char *name, const char *suffix)
{
    if (strncmp(name, SPOOL_PREFIX, strlen(SPOOL_PREFIX)))
        return false;
    const char *id = name + strlen(SPOOL_PREFIX);
    return strspn(id, "0123456789abcdef") == 16 && !strcmp(id + 16, suffix);
}

void spool_remove(int run, const struct state_file *file)
{
    unlinkat(run, spool_path(file).text, 0);
    if (file->identity.spool_home == SPOOL_ON_HOST) {
        unlink(kept_path(file->identity.spool_folder, file->header.trace).text);
        unlink(kept_path(SPARE_SPOOL_FOLDER, file->header.trace).text);
    }
}

/* Most of a spool is often zeros, which become holes. Recovery pads what is missing at the end. */
static int copy_sparsely(int from, int to)
{
    char page[4096];
    for (uint64_t offset = 0;; offset += sizeof(page)) {
        ssize_t count = file_read(from, page, sizeof(page), offset);
        if (count <= 0)
            return count ? (int)count : file_sync(to);
        bool is_zeros = !*page && !memcmp(page, page + 1, (size_t)count - 1);
        int error = is_zeros ? 0 : file_write_within_limit(to, page, (size_t)count, offset);
        if (error)
            return error;
    }
}

static bool copy_to_spare_folder(int spool, uint64_t trace)
{
    struct spool_path path = kept_path(SPARE_SPOOL_FOLDER, trace);
    unlink(path.text); /* a copy that was cut short */
    int copy = open(path.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR);
    if (copy < 0)
        return false;
    bool copied = host_filesystem(copy) == FILESYSTEM_LOCAL && !copy_sparsely(spool, copy);
    if (!copied)
        unlink(path.text);
    close(copy);
    return copied;
}

/*
 * Readers look for the spool before its copy, so they never meet one that is not whole. Another
 * container's spool stays in its folder, since this one's spare folder may be its own, and brief.
 */
void spool_keep(int dir, const char *name, int spool, const struct spool_head *head)
{
    uint64_t trace = head->header.trace;
    if (spool_claim_for_sealing(spool) || faccessat(dir, name, F_OK, 0))
        return; /* another sealer has dealt with it */
    if (head->host_id == host_describe().id && copy_to_spare_folder(spool, trace))
        unlinkat(dir, name, 0);
    else if (!futimens(spool, NULL))
        renameat(dir, name, dir, kept_path(".", trace).text);
}

struct spool_path post_file_path(const struct identity *identity)
{
    struct spool_path path;
    snprintf(path.text, sizeof(path.text), "%s/" SPOOL_PREFIX "%016" PRIx64 POST_FILE_SUFFIX,
             identity->lock_home == LOCKS_IN_DEFAULT_FOLDER ? DEFAULT_SPOOL_FOLDER
                                                            : identity->spool_folder,
             identity->relay);
    return path;
}

void post_file_remove_if_unused(int dir, const char *name)
{
    struct stat status;
    int fd = file_open(dir, name, O_RDONLY, &status);
    if (fd >= 0 && status.st_uid == geteuid() && !flock(fd, LOCK_EX | LOCK_NB) &&
        !fstat(fd, &status) && status.st_nlink)
        unlinkat(dir, name, 0);
    file_close(&fd);
}

int writer_lock_take(int fd, uint64_t byte)
{
    return file_lock_bytes(fd, F_WRLCK, (struct byte_range){(int64_t)byte, 1});
}

enum liveness writer_lock_test(int fd, uint64_t byte)
{
    int found = file_find_lock(fd, &(struct byte_range){(int64_t)byte, 1});
    return found < 0 ? LIVENESS_UNKNOWN : found ? LIVENESS_ALIVE : LIVENESS_ENDED;
}

/* It is another kind of lock, so that a sealer is never taken for the writer. */
int spool_claim_for_sealing(int spool)
{
    return TEMP_FAILURE_RETRY(flock(spool, LOCK_EX)) ? -errno : 0;
}

/*
 * The state names the spool's folder, so it may lead only to what its own owner made. Where a
 * file server maps owners, the spool itself must name this rank and run instead.
 */
static bool belongs_to(int spool, const struct stat *status, int run, const struct state *state)
{
    if (status->st_uid == state->status.st_uid)
        return true;
    struct spool_head head;
    struct stat named, actual;
    return !spool_read_head(spool, &head) && head.header.rank == state->file.header.rank &&
           !stat(head.run_path, &named) && !fstat(run, &actual) && named.st_dev == actual.st_dev &&
           named.st_ino == actual.st_ino;
}

static int open_wherever_it_is(int run, const struct state_file *file, struct stat *status)
{
    int fd = file_open(run, spool_path(file).text, O_RDONLY, status);
    if (fd != -ENOENT || file->identity.spool_home != SPOOL_ON_HOST)
        return fd;
    const char *folders[] = {file->identity.spool_folder, SPARE_SPOOL_FOLDER};
    for (size_t i = 0; fd == -ENOENT && i < COUNT_OF(folders); i++)
        fd = file_open(AT_FDCWD, kept_path(folders[i], file->header.trace).text, O_RDONLY, status);
    if (fd >= 0)
        futimens(fd, NULL); /* it is still wanted */
    return fd;
}

/* Returns -EREMOTE unless this kernel sees every holder of the spool's lock. */
static int open_trusted(int run, const struct state *state, const struct host *host)
{
    const struct identity *identity = &state->file.identity;
    bool in_source = identity->spool_home == SPOOL_IN_SOURCE;
    bool same_host = identity->host_id == host->id;
    /* It may have run in a container, or before a reboot. */
    bool same_machine = identity->boot == host->boot || !strcmp(identity->host, host->name);
    if (identity->spool_home == SPOOL_IN_MEMORY)
        return -ENOENT;
    if (in_source ? host_filesystem(run) == FILESYSTEM_SHARED : !same_host && !same_machine)
        return -EREMOTE;

    struct stat status;
    int fd = open_wherever_it_is(run, &state->file, &status), error = MIN(fd, 0);
    if (!in_source && !same_host && (error || host_filesystem(fd) != FILESYSTEM_LOCAL))
        error = -EREMOTE;
    else if (!error && !belongs_to(fd, &status, run, state))
        error = -EPERM;
    if (error)
        file_close(&fd);
    return error ? error : fd;
}

/* The state's lock serves other users too, and the host of a container. */
static enum liveness probe_without_spool(struct rank_store *store, const struct state_file *file,
                                         bool same_host)
{
    enum liveness liveness = LIVENESS_UNKNOWN;
    if (file->identity.locked && host_filesystem(store->run) == FILESYSTEM_LOCAL)
        liveness = writer_lock_test(rank_store_fd(store), rank_slot_offset(store->slot));
    if (liveness == LIVENESS_UNKNOWN && same_host && !proc_state(file->identity.pid))
        return LIVENESS_ENDED;
    return liveness;
}

/*
 * Whether the rank ran on this host before it was last started. Two hosts can have one name, so the
 * rank must also be known to have ended, or have been still ever since the boot.
 */
static bool ran_before_reboot(struct rank_store *store, struct state state, const struct host *host,
                              bool has_ended)
{
    const struct identity *identity = &state.file.identity;
    if (identity->host_id == host->id || identity->boot == host->boot ||
        strcmp(identity->host, host->name))
        return false;
    state_read_relayed(store, &state);
    return (has_ended && identity->boot) || state.file.heartbeat.time < host_boot_time();
}

enum liveness spool_probe(struct rank_store *store, const struct state *state, int *spool)
{
    struct host host = host_describe();
    enum liveness liveness = LIVENESS_ENDED;
    *spool = open_trusted(store->run, state, &host);
    if (state->file.heartbeat.phase == WRITER_OPEN)
        liveness = *spool >= 0 ? writer_lock_test(*spool, 0)
                               : probe_without_spool(store, &state->file,
                                                     state->file.identity.host_id == host.id);
    if (*spool >= 0 && liveness != LIVENESS_ENDED) {
        file_close(spool);
    } else if ((*spool == -EREMOTE || *spool == -ENOENT) && liveness != LIVENESS_ALIVE &&
               ran_before_reboot(store, *state, &host, liveness == LIVENESS_ENDED)) {
        liveness = LIVENESS_ENDED;
        if (state->file.identity.spool_home == SPOOL_ON_HOST)
            *spool = -ENOENT;
    }
    return liveness;
}
