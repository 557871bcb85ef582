#include "diagnosis/inputs/kineto/kineto_events.h"

#include "base/sorted.h"
#include "base/table.h"
#include "formats/line.h"

#define OPERATION_SIZE 96

/* How the name begins of the event that spans all that one cycle of the profiler recorded. */
#define CYCLE_NAME "\"PyTorch Profiler ("

/* In small letters and without underscores, since each layer spells them its own way. */
static const char *const operations[] = {"allreduce", "allgather", "reducescatter", "alltoall",
                                         "barrier"};

struct reading {
    int rank;
    struct buffer *found;
    struct buffer cycles; /* of int64_t: when each began */

    /* NCCL's all-to-all runs in the kernel for messages, which old traces do not label. */
    struct buffer exchanges;
    bool has_all_to_all, has_messages;
};

static const char *find_operation(struct json_span name)
{
    char plain[OPERATION_SIZE];
    size_t length = 0;
    for (size_t i = 0; i < name.size && length < sizeof(plain) - 1; i++)
        if (name.data[i] != '_')
            plain[length++] = name.data[i];
    plain[length] = '\0';
    for (size_t i = 0; i < COUNT_OF(operations); i++)
        if (strcasestr(plain, operations[i]))
            return operations[i];
    return NULL;
}

static void add(struct buffer *found, int rank, const struct line *line, const char *operation)
{
    struct json_span group = json_find(line->args, "Process Group Name");
    struct json_span ranks = json_find(line->args, "Process Group Ranks");
    struct collective collective = {
        .series = table_key(operation, strlen(operation), line->name.data[1] == 'g'),
        .rank = rank,
        .names_group = group.size || ranks.size,
        .start = line->ts,
        .end = line_end(line),
    };
    if (!group.size)
        group = ranks;
    collective.series = table_key(group.data, group.size, collective.series);
    if (collective.names_group)
        json_integer(json_find(line->args, "Seq"), &collective.sequence);
    buffer_append(found, &collective, sizeof(collective));
}

/* Gloo waits in an event of its own name. NCCL's only enqueues, and the wait is in a kernel. */
static int take_line(char *text, size_t size, void *context)
{
    struct reading *reading = context;
    struct line line;
    if (!strstr(text, "\"gloo:") && !strstr(text, "nccl") && !strstr(text, CYCLE_NAME))
        return 0;
    line_parse(&line, (struct json_span){text, size});
    if (!line.has_ts || !line.has_dur || line.dur < 0 || line.ts < 0)
        return 0;
    struct json_span name = json_inside(line.name);
    const char *operation = find_operation(name);

    if (json_search(line.name, CYCLE_NAME) == line.name.data) {
        buffer_append(&reading->cycles, &line.ts, sizeof(line.ts));
    } else if (json_equals(line.cat, "\"kernel\"") || json_equals(line.cat, "\"Kernel\"")) {
        struct json_span label = json_find(line.args, "Collective name");
        operation = label.size ? find_operation(label) : operation;
        if (operation && json_search(name, "nccl"))
            add(reading->found, reading->rank, &line, operation);
        else if (!label.size && json_search(name, "SendRecv"))
            add(&reading->exchanges, reading->rank, &line, "alltoall");
    } else if (json_search(name, "nccl:") == name.data) {
        reading->has_all_to_all |= operation && !strcmp(operation, "alltoall");
        reading->has_messages |= json_search(name, "send") || json_search(name, "recv") ||
                                 json_search(name, ":gather") || json_search(name, ":scatter");
    } else if (operation && json_search(name, "gloo:") == name.data &&
               !json_search(line.cat, "gpu_")) {
        add(reading->found, reading->rank, &line, operation);
    }
    return 0;
}

static int compare_times(const void *left, const void *right)
{
    return COMPARE(*(const int64_t *)left, *(const int64_t *)right);
}

static void set_cycles(struct reading *reading, size_t first)
{
    sorted_sort(&reading->cycles, sizeof(int64_t), compare_times);
    struct collective *all = BUFFER_ITEMS(reading->found, struct collective);
    for (size_t i = first; i < BUFFER_COUNT(reading->found, struct collective); i++)
        all[i].cycle =
            (uint32_t)sorted_find(&reading->cycles, sizeof(int64_t), &all[i].end, compare_times);
}

int kineto_events_read(struct buffer *found, struct run *run, int rank)
{
    size_t first = BUFFER_COUNT(found, struct collective);
    struct reading reading = {.rank = rank, .found = found};
    struct stream *lines;
    int error = run_lines(run, rank, RANK_CURRENT, &lines);
    if (!error)
        error = stream_each_line(lines, take_line, &reading);
    if (reading.has_all_to_all && !reading.has_messages)
        buffer_append(found, reading.exchanges.data, reading.exchanges.size);
    set_cycles(&reading, first);
    found->failed |= reading.exchanges.failed || reading.cycles.failed;
    buffer_free(&reading.cycles);
    buffer_free(&reading.exchanges);
    stream_release(lines);
    return error == -ENOENT ? 0 : error ? error : buffer_error(found);
}
