#include "formats/native/segment.h"

#include "base/task.h"

/* How long a network filesystem's cache may hide what another host has synced. */
#define CACHE_PATIENCE (70 * SECOND)

/* Measuring this much of a log takes about as long as the rest of a look at its rank. */
#define QUICKLY_MEASURED (64 << 10)

static bool has_blocks(const struct segment *segment)
{
    return segment->index.end.log > MARK_START.log;
}

/* Tells a rank that has been replaced from a log that is damaged. */
static bool has_new_writer(const struct segment *segment)
{
    struct observation seen;
    observation_take(&seen, &segment->files, &(struct silence){0}, NULL);
    return !seen.error && seen.trace != segment->trace;
}

static int check_header(struct segment *segment, const struct stored_file *log)
{
    struct header header;
    int error = stored_file_read_header(log, FILE_LOG, &header);
    if (!error && (header.rank != segment->files.slot.rank || header.segment != segment->number ||
                   (segment->trace && header.trace != segment->trace)))
        error = has_new_writer(segment) ? -ESTALE : -EBADMSG;
    if (!has_blocks(segment))
        segment->header = header;
    else if (error == -EAGAIN || error == -EBADMSG || error == -EPROTONOSUPPORT ||
             (!error && header.trace != segment->header.trace))
        error = -ESTALE;
    return error;
}

/* A live writer's log changes all the time, and only grows. Any other change has to be checked. */
static int check_shown(struct segment *segment, struct block_reader *reader,
                       const struct stat *status, bool live)
{
    bool shrunk = status->st_size < segment->stamp.size;
    bool rewritten = status->st_size == segment->stamp.size && !live;
    if (!shrunk && !segment->final && (!rewritten || stamp_matches(&segment->stamp, status)))
        return 0;
    int error = index_verify(&segment->index, reader);
    if (error || !segment->final)
        return error;
    struct block block;
    int found = block_read(reader, &block);
    return found > 0 ? -ESTALE : found;
}

static void recover(struct segment *segment, const struct stored_file *log)
{
    struct leftovers leftovers = {0};
    segment->recovered = !observation_recover(&segment->files, log, &segment->header, &leftovers);
    if (segment->recovered)
        segment->leftovers = leftovers;
    else
        buffer_free(&leftovers.blocks);
}

/* The next segment says how many events came before it. If it is gone too, nothing can tell. */
static bool reaches_next_segment(const struct segment *segment)
{
    struct header next;
    struct stored_file log;
    bool known = !rank_files_open_log(&segment->files, segment->number + 1, &log, NULL) &&
                 !stored_file_read_header(&log, FILE_LOG, &next) && next.trace == segment->trace;
    stored_file_close(&log);
    uint64_t covered = segment->counts.events + segment->counts.skipped;
    return !known || segment->header.first_event + covered >= next.first_event;
}

/* How much of the last segment must be there. A dead writer's host may have lost the rest. */
static uint64_t promised_size(const struct segment *segment, const struct observation *seen)
{
    if (seen->sealed)
        return seen->seal.written;
    bool all_visible = seen->liveness == LIVENESS_ALIVE && !segment->files.shared;
    return seen->settled || all_visible ? seen->heartbeat.written : seen->heartbeat.synced;
}

static enum segment_fault judge_shortfall(struct segment *segment)
{
    int64_t now = time_now(CLOCK_MONOTONIC_COARSE);
    if (!segment->behind_since)
        segment->behind_since = now;
    bool may_lag = segment->files.shared && segment->seen_live;
    return may_lag && now - segment->behind_since < CACHE_PATIENCE ? SEGMENT_BEHIND
                                                                   : SEGMENT_DAMAGED;
}

static enum segment_fault judge_dead_end(const struct segment *segment,
                                         const struct observation *seen,
                                         struct block_reader *reader)
{
    const struct leftovers *leftovers = &segment->leftovers;
    uint64_t written = MAX(seen->heartbeat.written, leftovers->offset + leftovers->blocks.size);
    if (block_follows_damage(reader))
        return SEGMENT_DAMAGED;
    if (!seen->sealed && !segment->recovered)
        return SEGMENT_UNSEALED;
    bool lost = leftovers->lost || seen->seal.lost || segment->counts.size < written;
    return lost ? SEGMENT_LOST_END : SEGMENT_SOUND;
}

/* `reader` has stopped at the end of the valid blocks. */
static enum segment_fault judge(struct segment *segment, const struct observation *seen,
                                struct block_reader *reader)
{
    if (seen->error || seen->trace != segment->trace)
        return SEGMENT_SOUND; /* there is nothing to judge it by */
    bool last = segment->number >= seen->heartbeat.segment;
    if (last ? segment->counts.size < promised_size(segment, seen) : !reaches_next_segment(segment))
        return judge_shortfall(segment);
    segment->behind_since = 0;
    if (last && observation_has_ended(seen) && (seen->sealed || !seen->settled))
        return judge_dead_end(segment, seen, reader);
    return SEGMENT_SOUND;
}

/* Also true if the block is malformed. A block that holds no types needs none. */
static bool types_need_repair(struct block block)
{
    struct type type;
    int found = 0;
    while (block.kind == BLOCK_TYPES && (found = type_unpack(&block, &(uint32_t){0}, &type)) > 0)
        if (events_text_needs_repair(type.name, (size_t)(block.payload - type.name)))
            return true;
    return found < 0;
}

