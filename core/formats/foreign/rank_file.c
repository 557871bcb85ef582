#include "formats/foreign/rank_file.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/task.h"

#define LOOKUP_PATIENCE (50 * MILLISECOND)

/* The list only grows, at its end, so it is walked and added to without the mutex. */
struct cycle {
    struct cycle *_Atomic next;
    struct decoded_file decoded;
    bool may_overlap;
    uint64_t shown; /* how many of its bytes the stream has */
};

struct rank_file {
    struct stream stream;
    const struct decoding_context *shared;
    int rank;
    char *problem;
    atomic_bool has_collectives;
    struct cycle *_Atomic first;
    atomic_bool measured;
    atomic_bool out_of_date;

    pthread_mutex_t mutex; /* guards the decoded files, `shown` and `extent` */
    struct stream_extent extent;
};

static struct rank_file *from_stream(struct stream *stream)
{
    return CONTAINER_OF(stream, struct rank_file, stream);
}

/* Another cycle can follow any Kineto file, and another line any line. */
static bool is_final(const struct decoded_file *decoded)
{
    enum format format = decoded->reader->format;
    return decoded->summary.state == RANK_COMPLETE && format != FORMAT_KINETO &&
           format != FORMAT_JSONL;
}

/* With the mutex. */
static int update_cycles(struct rank_file *file, bool hasty)
{
    uint64_t end = 0; /* of the cycle, in the stream as it has been shown */
    bool met_cycle = false;
    for (struct cycle *cycle = file->first; cycle; cycle = cycle->next) {
        bool is_new = cycle != file->first && !cycle->decoded.stamp.inode;
        int error = decoded_file_update(&cycle->decoded, hasty);
        end += cycle->shown;
        bool may_grow = end == file->extent.size && !file->extent.final;
        if (!error && cycle->decoded.summary.size != cycle->shown && !may_grow)
            error = -ESTALE;
        if (error == -ESTALE)
            file->out_of_date = true;
        if (error)
            return error;
        met_cycle |= is_new && cycle->decoded.stamp.inode;
    }
    /* Those before a new cycle may have ended, or been replaced, since they were looked at. */
    return met_cycle ? update_cycles(file, hasty) : 0;
}

/* The next cycle, if it begins before this one ends, and so is another rank's after all. */
static const struct cycle *overlapping_cycle(const struct cycle *cycle)
{
    const struct cycle *next = cycle->next;
    int64_t start = next && next->may_overlap ? next->decoded.summary.first_time : 0;
    return start && start < cycle->decoded.summary.last_time ? next : NULL;
}

/* With the mutex. */
static int catch_up(struct rank_file *file)
{
    if (file->out_of_date || file->problem)
        return 0;
    int error = update_cycles(file, false);
    if (error)
        return error == -ESTALE ? 0 : error;

    struct stream_extent extent = {0};
    for (struct cycle *cycle = file->first; cycle; cycle = cycle->next) {
        cycle->shown = cycle->decoded.summary.size;
        extent.size += cycle->shown;
        extent.modified = MAX(extent.modified, cycle->decoded.stamp.modified);
        extent.final = file->extent.final || is_final(&cycle->decoded);
        extent.damaged |= cycle->decoded.summary.state == RANK_ERROR || overlapping_cycle(cycle);
    }
    extent.final &= !extent.damaged;
    file->extent = extent;
    file->measured = true;
    return 0;
}

static int measure(struct stream *stream, struct stream_extent *extent)
{
    struct rank_file *file = from_stream(stream);
    int error = task_lock(&file->mutex);
    if (error)
        return error;
    error = catch_up(file);
    *extent = file->extent;
    pthread_mutex_unlock(&file->mutex);
    /* One that never had a size must not pass for an empty file. */
    return file->out_of_date && !file->measured && !file->problem ? -ESTALE : error;
}

