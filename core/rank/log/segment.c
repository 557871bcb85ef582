#include "rank/log/segment.h"

#include <sys/resource.h>

#include "base/file.h"
#include "rank/guest/guest.h"
#include "rank/guest/wakeup.h"

#define SYNC_DELAY (3 * SECOND)
#define SYNC_BYTES (4 << 20) /* so that closing has little left to wait for */

/* With this much kept in memory, the helper waits for the disk; sooner under ulimit -v. */
#define TAIL_LIMIT (16 << 20)
#define SMALL_TAIL_LIMIT (1 << 20)
#define TAIL_SPARE (1 << 20)

#define LONGEST_RETRY_DELAY SECOND

enum syncer_stage {
    STOPPED,
    IDLE,
    ASKED,
    DONE,
};

static void *run_syncer(void *context)
{
    struct syncer *syncer = context;
    for (uint32_t stage; (stage = syncer->stage) != STOPPED;) {
        if (stage != ASKED) {
            futex_wait(&syncer->stage, stage, -1);
            continue;
        }
        syncer->error = 0;
        for (size_t i = 0; i < syncer->count; i++) {
            int error = file_sync(syncer->fds[i]);
            /* Some filesystems cannot sync a folder, and have no need to. */
            if (error && error != -EINVAL)
                syncer->error = error;
        }
        syncer->stage = DONE;
        futex_wake(&syncer->stage);
        wakeup_helper();
    }
    return NULL;
}

static int syncer_start(struct syncer *syncer)
{
    syncer->stage = IDLE;
    int error =
        guest_start_thread(&syncer->thread, "rankfs-sync", GUEST_STACK_SIZE, run_syncer, syncer);
    if (error)
        syncer->stage = STOPPED;
    return error;
}

static void syncer_wait(struct syncer *syncer)
{
    while (syncer->stage == ASKED)
        futex_wait(&syncer->stage, ASKED, -1);
}

static void syncer_stop(struct syncer *syncer)
{
    if (syncer->stage == STOPPED)
        return;
    syncer_wait(syncer);
    syncer->stage = STOPPED;
    futex_wake(&syncer->stage);
    pthread_join(syncer->thread, NULL);
}

/* The syncer is idle, and wakes the helper when it is done. The files stay open until then. */
static void syncer_ask(struct syncer *syncer, const int *fds, size_t count)
{
    syncer->count = count;
    memcpy(syncer->fds, fds, count * sizeof(*fds));
    syncer->stage = ASKED;
    futex_wake(&syncer->stage);
}

/* Returns true, once for each sync, when it has ended. The syncer is then idle. */
static bool syncer_collect(struct syncer *syncer, int *error)
{
    if (syncer->stage != DONE)
        return false;
    *error = syncer->error;
    syncer->stage = IDLE;
    return true;
}

int segment_open(struct segment_writer *segment, struct trace *trace)
{
    struct rlimit space;
    bool is_limited = !getrlimit(RLIMIT_AS, &space) && space.rlim_cur != RLIM_INFINITY;
    *segment = (struct segment_writer){
        .trace = trace,
        .file = CLOSED_FILE,
        .tail_limit = is_limited ? SMALL_TAIL_LIMIT : TAIL_LIMIT,
    };
    return syncer_start(&segment->syncer);
}

void segment_close(struct segment_writer *segment)
{
    syncer_stop(&segment->syncer);
    stored_file_close(&segment->file);
    buffer_free(&segment->tail);
}

int segment_begin(struct segment_writer *segment, const struct header *header,
                  const struct buffer *blocks)
{
    struct stored_file file;
    int error = stored_file_create(&file, &segment->trace->store, *header, blocks);
    /* The magic is not in the tail, and other hosts must have it before the heartbeat. */
    if (!error && segment->trace->shared)
        error = file_sync(file.fd);
    if (error) {
        stored_file_close(&file);
        return error;
    }

    struct heartbeat *heartbeat = &segment->trace->state.heartbeat;
    stored_file_close(&segment->file);
    segment->file = file;
    segment->header = *header;
    segment->findable = false;
    segment->sync_end = 0;
    heartbeat->segment = header->segment;
    heartbeat->written = segment->tail_offset = sizeof(*header) + blocks->size;
    heartbeat->synced = 0;
    /* Readers and recovery follow the heartbeat, so no event may go here until it has moved. */
    if (header->segment)
        segment->error = trace_beat(segment->trace);
    return segment->error;
}

