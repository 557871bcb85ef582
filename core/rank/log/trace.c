#include "rank/log/trace.h"

#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/random.h>

#include "base/file.h"
#include "host/host.h"
#include "host/slots.h"
#include "host/spools.h"
#include "rank/guest/guest.h"
#include "rank/launch/membership.h"
#include "store/run_folder.h"
#include "store/stored_file.h"

/* A job's ranks write their logs to a shared filesystem about this often in all, each second. */
#define JOB_WRITE_RATE 4000
#define SHORTEST_WRITE_INTERVAL (100 * MILLISECOND)
#define LONGEST_WRITE_INTERVAL (60 * SECOND)

/* The trace that each warning is to be about, until some thread has given it. */
static const struct launch *_Atomic unwarned, *_Atomic unwarned_of_emptying;

static int64_t write_interval(int ranks)
{
    int64_t interval = SECOND / JOB_WRITE_RATE * ranks;
    return interval > SHORTEST_WRITE_INTERVAL ? MIN(interval, LONGEST_WRITE_INTERVAL) : 0;
}

int trace_claim(struct trace *trace, const struct launch *launch)
{
    struct host host = host_describe();
    unwarned = unwarned_of_emptying = launch;
    *trace = (struct trace){
        .run = -1,
        .store = rank_store_of(-1, (struct rank_slot){0}, O_RDWR),
        .lock_holder = -1,
        .state.header = {.kind = FILE_STATE, .rank = launch->rank},
    };
    if (getrandom(&trace->state.header.trace, sizeof(uint64_t), 0) < 0)
        return -errno;

    struct membership member = {.identity = {.host_id = host.id, .boot = host.boot}};
    memcpy(member.identity.host, host.name, sizeof(host.name));
    int error = membership_claim(&member, launch, trace->state.header.trace);
    memcpy(trace->path, member.path, sizeof(trace->path));
    trace->run = member.run;
    trace->store = member.store;
    trace->state.identity = member.identity;
    trace->manifest = member.manifest;
    trace->shared = !error && host_filesystem(trace->run) == FILESYSTEM_SHARED;
    trace->on_fuse = !error && host_filesystem_is_fuse(trace->run);
    trace->write_interval = trace->shared ? write_interval(trace->manifest.size) : 0;
    return error;
}

void trace_abandon(struct trace *trace)
{
    if (trace->store.fd >= 0) {
        stored_file_remove(&trace->store, FILE_LOG, 0);
        rank_store_set_state(&trace->store, SLOT_VOID);
    }
}

void trace_close(struct trace *trace)
{
    if (trace->lock_mapping)
        munmap(trace->lock_mapping, 1);
    trace->lock_mapping = NULL;
    file_close(&trace->lock_holder);
    slot_close(&trace->store, &trace->state.identity);
    file_close(&trace->run);
    buffer_free(&trace->unwritten_snapshot);
}

/* Unlike a descriptor, a mapping can be kept from a forked child. Nothing ever touches it. */
static bool lock_state(struct trace *trace)
{
    int fd = rank_store_open_again(&trace->store);
    bool locked = fd >= 0 && !writer_lock_take(fd, rank_slot_offset(trace->store.slot));
    if (locked && !host_mappings_keep_locks(fd)) {
        trace->lock_holder = fd;
        return true;
    }
    void *mapping = locked ? mmap(NULL, 1, PROT_NONE, MAP_SHARED, fd, 0) : MAP_FAILED;
    file_close(&fd);
    if (mapping == MAP_FAILED)
        return false;
    madvise(mapping, 1, MADV_DONTFORK);
    trace->lock_mapping = mapping;
    return true;
}

int trace_announce(struct trace *trace)
{
    trace->state.identity.locked = !trace->shared && lock_state(trace);
    return trace_restore(trace);
}

