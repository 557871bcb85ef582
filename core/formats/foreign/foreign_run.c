#include "formats/foreign/foreign_run.h"

#include <stdio.h>
#include <stdlib.h>

#define REPLACEMENT_TRIES 3

struct foreign_run {
    struct run run;
    const struct decoding_context *shared;

    pthread_mutex_t mutex; /* guards the rest, and is never held for I/O */
    struct buffer files;   /* of struct rank_file *, each held, in rising order of rank */
    int job_size;
    bool shares_path; /* as in the plan of its only rank */
};

static struct foreign_run *from_run(struct run *run)
{
    return CONTAINER_OF(run, struct foreign_run, run);
}

static void release(struct rank_file *file)
{
    if (file)
        stream_release(rank_file_stream(file));
}

static int compare_rank(const void *rank, const void *file)
{
    return *(const int *)rank - rank_file_rank(*(struct rank_file *const *)file);
}

/* With the mutex. */
static struct rank_file **find(const struct buffer *files, int rank)
{
    size_t count = BUFFER_COUNT(files, struct rank_file *);
    return count ? bsearch(&rank, files->data, count, sizeof(struct rank_file *), compare_rank)
                 : NULL;
}

/* Gives a reference to the rank's file. If that is `out_of_date`, it first gets a successor. */
static int hold(struct foreign_run *run, int rank, const struct rank_file *out_of_date,
                struct rank_file **file)
{
    pthread_mutex_lock(&run->mutex);
    struct rank_file **slot = find(&run->files, rank);
    *file = slot ? *slot : NULL;
    if (slot && *slot == out_of_date && (*file = rank_file_successor(out_of_date))) {
        release(*slot);
        *slot = *file;
    }
    if (*file)
        stream_hold(rank_file_stream(*file));
    pthread_mutex_unlock(&run->mutex);
    return *file ? 0 : slot ? -ENOMEM : -ENOENT;
}

/* Swaps the reference to a file that is out of date for one to the file that has its name now. */
static int move_on(struct foreign_run *run, struct rank_file **file)
{
    struct rank_file *old = *file;
    int error = hold(run, rank_file_rank(old), old, file);
    release(old);
    return error;
}

static int list_ranks(struct run *base, struct buffer *ranks)
{
    struct foreign_run *run = from_run(base);
    pthread_mutex_lock(&run->mutex);
    for (size_t i = 0; i < BUFFER_COUNT(&run->files, struct rank_file *); i++) {
        int rank = rank_file_rank(BUFFER_ITEMS(&run->files, struct rank_file *)[i]);
        buffer_append(ranks, &rank, sizeof(rank));
    }
    int job_size = run->job_size;
    pthread_mutex_unlock(&run->mutex);
    return job_size;
}

/* Ranks that all write to one path leave the file of the last, which looks whole. */
static void note_shared_path(struct foreign_run *run, bool has_collectives,
                             struct rank_status *status)
{
    pthread_mutex_lock(&run->mutex);
    bool shares_path = run->shares_path, is_alone = !run->job_size;
    pthread_mutex_unlock(&run->mutex);
    bool is_missing = status->state == RANK_MISSING;
    if (shares_path && !*status->note && (is_missing || (is_alone && has_collectives)))
        snprintf(status->note, sizeof(status->note),
                 "%sthe ranks probably all wrote to one path, each over the last; put the rank in "
                 "the file's name",
                 is_missing ? "" : "it has collectives, so other ranks may be missing: ");
}

static void get_status(struct run *base, int rank, struct rank_status *status)
{
    struct foreign_run *run = from_run(base);
    struct rank_file *file;
    int result = hold(run, rank, NULL, &file);
    for (int tries = 0; !result; tries++) {
        result = rank_file_status(file, status);
        if (result != -ESTALE || tries == REPLACEMENT_TRIES)
            break;
        result = move_on(run, &file);
    }
    bool has_collectives = file && rank_file_has_collectives(file);
    release(file);

    if (result == -ENOENT) {
        status->state = RANK_MISSING;
    } else if (result < 0) {
        status->state = RANK_ERROR;
        snprintf(status->note, sizeof(status->note), "cannot be read: %s", strerror(-result));
    } else {
        pthread_mutex_lock(&run->mutex);
        run->job_size = MAX(run->job_size, result);
        pthread_mutex_unlock(&run->mutex);
    }
    note_shared_path(run, has_collectives, status);
}

