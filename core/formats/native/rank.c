#include "formats/native/rank.h"

#include <inttypes.h>
#include <stdarg.h>

#include "base/text.h"
#include "formats/native/segment.h"

struct rank {
    atomic_bool has_file;

    pthread_mutex_t mutex; /* guards the rest, and is not held while events are read */
    struct rank_files files;
    struct observation *ended; /* the last look, if the rank had ended by then; or NULL */
    uint32_t last_segment;
    struct silence silence;
    struct segment *segments[2]; /* by their number modulo 2; each held, or NULL */
};

struct rank *rank_create(const struct rank_files *files, struct silence silence)
{
    struct rank *rank = malloc(sizeof(*rank));
    if (rank)
        *rank =
            (struct rank){.mutex = PTHREAD_MUTEX_INITIALIZER, .files = *files, .silence = silence};
    return rank;
}

static void forget_end(struct rank *rank)
{
    free(rank->ended);
    rank->ended = NULL;
}

void rank_move(struct rank *rank, struct rank_slot slot)
{
    pthread_mutex_lock(&rank->mutex);
    if (slot.host != rank->files.slot.host || slot.unit != rank->files.slot.unit ||
        slot.state != rank->files.slot.state)
        forget_end(rank);
    rank->files.slot = slot;
    pthread_mutex_unlock(&rank->mutex);
}

static struct rank_files files_of(struct rank *rank)
{
    pthread_mutex_lock(&rank->mutex);
    struct rank_files files = rank->files;
    pthread_mutex_unlock(&rank->mutex);
    return files;
}

static void release_segment(struct segment *segment)
{
    if (segment)
        stream_release(&segment->stream);
}

void rank_destroy(struct rank *rank)
{
    release_segment(rank->segments[0]);
    release_segment(rank->segments[1]);
    free(rank->ended);
    free(rank);
}

static bool is_retired(const struct segment *segment)
{
    return segment && segment->retired;
}

static bool is_unchanged(struct rank *rank)
{
    if (!rank->ended || is_retired(rank->segments[0]) || is_retired(rank->segments[1]))
        return false;
    struct last_look *look = &rank->ended->look;
    return last_look_is_recent(look, &rank->files) ||
           last_look_renew(look, &rank->files, FILE_STATE, 0);
}

void rank_observe(struct rank *rank, struct observation *seen, struct buffer *snapshot)
{
    pthread_mutex_lock(&rank->mutex);
    if (!snapshot && is_unchanged(rank)) {
        *seen = *rank->ended;
    } else {
        observation_take(seen, &rank->files, &rank->silence, snapshot);
        forget_end(rank);
        if (observation_has_ended(seen) && (rank->ended = malloc(sizeof(*seen))))
            *rank->ended = *seen;
    }
    rank->has_file = seen->state != RANK_MISSING;
    rank->last_segment = seen->heartbeat.segment;
    pthread_mutex_unlock(&rank->mutex);
}

bool rank_has_file(struct rank *rank)
{
    struct observation seen;
    if (!rank->has_file)
        rank_observe(rank, &seen, NULL);
    return rank->has_file;
}

/* Gives a reference to the segment that stands for that file now, or NULL if memory ran out. */
static struct segment *hold_segment(struct rank *rank, const struct observation *seen,
                                    uint32_t number)
{
    pthread_mutex_lock(&rank->mutex);
    struct segment **slot = &rank->segments[number % 2];
    struct segment *segment = *slot;
    bool same_trace = segment && (seen->error || segment->trace == seen->trace);
    if (!same_trace || segment->number != number || segment->retired) {
        /* A look that another thread's has overtaken must not put an older segment back. */
        bool overtaken =
            same_trace && segment->number > number && segment->number <= rank->last_segment;
        segment = segment_create(&rank->files, number, seen->trace);
        if (overtaken || !segment) {
            pthread_mutex_unlock(&rank->mutex);
            return segment;
        }
        release_segment(*slot);
        *slot = segment;
    }
    stream_hold(&segment->stream);
    pthread_mutex_unlock(&rank->mutex);
    return segment;
}

