#include "formats/native/rank.h"

#include "formats/native/notes.h"
#include "formats/native/segment.h"
#include "formats/native/silence.h"

struct rank {
    struct rank_files files;
    atomic_bool has_file;

    pthread_mutex_t mutex; /* guards the rest, and is not held while events are read */
    struct writer writer;
    struct silence silence;
    struct segment *segments[2]; /* by their number modulo 2; each held, or NULL */
};

struct rank *rank_create(const struct rank_files *files)
{
    struct rank *rank = malloc(sizeof(*rank));
    if (rank)
        *rank = (struct rank){
            .files = *files,
            .mutex = PTHREAD_MUTEX_INITIALIZER,
            .writer.error = -ENOENT,
        };
    return rank;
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
    free(rank);
}

static bool has_segment(const struct rank_files *files, uint32_t number, struct stat *status)
{
    return !rank_files_stat(files, LOG_FILE(files->rank, number), status);
}

/* For a rank whose state file does not tell. */
static uint32_t find_last_segment(const struct rank_files *files)
{
    struct stat status;
    if (has_segment(files, 0, &status))
        return has_segment(files, 1, &status);
    int run = rank_files_open_run(files);
    uint32_t last = run < 0 ? 0 : run_folder_last_segment(run, files->rank);
    file_close(&run);
    return last;
}

/* A writer finishes its state file before it writes any event; with events, it has been lost. */
static bool is_yet_to_start(const struct rank *rank)
{
    struct stat status;
    if (rank->writer.error != -ENOENT && rank->writer.error != -EAGAIN)
        return false;
    return rank->files.shared || !has_segment(&rank->files, 0, &status) ||
           status.st_size <= (off_t)sizeof(struct header);
}

static bool is_retired(const struct segment *segment)
{
    return segment && segment->retired;
}

static bool writer_is_unchanged(struct rank *rank)
{
    struct last_look *look = &rank->writer.look;
    if (is_retired(rank->segments[0]) || is_retired(rank->segments[1]))
        return false;
    return writer_has_ended(&rank->writer) &&
           (last_look_is_recent(look, &rank->files) ||
            last_look_renew(look, &rank->files, RANK_FILE(FILE_STATE, rank->files.rank)));
}

static void look_locked(struct rank *rank, struct buffer *snapshot)
{
    struct writer *writer = &rank->writer;
    if (!snapshot && writer_is_unchanged(rank))
        return;
    uint64_t trace = writer->trace;
    writer_look(&rank->files, writer, snapshot);
    if (writer->trace != trace)
        rank->silence = (struct silence){0};
    silence_note_look(&rank->silence, writer->heartbeat.uptime, time_now(CLOCK_MONOTONIC));
    rank->has_file = !is_yet_to_start(rank);
    if (writer->error && rank->has_file)
        writer->heartbeat.segment = find_last_segment(&rank->files);
}

static enum rank_state judge(const struct rank *rank)
{
    const struct writer *writer = &rank->writer;
    if (writer->error)
        return rank->has_file ? RANK_ERROR : RANK_MISSING;
    if (writer->heartbeat.phase == WRITER_CLOSED)
        return RANK_COMPLETE;
    if (writer_has_ended(writer))
        return RANK_DEAD;
    if (writer->process_state == 'T' || silence_length(&rank->silence) >= SILENCE_LIMIT)
        return RANK_SILENT;
    return writer->heartbeat.stalled ? RANK_STALLED : RANK_RUNNING;
}

void rank_look(struct rank *rank, struct sighting *sighting, struct buffer *snapshot)
{
    pthread_mutex_lock(&rank->mutex);
    look_locked(rank, snapshot);
    const struct writer *writer = &rank->writer;
    enum rank_state state = judge(rank);
    /* A tracer stops its process for a moment at each system call, and a debugger for good. */
    bool vouched_for = writer->liveness == LIVENESS_ALIVE && writer->process_state != 't';
    *sighting = (struct sighting){
        .writer = *writer,
        .state = state,
        .unproven = (state == RANK_RUNNING || state == RANK_STALLED) && !vouched_for &&
                    !rank->silence.has_beaten,
        .silence = silence_length(&rank->silence),
    };
    pthread_mutex_unlock(&rank->mutex);
}