static int open_cursor(struct stream *stream, void **cursor)
{
    (void)stream;
    *cursor = calloc(1, sizeof(struct decoded_file_cursor));
    return *cursor ? 0 : -ENOMEM;
}

static void close_cursor(struct stream *stream, void *cursor)
{
    (void)stream;
    decoded_file_cursor_free(cursor);
    free(cursor);
}

/* Gives the text from `offset` to the end of its chunk. */
static int seek(struct rank_file *file, struct decoded_file_cursor *cursor, uint64_t offset,
                struct json_span *text)
{
    int error = task_lock(&file->mutex);
    if (error)
        return error;
    struct cycle *cycle = file->first;
    for (; cycle && offset >= cycle->shown; cycle = cycle->next)
        offset -= cycle->shown;
    error = cycle ? decoded_file_seek(&cycle->decoded, cursor, offset) : -EINVAL;
    pthread_mutex_unlock(&file->mutex);
    if (!error)
        *text = json_between(cursor->text.data + (offset - cursor->offset),
                             cursor->text.data + cursor->text.size);
    return error;
}

static int read_lines(struct stream *stream, void *cursor, char *data, size_t size, uint64_t offset)
{
    for (size_t done = 0; done < size;) {
        struct json_span text;
        int error = seek(from_stream(stream), cursor, offset + done, &text);
        if (error)
            return error;
        size_t count = MIN(text.size, size - done);
        memcpy(data + done, text.data, count);
        done += count;
    }
    return 0;
}

static void destroy(struct stream *stream)
{
    struct rank_file *file = from_stream(stream);
    for (struct cycle *cycle = file->first, *next; cycle; cycle = next) {
        next = cycle->next;
        decoded_file_free(&cycle->decoded);
        free(cycle);
    }
    free(file->problem);
    free(file);
}

static const struct stream_ops rank_file_ops = {
    .measure = measure,
    .open = open_cursor,
    .close = close_cursor,
    .read = read_lines,
    .destroy = destroy,
};

struct rank_file *rank_file_create(const struct decoding_context *shared, int rank,
                                   const char *problem)
{
    struct rank_file *file = malloc(sizeof(*file));
    if (!file)
        return NULL;
    *file = (struct rank_file){
        .shared = shared,
        .rank = rank,
        .problem = problem ? strdup(problem) : NULL,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .extent = {.modified = time_now(CLOCK_REALTIME), .damaged = problem},
    };
    stream_init(&file->stream, &rank_file_ops);
    if (!problem || file->problem)
        return file;
    free(file);
    return NULL;
}

/* Puts a cycle at `end`, and returns the list's new end, or NULL. */
static struct cycle *_Atomic *append(const struct rank_file *file, struct cycle *_Atomic *end,
                                     struct rank_source source)
{
    struct cycle *cycle = calloc(1, sizeof(*cycle));
    if (!cycle ||
        decoded_file_init(&cycle->decoded, file->shared, source.reader, source.path, file->rank)) {
        free(cycle);
        return NULL;
    }
    cycle->may_overlap = source.may_overlap;
    *end = cycle;
    return &cycle->next;
}

struct rank_file *rank_file_successor(const struct rank_file *file)
{
    struct rank_file *successor = rank_file_create(file->shared, file->rank, file->problem);
    if (!successor)
        return NULL;
    struct cycle *_Atomic *end = &successor->first;
    for (const struct cycle *cycle = file->first; cycle && end; cycle = cycle->next)
        end = append(
            successor, end,
            (struct rank_source){cycle->decoded.path, cycle->decoded.reader, cycle->may_overlap});
    if (end)
        return successor;
    destroy(&successor->stream);
    return NULL;
}

struct stream *rank_file_stream(struct rank_file *file)
{
    return &file->stream;
}

int rank_file_rank(const struct rank_file *file)
{
    return file->rank;
}

