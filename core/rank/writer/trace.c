#include "rank/writer/trace.h"

#include <stdatomic.h>
#include <sys/random.h>

#include "base/file.h"
#include "rank/writer/guest.h"
#include "rank/writer/membership.h"
#include "store/host.h"
#include "store/layout.h"

/* What the one warning is to be about, until some thread has given it. */
static const struct launch *_Atomic unwarned;

int trace_claim(struct trace *trace, const struct launch *launch)
{
    unwarned = launch;
    *trace = (struct trace){
        .run = -1,
        .fd = -1,
        .state.header = {.kind = FILE_STATE, .rank = launch->rank},
        .state.identity = {.host_id = host_id(), .pid = getpid()},
    };
    gethostname(trace->state.identity.host, sizeof(trace->state.identity.host) - 1);
    if (getrandom(&trace->state.header.trace, sizeof(uint64_t), 0) < 0)
        return -errno;

    struct membership member = {0};
    int error = membership_claim(&member, launch, trace->state.header.trace);
    memcpy(trace->path, member.path, sizeof(trace->path));
    trace->run = member.run;
    trace->fd = member.state;
    trace->manifest = member.manifest;
    trace->shared = !error && host_filesystem(trace->run) == FILESYSTEM_SHARED;
    trace->on_fuse = !error && host_filesystem_is_fuse(trace->run);
    return error;
}

void trace_abandon(struct trace *trace)
{
    int rank = trace->state.header.rank;
    if (trace->fd >= 0) {
        unlinkat(trace->run, layout_segment(rank, 0).text, 0);
        unlinkat(trace->run, layout_rank_file(rank, "state").text, 0);
    }
}

void trace_close(struct trace *trace)
{
    file_close(&trace->fd);
    file_close(&trace->run);
}

int trace_announce(struct trace *trace)
{
    int error = state_create(trace->fd, &trace->state);
    trace_push(trace, trace->fd);
    return error;
}

/* Errors such as ESTALE stick to a descriptor. */
static void reopen_state(struct trace *trace)
{
    struct layout_name name = layout_rank_file(trace->state.header.rank, "state");
    int fd = file_open(trace->run, name.text, O_RDWR, NULL);
    if (fd >= 0) {
        close(trace->fd);
        trace->fd = fd;
    }
}

int trace_beat(struct trace *trace)
{
    int error = state_write_heartbeat(trace->fd, &trace->state);
    if (error) {
        reopen_state(trace);
        error = state_write_heartbeat(trace->fd, &trace->state);
    }
    trace_push(trace, trace->fd);
    return error;
}

bool trace_control_is_unchanged(const struct trace *trace)
{
    /* A FUSE daemon may answer from a cache of its own, which only an open renews. */
    struct statx status;
    return !trace->on_fuse &&
           !statx(trace->run, LAYOUT_CONTROL, AT_STATX_FORCE_SYNC | AT_SYMLINK_NOFOLLOW, STATX_SIZE,
                  &status) &&
           status.stx_size == trace->state.heartbeat.control_offset;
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