static int get_lines(struct run *base, int rank, enum rank_part part, struct stream **lines)
{
    struct foreign_run *run = from_run(base);
    struct rank_file *file;
    int error = part == RANK_CURRENT ? hold(run, rank, NULL, &file) : -ENOENT;
    if (!error && rank_file_is_out_of_date(file))
        error = move_on(run, &file);
    if (!error)
        *lines = rank_file_stream(file);
    return error;
}

static int visit_files(struct run *run, int rank, run_file_visitor *visit, void *context)
{
    struct rank_file *file;
    int result = hold(from_run(run), rank, NULL, &file);
    if (!result)
        result = rank_file_visit(file, visit, context);
    release(file);
    return result;
}

static int get_header(struct run *run, int rank, struct buffer *json)
{
    struct rank_file *file;
    int error = hold(from_run(run), rank, NULL, &file);
    if (!error)
        error = rank_file_header(file, json);
    release(file);
    return error;
}

static void release_files(struct buffer *files)
{
    for (size_t i = 0; i < BUFFER_COUNT(files, struct rank_file *); i++)
        release(BUFFER_ITEMS(files, struct rank_file *)[i]);
    buffer_free(files);
}

static void destroy(struct run *base)
{
    struct foreign_run *run = from_run(base);
    release_files(&run->files);
    free(run);
}

static const struct run_ops foreign_run_ops = {
    .ranks = list_ranks,
    .status = get_status,
    .lines = get_lines,
    .files = visit_files,
    .header = get_header,
    .destroy = destroy,
};

int foreign_run_create(const struct decoding_context *shared, const char *name, enum format format,
                       struct run **created)
{
    struct foreign_run *run = malloc(sizeof(*run));
    if (!run)
        return -ENOMEM;
    *run = (struct foreign_run){.shared = shared, .mutex = PTHREAD_MUTEX_INITIALIZER};
    int error = run_init(&run->run, &foreign_run_ops, name, format);
    if (error)
        free(run);
    else
        *created = &run->run;
    return error;
}

/*
 * With the mutex. Gives a reference to the rank's file as it is if it can stay, else to a new one.
 */
static struct rank_file *follow_plan(struct foreign_run *run, const struct rank_plan *plan)
{
    struct rank_file **old = find(&run->files, plan->rank);
    if (old && !rank_file_extend(*old, plan->sources, plan->count, plan->problem)) {
        stream_hold(rank_file_stream(*old));
        return *old;
    }
    struct rank_file *file = rank_file_create(run->shared, plan->rank, plan->problem);
    if (file && !rank_file_extend(file, plan->sources, plan->count, plan->problem))
        return file;
    release(file);
    return NULL;
}

int foreign_run_update(struct run *base, const struct rank_plan *plans, size_t count, int job_size)
{
    struct foreign_run *run = from_run(base);
    struct buffer files = {0};
    buffer_reserve(&files, count * sizeof(struct rank_file *));

    pthread_mutex_lock(&run->mutex);
    for (size_t i = 0; i < count && !files.failed; i++) {
        struct rank_file *file = follow_plan(run, &plans[i]);
        buffer_append(&files, &file, sizeof(struct rank_file *));
        files.failed = !file;
    }
    int error = buffer_error(&files);
    if (!error) {
        struct buffer old = run->files;
        for (size_t i = 0; i < BUFFER_COUNT(&old, struct rank_file *); i++) {
            struct rank_file *file = BUFFER_ITEMS(&old, struct rank_file *)[i];
            if (!find(&files, rank_file_rank(file)))
                rank_file_retire(file);
        }
        run->files = files;
        run->job_size = job_size;
        run->shares_path = count == 1 && plans->shares_path;
        files = old;
    }
    pthread_mutex_unlock(&run->mutex);
    release_files(&files);
    return error;
}