int rank_file_extend(struct rank_file *file, const struct rank_source *sources, size_t count,
                     const char *problem)
{
    bool same = !strcmp(problem ? problem : "", file->problem ? file->problem : "");
    struct cycle *_Atomic *end = &file->first;
    size_t i = 0;
    for (struct cycle *cycle; same && (cycle = *end); end = &cycle->next, i++)
        same = i < count && sources[i].reader == cycle->decoded.reader &&
               !strcmp(sources[i].path, cycle->decoded.path);
    if (!same) {
        rank_file_retire(file);
        return -ESTALE;
    }
    for (; i < count && end; i++)
        end = append(file, end, sources[i]);
    return end ? 0 : -ENOMEM;
}

void rank_file_retire(struct rank_file *file)
{
    file->out_of_date = true;
}

bool rank_file_is_out_of_date(struct rank_file *file)
{
    struct timespec deadline = time_to_timespec(time_now(CLOCK_REALTIME) + LOOKUP_PATIENCE);
    if (file->measured && !pthread_mutex_timedlock(&file->mutex, &deadline)) {
        if (!file->out_of_date)
            update_cycles(file, true);
        pthread_mutex_unlock(&file->mutex);
    }
    return file->out_of_date;
}

static int severity(enum rank_state state)
{
    return (state != RANK_COMPLETE) + (state == RANK_ERROR);
}

/* The rank is in the state of its worst cycle, and the first of those gives the note. */
static void add_cycle(struct rank_status *status, const struct decoded_file *decoded)
{
    const struct decoded_summary *summary = &decoded->summary;
    status->events += summary->events;
    status->skipped += summary->skipped;
    status->repaired += summary->repaired;
    if (!status->pid)
        status->pid = summary->pid;
    if (summary->host)
        snprintf(status->host, sizeof(status->host), "%s", summary->host);
    bool is_worse = severity(summary->state) > severity(status->state);
    if (is_worse)
        status->state = summary->state;
    if (summary->note && (is_worse || !*status->note))
        snprintf(status->note, sizeof(status->note), "%s: %s", decoded->path, summary->note);
}

static void check_overlap(struct rank_status *status, const struct cycle *cycle)
{
    const struct cycle *next = overlapping_cycle(cycle);
    if (!next)
        return;
    status->state = RANK_ERROR;
    snprintf(status->note, sizeof(status->note), RANK_CONFLICT, next->decoded.path,
             cycle->decoded.rank, cycle->decoded.path);
}

int rank_file_status(struct rank_file *file, struct rank_status *status)
{
    if (file->problem) {
        status->state = RANK_ERROR;
        snprintf(status->note, sizeof(status->note), "%s", file->problem);
        return 0;
    }
    int64_t job_size = 0;
    int error = task_lock(&file->mutex);
    if (error)
        return error;
    catch_up(file); /* a cycle that meets an error has it as its note */
    bool current = !file->out_of_date;
    if (current)
        status->state = RANK_COMPLETE;
    for (const struct cycle *cycle = file->first; cycle && current; cycle = cycle->next) {
        add_cycle(status, &cycle->decoded);
        check_overlap(status, cycle);
        if (cycle->decoded.summary.has_collectives)
            file->has_collectives = true;
        job_size = MAX(job_size, cycle->decoded.summary.job_size);
    }
    pthread_mutex_unlock(&file->mutex);
    return !current ? -ESTALE : job_size <= RANK_LIMIT ? (int)job_size : 0;
}

bool rank_file_has_collectives(const struct rank_file *file)
{
    return file->has_collectives;
}

int rank_file_visit(const struct rank_file *file, run_file_visitor *visit, void *context)
{
    int result = 0;
    for (const struct cycle *cycle = file->first; cycle && !result; cycle = cycle->next)
        result = visit(cycle->decoded.path, context);
    return result;
}

int rank_file_header(const struct rank_file *file, struct buffer *json)
{
    const struct cycle *first = file->first;
    if (first && !file->problem)
        return decoded_file_header(&first->decoded, json);
    buffer_puts(json, "{}");
    return buffer_error(json);
}