int trace_restore(struct trace *trace)
{
    trace->state.heartbeat.snapshot_size = 0;
    trace->state.heartbeat.waited = 0;
    int error = state_create(&trace->store, &trace->state);
    trace_push(trace, trace->store.fd);
    return error;
}

/* Errors such as ESTALE stick to a descriptor. Its number stays, since the syncer may have it. */
static void reopen_state(struct trace *trace)
{
    int fd = rank_store_open_again(&trace->store);
    if (fd >= 0)
        dup3(fd, trace->store.fd, O_CLOEXEC);
    file_close(&fd);
}

void trace_set_snapshot(struct trace *trace, struct buffer *snapshot)
{
    buffer_free(&trace->unwritten_snapshot);
    trace->unwritten_snapshot = *snapshot;
    trace->has_unwritten_snapshot = true;
    *snapshot = (struct buffer){0};
}

static int write_state(struct trace *trace)
{
    struct buffer *snapshot = &trace->unwritten_snapshot;
    if (trace->has_unwritten_snapshot &&
        state_write_snapshot(&trace->store, &trace->state, snapshot))
        trace->state.heartbeat.waited = 0; /* the older snapshot does not describe this wait */
    else
        trace->has_unwritten_snapshot = false;
    if (!trace->has_unwritten_snapshot)
        buffer_free(snapshot);
    return state_write_heartbeat(&trace->store, &trace->state);
}

int trace_beat(struct trace *trace)
{
    int error = write_state(trace);
    if (error) {
        reopen_state(trace);
        error = write_state(trace);
    }
    trace_push(trace, trace->store.fd);
    return error;
}

int64_t trace_control_size(const struct trace *trace)
{
    /* A FUSE daemon may answer from a cache of its own, which only an open renews. */
    if (trace->on_fuse) {
        struct stat status;
        int fd = run_file_open(trace->run, RUN_FILE(FILE_CONTROL), O_RDONLY, &status);
        int64_t size = fd < 0 ? -1 : status.st_size;
        file_close(&fd);
        return size;
    }
    struct statx status;
    int flags = AT_STATX_FORCE_SYNC | AT_SYMLINK_NOFOLLOW;
    return statx(trace->run, run_file_name(RUN_FILE(FILE_CONTROL)).text, flags, STATX_SIZE, &status)
               ? -1
               : (int64_t)status.stx_size;
}

bool trace_exists(const struct trace *trace)
{
    struct stat status;
    struct run_file_name name = run_file_name(run_file_of_state(trace->store.slot));
    if (fstatat(trace->run, name.text, &status, AT_SYMLINK_NOFOLLOW)
            ? errno != ENOENT && errno != ESTALE
            : status.st_ino == trace->store.status.st_ino)
        return true;
    const struct launch *launch = atomic_exchange(&unwarned, NULL);
    if (launch)
        guest_warn("rank %d's trace in %s has been deleted; the job goes on without one",
                   launch->rank, launch->source);
    return false;
}

bool trace_is_gone(const struct trace *trace)
{
    return header_is_gone(trace->store.fd, rank_slot_offset(trace->store.slot));
}

void trace_push(const struct trace *trace, int fd)
{
    if (trace->shared)
        sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE);
}

const char *trace_strerror(int error)
{
    return error == -ETIMEDOUT ? "the filesystem does not answer" : strerror(-error);
}

void trace_warn(int error)
{
    const struct launch *launch = atomic_exchange(&unwarned, NULL);
    if (launch)
        guest_warn("rank %d cannot write its trace in %s: %s; the job goes on, and events that do "
                   "not fit in memory are dropped and counted",
                   launch->rank, launch->source, trace_strerror(error));
}

void trace_warn_emptied(void)
{
    const struct launch *launch = atomic_exchange(&unwarned_of_emptying, NULL);
    if (launch)
        guest_warn("rank %d's files in %s have been emptied, and what they held is lost; the job "
                   "goes on, and is traced from here",
                   launch->rank, launch->source);
}
