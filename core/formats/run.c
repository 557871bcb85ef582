#include "formats/run.h"

#include <stdlib.h>
#include <strings.h>

#include "base/table.h"
#include "base/task.h"

static const char *const format_names[] = {
    [FORMAT_RANKFS] = "rankfs",
    [FORMAT_KINETO] = "kineto",
    [FORMAT_EXECUTION_TRACE] = "execution-trace",
    [FORMAT_PARAM] = "param",
    [FORMAT_FLIGHT_RECORDER] = "flight-recorder",
    [FORMAT_PARSEC] = "parsec",
    [FORMAT_JSONL] = "jsonl",
    [FORMAT_AUTO] = "auto",
};

static const char *const state_names[] = {
    [RANK_RUNNING] = "running", [RANK_STALLED] = "stalled",   [RANK_SILENT] = "silent",
    [RANK_DEAD] = "dead",       [RANK_COMPLETE] = "complete", [RANK_PARTIAL] = "partial",
    [RANK_MISSING] = "missing", [RANK_ERROR] = "error",
};

int run_init(struct run *run, const struct run_ops *ops, const char *name, enum format format)
{
    *run = (struct run){.ops = ops, .name = strdup(name), .format = format, .references = 1};
    return run->name ? 0 : -ENOMEM;
}

struct run *run_hold(struct run *run)
{
    run->references++;
    return run;
}

void run_release(struct run *run)
{
    if (run && --run->references == 0) {
        char *name = run->name;
        free(run->kept_summary);
        run->ops->destroy(run);
        free(name);
    }
}

int run_ranks(struct run *run, struct buffer *ranks)
{
    int size = run->ops->ranks(run, ranks);
    return ranks->failed ? -ENOMEM : size;
}

void run_status(struct run *run, int rank, struct rank_status *status)
{
    *status = (struct rank_status){0};
    if (task_check())
        status->state = RANK_ERROR;
    else
        run->ops->status(run, rank, status);
}

int run_lines(struct run *run, int rank, enum rank_part part, struct stream **lines)
{
    *lines = NULL;
    return task_check() ?: run->ops->lines(run, rank, part, lines);
}

int run_files(struct run *run, int rank, run_file_visitor *visit, void *context)
{
    return run->ops->files(run, rank, visit, context);
}

int run_header(struct run *run, int rank, struct buffer *json)
{
    if (run->ops->header)
        return run->ops->header(run, rank, json);
    buffer_puts(json, "{}");
    return buffer_error(json);
}

const char *rank_state_name(enum rank_state state)
{
    return state_names[state];
}

const char *format_name(enum format format)
{
    return format_names[format];
}

int format_parse(const char *name, enum format *format)
{
    for (size_t i = 0; i < COUNT_OF(format_names); i++) {
        if (!strcasecmp(name, format_names[i])) {
            *format = (enum format)i;
            return 0;
        }
    }
    return -EINVAL;
}

static uint64_t add_part(struct run *run, int rank, enum rank_part part, uint64_t version)
{
    struct stream *lines;
    struct stream_extent extent;
    if (!run_lines(run, rank, part, &lines) && !stream_measure(lines, &extent)) {
        uint64_t facts[] = {lines->id, extent.size};
        version = table_key(facts, sizeof(facts), version);
    }
    stream_release(lines);
    return version;
}

uint64_t run_rank_version(struct run *run, int rank)
{
    struct rank_status status;
    run_status(run, rank, &status);
    int facts[] = {rank, (int)status.state};
    uint64_t version = table_key(facts, sizeof(facts), 0);
    return add_part(run, rank, RANK_CURRENT, add_part(run, rank, RANK_ROTATED, version));
}

uint64_t run_version(struct run *run)
{
    struct buffer ranks = {0};
    int size = run_ranks(run, &ranks);
    uint64_t version = table_key(run->name, strlen(run->name), (uint64_t)size);
    for (size_t i = 0; i < BUFFER_COUNT(&ranks, int); i++) {
        uint64_t rank_version = run_rank_version(run, BUFFER_ITEMS(&ranks, int)[i]);
        version = table_key(&rank_version, sizeof(rank_version), version);
    }
    buffer_free(&ranks);
    return version;
}
