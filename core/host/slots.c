#include "host/slots.h"

#include <stdio.h>
#include <sys/file.h>

#include "host/host.h"
#include "host/spools.h"
#include "store/checksum.h"
#include "store/run_folder.h"

/* A file that is full, or cannot be added to, is followed by another. */
#define FILES_TRIED 64

/* Whoever has found the post file unused may be removing it. */
#define OPEN_TRIES 8
#define REMOVAL_PATIENCE (100 * MILLISECOND)

/*
 * Anyone may make a file in the spool folder, so it must be this user's or `owner`'s. The shared
 * lock keeps it from being removed.
 */
static int open_post_file(const struct identity *identity, uid_t owner)
{
    const int flags = O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC;
    struct spool_path path = post_file_path(identity);
    struct stat status;
    for (int tries = 0; tries < OPEN_TRIES; tries++) {
        /* In a sticky folder, O_CREAT may fail on another user's file. */
        int fd = open(path.text, flags);
        if (fd < 0 && (fd = open(path.text, flags | O_CREAT, S_IRUSR | S_IWUSR)) < 0)
            break;
        bool is_ours = !fstat(fd, &status) && S_ISREG(status.st_mode) &&
                       (status.st_uid == geteuid() || status.st_uid == owner);
        if (is_ours && !file_lock(fd, LOCK_SH, REMOVAL_PATIENCE) && !fstat(fd, &status) &&
            status.st_nlink)
            return fd;
        close(fd);
    }
    return -1;
}

/* Returns -1 if there is none to be had, as once a rank whose locks were in /proc has gone. */
static int open_locks(struct rank_store *store, const struct identity *identity, uid_t owner)
{
    char path[32];
    snprintf(path, sizeof(path), "/proc/%d/comm", identity->pid);
    int fd = identity->lock_home == LOCKS_ON_HOST_FILE ? rank_store_open_again(store)
             : identity->lock_home == LOCKS_ON_PROCESS ? file_open(AT_FDCWD, path, O_RDWR, NULL)
                                                       : open_post_file(identity, owner);
    if (fd >= 0 && !host_file_can_lock(fd))
        file_close(&fd);
    return MAX(fd, -1);
}

/* It is never 0. */
static uint64_t name_host_file(const struct slot_request *request, enum lock_home home)
{
    struct host host = host_describe();
    struct stat run = {0}, folder = {0};
    fstat(request->run, &run);
    if (home == LOCKS_BESIDE_SPOOL)
        stat(request->spool_folder, &folder);
    uint64_t writer =
        home == LOCKS_ON_PROCESS ? 2 * (uint64_t)request->rank + request->is_provisional : 0;
    const uint64_t facts[] = {request->manifest, geteuid(),     home,          host.boot,
                              run.st_dev,        folder.st_dev, folder.st_ino, writer};
    uint64_t number = checksum(facts, sizeof(facts), 0);
    return checksum(host.name, home == LOCKS_ON_HOST_FILE ? 0 : strlen(host.name), number) | 1;
}

static int create_host_file(struct rank_store *store)
{
    if (store->fd < 0)
        store->fd = run_file_open(store->run, run_file_of_state(store->slot), O_RDWR | O_CREAT,
                                  &store->status);
    return MIN(store->fd, 0);
}

static int check_if_same_rank(struct rank_slot slot, void *context)
{
    const struct slot_request *request = context;
    return slot.rank == request->rank ? request->check(slot, request->context) : 0;
}

/* Returns -ENOLCK if the locks cannot be where `identity` says. */
static int claim_in(uint64_t host, struct rank_store *store, struct identity *identity,
                    const struct slot_request *request)
{
    struct rank_slot *slot = &store->slot;
    slot_close(store, identity);
    slot->host = host;
    store->share.end = 0;
    identity->relay = identity->lock_home == LOCKS_BESIDE_SPOOL ? host : 0;
    int error = identity->lock_home == LOCKS_ON_HOST_FILE ? create_host_file(store) : 0;
    if (error)
        return error;
    store->share.locks = open_locks(store, identity, geteuid());
    if (store->share.locks < 0 && identity->lock_home != LOCKS_ON_PROCESS)
        return -ENOLCK;
    error = host_file_lock_rank(&store->share, *slot) ?: create_host_file(store);
    if (!error && request->check)
        error = host_file_visit(store->fd, host, check_if_same_rank, (void *)request);
    return error ?: host_file_claim(store->fd, &store->share, slot);
}

int slot_claim(struct rank_store *store, struct identity *identity,
               const struct slot_request *request)
{
    static const enum lock_home homes[] = {LOCKS_ON_HOST_FILE, LOCKS_BESIDE_SPOOL,
                                           LOCKS_ON_PROCESS};
    struct rank_slot slot = {.rank = request->rank, .is_provisional = request->is_provisional};
    *store = rank_store_of(request->run, slot, O_RDWR);
    store->share.is_shared = host_filesystem(request->run) == FILESYSTEM_SHARED;
    identity->pid = request->pid;
    snprintf(identity->spool_folder, sizeof(identity->spool_folder), "%s", request->spool_folder);
    int error = -ENOLCK;
    for (size_t i = store->share.is_shared; error == -ENOLCK && i < COUNT_OF(homes); i++) {
        identity->lock_home = homes[i];
        uint64_t first = name_host_file(request, homes[i]);
        error = -EUSERS;
        for (uint64_t n = 0; (error == -EUSERS || error == -EBUSY) && n < FILES_TRIED; n++)
            error = claim_in(first + 2 * n, store, identity, request);
    }
    return error;
}

int slot_open(struct rank_store *store, struct state *state, int run, struct rank_slot slot)
{
    *store = rank_store_of(run, slot, O_RDWR);
    store->share.is_shared = host_filesystem(run) == FILESYSTEM_SHARED;
    int error = state_read(store, state);
    if (!error && slot.host)
        store->share.locks = open_locks(store, &state->file.identity, state->status.st_uid);
    return error;
}

void slot_close(struct rank_store *store, const struct identity *identity)
{
    rank_store_close(store);
    if (identity->relay)
        post_file_remove_if_unused(AT_FDCWD, post_file_path(identity).text);
}

bool slot_take_back(int run, struct rank_slot slot)
{
    struct rank_store store;
    struct state state;
    bool goes = !slot_open(&store, &state, run, slot) && !rank_store_set_state(&store, SLOT_VOID);
    if (goes)
        spool_remove(run, &state.file);
    slot_close(&store, &state.file.identity);
    return goes;
}