/*
 * Reads a segment that has shown nothing only if a `summary` is wanted. If the current one turns
 * out to have been replaced, `seen` is made anew.
 */
static int find_segment(struct rank *rank, struct observation *seen, enum rank_part part,
                        struct segment_summary *summary, struct segment **found)
{
    for (int tries = 2;;) {
        struct stat status;
        struct rank_files files = files_of(rank);
        uint32_t number = seen->heartbeat.segment;
        if (part == RANK_ROTATED &&
            (number-- == 0 || rank_files_stat(&files, FILE_LOG, number, &status)))
            return -ENOENT;
        struct segment *segment = *found = hold_segment(rank, seen, number);
        if (!segment)
            return -ENOMEM;
        if (summary || segment->was_read)
            segment_update(segment, seen, summary);
        if (!segment->retired || --tries == 0)
            return 0;
        release_segment(segment);
        if (part == RANK_CURRENT)
            rank_observe(rank, seen, NULL);
    }
}

int rank_lines(struct rank *rank, enum rank_part part, struct stream **lines)
{
    struct observation seen;
    struct segment *segment;
    rank_observe(rank, &seen, NULL);
    if (seen.state == RANK_MISSING || seen.heartbeat.phase == WRITER_DETACHED)
        return -ENOENT;
    int error = find_segment(rank, &seen, part, NULL, &segment);
    if (!error)
        *lines = &segment->stream;
    return error;
}

static void add_clause(struct rank_status *status, const char *format, va_list arguments)
{
    size_t used = strlen(status->note);
    if (used && used + strlen("; ") < sizeof(status->note))
        used = (size_t)(stpcpy(status->note + used, "; ") - status->note);
    vsnprintf(status->note + used, sizeof(status->note) - used, format, arguments);
}

static PRINTF_LIKE(2) void notes_add(struct rank_status *status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    add_clause(status, format, arguments);
    va_end(arguments);
}

static PRINTF_LIKE(2) void notes_add_error(struct rank_status *status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    add_clause(status, format, arguments);
    va_end(arguments);
    status->state = RANK_ERROR;
}

static void add_unreadable(struct rank_status *status, const char *name, int error,
                           uint32_t version)
{
    char words[256];
    header_explain(words, sizeof(words), name, error, version);
    notes_add_error(status, "%s", words);
}

static void add_death(struct rank_status *status, const struct observation *seen)
{
    const struct death *death = &seen->seal.death;
    if (death->signal && signal_name(death->signal))
        notes_add(status, "killed by SIG%s", signal_name(death->signal));
    else if (death->signal)
        notes_add(status, "killed by signal %d", death->signal);
    else if (death->time && death->exit_code != DEATH_STATUS_UNKNOWN)
        notes_add(status, "exited with status %d without closing its trace", death->exit_code);
    else if (seen->heartbeat.phase == WRITER_EXITED)
        notes_add(status, "exited without closing its trace");
}

static void notes_add_writer(struct rank_status *status, struct rank_files files,
                             const struct observation *seen)
{
    bool stopped = seen->process_state == 'T' || seen->process_state == 't';
    if (seen->error)
        add_unreadable(status, rank_files_name(&files, FILE_STATE, 0).text, seen->error,
                       seen->version);
    else if (seen->state == RANK_DEAD)
        add_death(status, seen);
    else if (seen->state == RANK_COMPLETE && seen->heartbeat.exit_status > 1)
        notes_add(status, "exited with status %d", seen->heartbeat.exit_status - 1);
    else if (seen->state == RANK_SILENT && stopped)
        notes_add(status, "stopped by a signal or a debugger");
    else if (seen->state == RANK_SILENT)
        notes_add(status, "no heartbeat for at least %" PRId64 " s", seen->silence / SECOND);
    else if (seen->unproven)
        notes_add(status, "waiting to see its heartbeat");
    if (seen->heartbeat.record == RECORD_RECENT && rank_state_is_live(seen->state))
        notes_add(status, "record=recent: its newest events are on its host");
    if (seen->heartbeat.emptied)
        notes_add(status, "its log was emptied while it ran, and the events before that are lost");
    if (seen->heartbeat.error)
        notes_add(status, "its log cannot be written: %s", strerror(seen->heartbeat.error));
}