static void forget_before(struct segment_writer *segment, uint64_t offset)
{
    struct buffer *tail = &segment->tail;
    if (offset <= segment->tail_offset)
        return;
    tail->size = segment_size(segment) - offset;
    memmove(tail->data, tail->data + (offset - segment->tail_offset), tail->size);
    segment->tail_offset = offset;
    if (!tail->size && tail->capacity > TAIL_SPARE)
        buffer_free(tail);
}

/* A failed write may have taken the report of the loss, so after one a good sync proves nothing. */
static int note_sync(struct segment_writer *segment, uint64_t end, int error)
{
    /* Only what is still in the tail can be mended. */
    if (error && !segment->trace->shared)
        trace_warn(error);
    if (!segment->error)
        segment->error = error;
    if (!segment->error) {
        segment->trace->state.heartbeat.synced = end;
        forget_before(segment, end);
    }
    return segment->error;
}

static void collect_sync(struct segment_writer *segment)
{
    int error;
    if (!syncer_collect(&segment->syncer, &error))
        return;
    segment->sync_error = note_sync(segment, segment->sync_end, error);
    segment->served = segment->requested;
    segment->findable |= !error;
}

static void await_sync(struct segment_writer *segment)
{
    syncer_wait(&segment->syncer);
    collect_sync(segment);
}

int segment_sync(struct segment_writer *segment)
{
    await_sync(segment);
    return note_sync(segment, segment->trace->state.heartbeat.written, file_sync(segment->file.fd));
}

/* Writes that are this rare are synced at once, which also takes them to other hosts. */
static bool syncs_each_write(const struct segment_writer *segment)
{
    return segment->trace->write_interval >= SYNC_DELAY;
}

static int write_from(struct segment_writer *segment, uint64_t offset)
{
    const struct buffer *tail = &segment->tail;
    size_t skip = offset - segment->tail_offset;
    if (tail->failed || skip == tail->size)
        return buffer_error(tail);
    int error = stored_file_write(&segment->file, tail->data + skip, tail->size - skip, offset);
    if (!error && !syncs_each_write(segment))
        trace_push(segment->trace, segment->file.fd);
    return error;
}

/* Errors such as ESTALE stick to a descriptor, and only a sync shows that storage works again. */
static int mend(struct segment_writer *segment)
{
    await_sync(segment);
    int error = stored_file_reopen_log(&segment->file, segment->header.segment);
    if (!error && !segment->findable)
        error = trace_beat(segment->trace);
    if (!error)
        error = write_from(segment, segment->tail_offset);
    return error ? error : file_sync(segment->file.fd);
}

int segment_write(struct segment_writer *segment)
{
    struct heartbeat *heartbeat = &segment->trace->state.heartbeat;
    if (!segment->error)
        segment->error = write_from(segment, heartbeat->written);
    if (segment->error) {
        if (time_now(CLOCK_MONOTONIC) - segment->failed_at < segment->retry_delay)
            return segment->error;
        segment->error = mend(segment);
        segment->failed_at = time_now(CLOCK_MONOTONIC);
        segment->retry_delay = MIN(2 * segment->retry_delay + MILLISECOND, LONGEST_RETRY_DELAY);
        if (segment->error)
            return segment->error;
        segment->retry_delay = 0;
        note_sync(segment, segment_size(segment), 0);
    }

    heartbeat->written = segment_size(segment);
    if (!segment->trace->shared)
        forget_before(segment, heartbeat->written);
    return segment->tail.size > segment->tail_limit ? segment_sync(segment) : 0;
}

void segment_give_up(struct segment_writer *segment)
{
    await_sync(segment);
    segment->tail_offset = segment->trace->state.heartbeat.written;
    segment->error = 0;
    buffer_free(&segment->tail);
}

void segment_hurry(struct segment_writer *segment)
{
    segment->retry_delay = 0;
}

void segment_keep_synced(struct segment_writer *segment, uint64_t ticket, int64_t now)
{
    const struct trace *trace = segment->trace;
    const struct heartbeat *heartbeat = &trace->state.heartbeat;
    collect_sync(segment);
    uint64_t unsynced = heartbeat->written - heartbeat->synced;
    if (unsynced == 0 && segment->findable)
        segment->clean_at = now;
    bool due = ticket > segment->served || (unsynced && syncs_each_write(segment)) ||
               unsynced >= SYNC_BYTES || now - segment->clean_at >= SYNC_DELAY;
    if (!due || segment->error || segment->syncer.stage != IDLE)
        return;

    const int files[] = {segment->file.fd, trace->store.fd, trace->run};
    segment->sync_end = heartbeat->written;
    segment->requested = ticket;
    segment->clean_at = now;
    syncer_ask(&segment->syncer, files, segment->findable ? 1 : COUNT_OF(files));
}