bool rank_has_file(struct rank *rank)
{
    struct sighting sighting;
    if (!rank->has_file)
        rank_look(rank, &sighting, NULL);
    return rank->has_file;
}

/* Gives a reference to the segment that stands for that file now, or NULL if memory ran out. */
static struct segment *hold_segment(struct rank *rank, const struct writer *writer, uint32_t number)
{
    pthread_mutex_lock(&rank->mutex);
    struct segment **slot = &rank->segments[number % 2];
    struct segment *segment = *slot;
    bool same_trace = segment && (writer->error || segment->trace == writer->trace);
    if (!same_trace || segment->number != number || segment->retired) {
        /* A look that another thread's has overtaken must not put an older segment back. */
        bool overtaken = same_trace && segment->number > number &&
                         segment->number <= rank->writer.heartbeat.segment;
        segment = segment_create(&rank->files, number, writer->trace);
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
 * out to have been replaced, `sighting` is made anew.
 */
static int find_segment(struct rank *rank, struct sighting *sighting, enum rank_part part,
                        struct segment_summary *summary, struct segment **found)
{
    const struct writer *writer = &sighting->writer;
    for (int tries = 2;;) {
        struct stat status;
        uint32_t number = writer->heartbeat.segment;
        if (part == RANK_ROTATED && (number-- == 0 || !has_segment(&rank->files, number, &status)))
            return -ENOENT;
        struct segment *segment = *found = hold_segment(rank, writer, number);
        if (!segment)
            return -ENOMEM;
        if (summary || segment->was_read)
            segment_update(segment, writer, summary);
        if (!segment->retired || --tries == 0)
            return 0;
        release_segment(segment);
        if (part == RANK_CURRENT)
            rank_look(rank, sighting, NULL);
    }
}

int rank_lines(struct rank *rank, enum rank_part part, struct stream **lines)
{
    struct sighting sighting;
    struct segment *segment;
    rank_look(rank, &sighting, NULL);
    if (sighting.state == RANK_MISSING)
        return -ENOENT;
    int error = find_segment(rank, &sighting, part, NULL, &segment);
    if (!error)
        *lines = &segment->stream;
    return error;
}

/* Sets `*first_event` to that of the part, if the rank has it. */
static void add_part(struct rank *rank, struct sighting *sighting, enum rank_part part,
                     struct rank_status *status, uint64_t *first_event)
{
    struct segment_summary summary;
    struct segment *segment;
    int error = find_segment(rank, sighting, part, &summary, &segment);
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
        notes_add_segment(status, run_file_name(LOG_FILE(rank->files.rank, segment->number)).text,
                          &summary);
    }
    release_segment(segment);
}

void rank_status(struct rank *rank, struct rank_status *status)
{
    struct sighting sighting;
    const struct writer *writer = &sighting.writer;
    rank_look(rank, &sighting, NULL);
    status->state = sighting.state;
    if (sighting.state == RANK_MISSING)
        return;
    status->pid = writer->pid;
    memcpy(status->host, writer->host, sizeof(status->host));
    status->dropped = writer->dropped;
    notes_add_writer(status, rank->files.rank, &sighting);
    uint64_t first_event = 0;
    add_part(rank, &sighting, RANK_CURRENT, status, &first_event);
    add_part(rank, &sighting, RANK_ROTATED, status, &first_event);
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
    struct sighting sighting;
    rank_look(rank, &sighting, NULL);
    return run_folder_each_file_of(rank->files.rank, sighting.writer.heartbeat.segment, visit_path,
                                   &(struct path_visitor){rank->files.run, visit, context});
}