static void notes_add_segment(struct rank_status *status, const char *name,
                              const struct segment_summary *summary)
{
    status->lacks_end |= summary->fault != SEGMENT_SOUND;
    switch (summary->fault) {
    case SEGMENT_SOUND:
        break;
    case SEGMENT_BEHIND:
        /* Whoever waits for a rank to end expects to find all of its events then. */
        if (status->state == RANK_COMPLETE || status->state == RANK_DEAD)
            status->state = RANK_RUNNING;
        notes_add(status, "the end of %s has not reached this host yet", name);
        break;
    case SEGMENT_UNSEALED:
        notes_add(status, "its last events may be missing until rankfs --seal runs on its host");
        break;
    case SEGMENT_LOST_END:
        notes_add(status, "events after its last sync may have been lost");
        break;
    case SEGMENT_DAMAGED:
        notes_add_error(status, "%s is damaged or cut short at byte %" PRIu64, name,
                        summary->log_size);
        break;
    case SEGMENT_UNREADABLE:
        add_unreadable(status, name, summary->error, summary->version);
        break;
    }
}

/* Sets `*first_event` to that of the part, if the rank has it. */
static void add_part(struct rank *rank, struct observation *seen, enum rank_part part,
                     struct rank_status *status, uint64_t *first_event)
{
    struct segment_summary summary;
    struct segment *segment;
    int error = find_segment(rank, seen, part, &summary, &segment);
    if (error == -ENOMEM)
        notes_add_error(status, "%s", strerror(ENOMEM));
    if (error)
        return;
    /* The writer deletes the older segment whenever it starts another. */
    if (part == RANK_CURRENT || summary.error != -ENOENT) {
        status->events += summary.events;
        status->repaired += summary.repaired;
        status->dropped = MAX(status->dropped, summary.dropped);
        status->expired += summary.skipped;
        *first_event = summary.first_event;
        notes_add_segment(status, rank_files_name(&segment->files, FILE_LOG, segment->number).text,
                          &summary);
    }
    release_segment(segment);
}

void rank_status(struct rank *rank, struct rank_status *status)
{
    struct observation seen;
    rank_observe(rank, &seen, NULL);
    status->state = seen.state;
    if (seen.state == RANK_MISSING)
        return;
    status->pid = seen.pid;
    memcpy(status->host, seen.host, sizeof(status->host));
    status->dropped = seen.dropped;
    if (seen.heartbeat.phase == WRITER_DETACHED) {
        notes_add(status, "not traced, but watched by --attach for %s",
                  duration_text(seen.heartbeat.uptime).text);
        return;
    }
    notes_add_writer(status, files_of(rank), &seen);
    uint64_t first_event = 0;
    add_part(rank, &seen, RANK_CURRENT, status, &first_event);
    add_part(rank, &seen, RANK_ROTATED, status, &first_event);
    status->expired += first_event;
}

struct path_visitor {
    const char *run;
    run_file_visitor *visit;
    void *context;
};

static int visit_path(struct run_file file, void *context)
{
    const struct path_visitor *visitor = context;
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s/%s", visitor->run, run_file_name(file).text);
    return visitor->visit(path, visitor->context);
}

int rank_paths(struct rank *rank, run_file_visitor *visit, void *context)
{
    struct observation seen = OBSERVATION_OF_NOTHING;
    struct rank_files files = files_of(rank);
    if (files.slot.has_own_logs)
        rank_observe(rank, &seen, NULL);
    return run_folder_each_file_of(files.slot, seen.heartbeat.segment, visit_path,
                                   &(struct path_visitor){files.run, visit, context});
}