/* Returns false if the log has to be measured after all. */
static bool count_from_summary(struct segment *segment, const struct observation *seen,
                               struct block_reader *reader, const struct stat *status)
{
    struct log_summary counts = seen->heartbeat.summaries[segment->number % 2];
    uint64_t size = (uint64_t)status->st_size;
    bool may_lag = segment->files.shared && !observation_has_ended(seen);
    if (counts.segment != segment->number || counts.size < segment->index.end.log ||
        size <= segment->index.end.log + QUICKLY_MEASURED || (size < counts.size && !may_lag) ||
        segment->fault == SEGMENT_DAMAGED)
        return false;

    struct block block;
    int found = 0;
    for (reader->offset = counts.size;
         !counts.needs_repair && (found = block_read(reader, &block)) > 0;) {
        struct events_header header;
        if (block.kind == BLOCK_EVENTS && events_read_header(&block, &header))
            log_summary_add(&counts, &header);
        else if (block.kind == BLOCK_EVENTS || types_need_repair(block))
            return false;
    }
    if (counts.needs_repair || found < 0)
        return false;
    counts.size = reader->offset;
    segment->counts = counts;
    segment->fault = judge(segment, seen, reader);
    return segment->fault != SEGMENT_DAMAGED;
}

static int extend_index(struct segment *segment, const struct observation *seen,
                        struct block_reader *reader)
{
    struct index *index = &segment->index;
    uint64_t before = index->end.log;
    int error = index_extend(index, reader);
    if (index->end.log > before)
        segment->behind_since = 0;
    segment->counts = (struct log_summary){
        .size = index->end.log, .events = index->events, .skipped = index->skipped};
    segment->fault = error ? SEGMENT_DAMAGED : judge(segment, seen, reader);
    return error;
}

static int read_log(struct segment *segment, const struct observation *seen,
                    const struct stored_file *log, const struct stat *status,
                    enum segment_depth depth)
{
    bool own = !seen->error && seen->trace == segment->trace;
    bool last = segment->number == seen->heartbeat.segment;
    bool over =
        own && (last ? observation_has_ended(seen) : segment->number < seen->heartbeat.segment);
    segment->seen_live |= own && !observation_has_ended(seen);
    if (over && last && !seen->settled && !segment->recovered)
        recover(segment, log);

    struct block_reader reader = {
        .from = log,
        .file = &segment->header,
        .tail = &segment->leftovers.blocks,
        .tail_offset = segment->leftovers.offset,
    };
    int error = check_shown(segment, &reader, status, own && !over);
    if (!error && depth != DEPTH_CHECK && !segment->final &&
        !(depth == DEPTH_COUNT && own && count_from_summary(segment, seen, &reader, status))) {
        error = extend_index(segment, seen, &reader);
        segment->final =
            over && (segment->fault == SEGMENT_SOUND || segment->fault == SEGMENT_LOST_END);
    }
    block_reader_free(&reader);
    return error == -EBADMSG ? 0 : error;
}

bool segment_renew_look(struct segment *segment)
{
    return last_look_renew(&segment->look, &segment->files, FILE_LOG, segment->number);
}

static bool is_unchanged(struct segment *segment)
{
    return segment->final &&
           (last_look_is_recent(&segment->look, &segment->files) || segment_renew_look(segment));
}

static void catch_up(struct segment *segment, const struct observation *seen,
                     enum segment_depth depth)
{
    /* The writer is looked at first: if it had ended by then, the log has all that it wrote. */
    const struct rank_files *files = &segment->files;
    struct observation fresh;
    if (!seen) {
        observation_take(&fresh, files, &(struct silence){0}, NULL);
        seen = &fresh;
    }
    struct stat status;
    struct stored_file log;
    int error = rank_files_open_log(files, segment->number, &log, &status) ?: check_header(segment, &log) ?: read_log(segment, seen, &log, &status, depth);
    stored_file_close(&log);

    segment->error = error;
    segment->lacks_writer = seen->error;
    segment->was_read = has_blocks(segment) || segment->final;
    if (error == -ESTALE || (error == -ENOENT && has_blocks(segment)))
        segment->retired = true;
    if (!error)
        segment->stamp = stamp_of(&status);
    if (!error && segment->final) {
        segment->look = last_look_take(&status);
        index_finish(&segment->index);
    }
}

void segment_update_locked(struct segment *segment, const struct observation *seen,
                           enum segment_depth depth)
{
    if (!segment->retired && !is_unchanged(segment))
        catch_up(segment, seen, depth);
}

void segment_update(struct segment *segment, const struct observation *seen,
                    struct segment_summary *summary)
{
    /* A thread that has the mutex is checking the log itself. */
    int error = summary ? task_lock(&segment->mutex) : pthread_mutex_trylock(&segment->mutex);
    if (error && summary)
        *summary = (struct segment_summary){.fault = SEGMENT_UNREADABLE, .error = error};
    if (error)
        return;
    segment_update_locked(segment, seen, summary ? DEPTH_COUNT : DEPTH_CHECK);
    if (summary)
        *summary = (struct segment_summary){
            .first_event = segment->stamp.inode ? segment->header.first_event : 0,
            .events = segment->counts.events,
            .skipped = segment->counts.skipped,
            .repaired = segment->index.repaired,
            .dropped = segment->leftovers.dropped,
            .fault = segment->error ? SEGMENT_UNREADABLE : segment->fault,
            .error = segment->error,
            .version = segment->header.version,
            .log_size = segment->index.end.log,
        };
    pthread_mutex_unlock(&segment->mutex);
}
