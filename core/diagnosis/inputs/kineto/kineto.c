/* Matches collectives across the ranks' Kineto traces, which gives the model their timings. */
#include <math.h>

#include "base/sorted.h"
#include "base/table.h"
#include "diagnosis/inputs/inputs.h"
#include "torch_events/kineto_event.h"

#define LEAST_COMPARED 3

/* A trace that holds fewer collectives than another is tried at this many places within it. */
#define SHIFT_LIMIT 256

/* How far two hosts' clocks may differ for collectives to be told apart by them. */
#define CLOCK_TOLERANCE (5 * MILLISECOND)

/* One rank's part in a collective that no rank leaves before all have arrived. */
struct kineto_collective {
    /* Collectives of one series come in the same order on every rank that has the series. */
    uint64_t series;
    int rank;
    bool names_group; /* else the series may hold the collectives of several groups */
    int64_t sequence; /* the backend's own number, or 0 */
    int64_t start, end;
    uint32_t cycle; /* of the profiler, which records nothing between two */
};

/* The reading of one rank's trace. */
struct trace_reading {
    int rank;
    struct buffer *found;
    struct buffer cycles; /* of int64_t: when each began */

    /* NCCL's all-to-all runs in the kernel for messages, which old traces do not label. */
    struct buffer exchanges;
    bool has_all_to_all, has_messages;
};

static void add(struct buffer *found, int rank, const struct line *line,
                const struct kineto_event *event, const char *operation)
{
    struct kineto_group group = kineto_event_group(event);
    uint64_t series = table_key(operation, strlen(operation), event->kind == KINETO_GLOO);
    struct kineto_collective collective = {
        .series = table_key(group.identity.data, group.identity.size, series),
        .rank = rank,
        .names_group = group.identity.size,
        .sequence = group.sequence,
        .start = line->ts,
        .end = line_end(line),
    };
    buffer_append(found, &collective, sizeof(collective));
}

static int take_line(char *text, size_t size, void *context)
{
    struct trace_reading *reading = context;
    struct line line;
    if (!kineto_line_may_matter(text))
        return 0;
    line_parse(&line, (struct json_span){text, size});
    if (!line.has_ts || !line.has_dur || line.dur < 0 || line.ts < 0)
        return 0;
    struct kineto_event event = kineto_event_parse(&line);
    const char *operation = kineto_event_collective(&event);

    reading->has_messages |= kineto_event_launches_messages(&event);
    if (event.kind == KINETO_CYCLE)
        buffer_append(&reading->cycles, &line.ts, sizeof(line.ts));
    else if (operation && event.kind == KINETO_NCCL_LAUNCH)
        reading->has_all_to_all |= !strcmp(operation, "alltoall");
    else if (operation && (event.kind == KINETO_GLOO || event.kind == KINETO_NCCL_KERNEL))
        add(reading->found, reading->rank, &line, &event, operation);
    else if (kineto_event_is_unlabelled_exchange(&event))
        add(&reading->exchanges, reading->rank, &line, &event, "alltoall");
    return 0;
}

static int compare_times(const void *left, const void *right)
{
    return COMPARE(*(const int64_t *)left, *(const int64_t *)right);
}

static void set_cycles(struct trace_reading *reading, size_t first)
{
    sorted_sort(&reading->cycles, sizeof(int64_t), compare_times);
    struct kineto_collective *all = BUFFER_ITEMS(reading->found, struct kineto_collective);
    for (size_t i = first; i < BUFFER_COUNT(reading->found, struct kineto_collective); i++)
        all[i].cycle =
            (uint32_t)sorted_find(&reading->cycles, sizeof(int64_t), &all[i].end, compare_times);
}

/* Appends the rank's collectives, in no order, to `found`. */
static int read_collectives(struct buffer *found, struct run *run, int rank)
{
    size_t first = BUFFER_COUNT(found, struct kineto_collective);
    struct trace_reading reading = {.rank = rank, .found = found};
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

struct listed_group {
    uint64_t key;
    struct buffer ranks; /* of int */
};

struct kineto_reading {
    struct ranks traced;       /* those in whose traces there are collectives */
    struct buffer collectives; /* of struct kineto_collective */
    struct buffer groups; /* of struct listed_group: those of more than one rank, largest first */
    struct table known_groups;
    struct job *job;
    struct table parts; /* of struct parts */
    int compared;       /* how many collectives are in the traces of two ranks or more */
};

/* How many ranks' traces hold one collective. */
struct parts {
    uint64_t key;
    size_t count;
};

static int compare_by_time(const void *left, const void *right)
{
    const struct kineto_collective *a = left, *b = right;
    return COMPARE(a->series, b->series) ?: COMPARE(a->rank, b->rank)
           ?: COMPARE(a->start, b->start);
}

static int compare_by_sequence(const void *left, const void *right)
{
    const struct kineto_collective *a = left, *b = right;
    return COMPARE(a->series, b->series) ?: COMPARE(a->sequence, b->sequence)
           ?: COMPARE(a->rank, b->rank);
}

static int compare_groups(const void *left, const void *right)
{
    const struct listed_group *a = left, *b = right;
    return COMPARE(b->ranks.size, a->ranks.size) ?: COMPARE(a->key, b->key);
}

static void add_group(struct kineto_reading *reading, struct json_span list)
{
    struct listed_group group = {.key = table_key(list.data, list.size, 0)};
    if (TABLE_FIND(&reading->known_groups, uint64_t, group.key))
        return;
    TABLE_ADD(&reading->known_groups, uint64_t, group.key);
    struct json_span item;
    for (struct json_walk walk = json_walk_array(list); json_next_element(&walk, &item);)
        if (json_rank(item) >= 0)
            buffer_append(&group.ranks, &(int){json_rank(item)}, sizeof(int));
    size_t before = reading->groups.size;
    if (BUFFER_COUNT(&group.ranks, int) > 1)
        buffer_append(&reading->groups, &group, sizeof(group));
    if (reading->groups.size == before)
        buffer_free(&group.ranks);
}

static int read_rank(struct kineto_reading *reading, struct run *run, int rank)
{
    size_t before = reading->collectives.size;
    int error = read_collectives(&reading->collectives, run, rank);
    if (error || reading->collectives.size == before)
        return error;
    ranks_add(&reading->traced, rank);

    struct buffer header = {0};
    struct json_span group;
    if (!run_header(run, rank, &header)) {
        struct json_span info = json_find(json_in_buffer(&header), "distributedInfo");
        for (struct json_walk walk = json_walk_array(json_find(info, "pg_config"));
             json_next_element(&walk, &group);)
            add_group(reading, json_find(group, "ranks"));
    }
    buffer_free(&header);
    return 0;
}

/* One rank's part of a series. */
struct series_row {
    struct kineto_collective *items;
    size_t count;
};

static struct series_row next_row(struct kineto_collective *first,
                                  const struct kineto_collective *end)
{
    struct series_row row = {.items = first};
    while (first + row.count < end && first[row.count].rank == first->rank)
        row.count++;
    return row;
}

/*
 * Where `row` lies within the longer `whole`, if its trace was cut or started late. Ranks leave a
 * collective together, so it is where the gaps between the ends agree best. That needs no common
 * clock, which only decides among gaps that are alike.
 */
static size_t find_shift(struct series_row row, struct series_row whole)
{
    size_t best = 0;
    double least = 0;
    for (size_t shift = 0; shift <= MIN(whole.count - row.count, SHIFT_LIMIT); shift++) {
        double offset = (double)(row.items[0].end - whole.items[shift].end);
        double misfit = MIN(fabs(offset), SECOND) / 1000;
        for (size_t i = 1; i < row.count; i++)
            misfit += fabs((double)(row.items[i].end - whole.items[shift + i].end) - offset);
        if (!shift || misfit < least) {
            least = misfit;
            best = shift;
        }
    }
    return best;
}

/* Numbers the collectives of one series, unless the backend has. */
static void number_series(struct kineto_collective *first, const struct kineto_collective *end)
{
    struct series_row whole = {0}, row;
    bool is_numbered = true;
    for (const struct kineto_collective *each = first; each < end; each++)
        is_numbered &= each->sequence > 0;
    if (is_numbered)
        return;
    for (struct kineto_collective *next = first; next < end; next += row.count)
        if ((row = next_row(next, end)).count > whole.count)
            whole = row;
    for (struct kineto_collective *next = first; next < end; next += row.count) {
        row = next_row(next, end);
        size_t shift = find_shift(row, whole);
        for (size_t i = 0; i < row.count; i++)
            row.items[i].sequence = (int64_t)(shift + i);
    }
}

/* Gloo runs a group's collectives on several threads. The time that they share counts once. */
static void remove_overlaps(struct kineto_collective *first, const struct kineto_collective *end)
{
    int64_t covered = 0;
    for (struct kineto_collective *each = first; each < end; each++) {
        if (each > first && each[-1].rank != each->rank)
            covered = 0;
        each->start = MIN(MAX(each->start, covered), each->end);
        covered = MAX(covered, each->end);
    }
}

static void arrive(struct kineto_reading *reading, const struct kineto_collective *collective,
                   uint64_t group)
{
    struct timings_arrival arrival = {
        .group = table_key(&group, sizeof(group), collective->series),
        .sequence = (uint64_t)collective->sequence,
        .rank = collective->rank,
        .cycle = collective->cycle,
        .start = collective->start,
        .duration = collective->end - collective->start,
    };
    buffer_append(&reading->job->timings.arrivals, &arrival, sizeof(arrival));
    uint64_t key = table_key(&arrival.sequence, sizeof(arrival.sequence), arrival.group);
    struct parts *parts = TABLE_ADD(&reading->parts, struct parts, key);
    reading->compared += parts && ++parts->count == 2;
}

static struct kineto_collective *find_part(const struct kineto_reading *reading,
                                           struct kineto_collective like, int rank)
{
    like.rank = rank;
    size_t place = sorted_find(&reading->collectives, sizeof(like), &like, compare_by_sequence);
    struct kineto_collective *found =
        BUFFER_ITEMS(&reading->collectives, struct kineto_collective) + place;
    bool exists = place < BUFFER_COUNT(&reading->collectives, struct kineto_collective) &&
                  !compare_by_sequence(found, &like);
    return exists && !found->names_group ? found : NULL;
}

/*
 * Gives `group` its members' collectives with the number of `like`, if at some moment all were in
 * them. No other group can then take them.
 */
static void claim(struct kineto_reading *reading, const struct listed_group *group,
                  struct kineto_collective like)
{
    const int *ranks = BUFFER_ITEMS(&group->ranks, int);
    int64_t last_start = 0, first_end = INT64_MAX;
    for (size_t i = 0; i < BUFFER_COUNT(&group->ranks, int); i++) {
        const struct kineto_collective *part = find_part(reading, like, ranks[i]);
        if (!part && ranks_contain(&reading->traced, ranks[i]))
            return;
        last_start = part ? MAX(last_start, part->start) : last_start;
        first_end = part ? MIN(first_end, part->end) : first_end;
    }
    if (last_start - first_end > CLOCK_TOLERANCE)
        return;
    for (size_t i = 0; i < BUFFER_COUNT(&group->ranks, int); i++) {
        struct kineto_collective *part = find_part(reading, like, ranks[i]);
        if (part) {
            arrive(reading, part, group->key);
            part->names_group = true;
        }
    }
}

static void match(struct kineto_reading *reading)
{
    struct kineto_collective *all = BUFFER_ITEMS(&reading->collectives, struct kineto_collective);
    size_t count = BUFFER_COUNT(&reading->collectives, struct kineto_collective);
    sorted_sort(&reading->collectives, sizeof(*all), compare_by_time);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && all[end].series == all[first].series)
            end++;
        number_series(all + first, all + end);
        remove_overlaps(all + first, all + end);
    }
    sorted_sort(&reading->collectives, sizeof(*all), compare_by_sequence);
    sorted_sort(&reading->groups, sizeof(struct listed_group), compare_groups);

    size_t groups = BUFFER_COUNT(&reading->groups, struct listed_group);
    for (size_t i = 0; i < count; i++)
        if (all[i].names_group || groups <= 1)
            arrive(reading, &all[i], 0);
    for (size_t i = 0; i < count && groups > 1; i++)
        if (!i || all[i].series != all[i - 1].series || all[i].sequence != all[i - 1].sequence)
            for (size_t j = 0; j < groups; j++)
                claim(reading, BUFFER_ITEMS(&reading->groups, struct listed_group) + j, all[i]);
}

static void conclude(struct kineto_reading *reading)
{
    struct job *job = reading->job;
    struct ranks all = {0}, unseen = {0};
    ranks_add_range(&all, (struct rank_range){0, MAX(job->size, 1) - 1});
    ranks_add_difference(&unseen, &all, &reading->traced);

    job->otherwise = (struct conclusion){
        .verdict = VERDICT_UNKNOWN,
        .headline = reading->collectives.size
                        ? "too few collectives are in the traces of two ranks or more"
                        : "the traces hold no gloo collectives and no NCCL kernels",
        .advice =
            "for a slow rank, profile three steps or more on every rank, with "
            "ProfilerActivity.CUDA for NCCL; for a hang, run the job under rankfs-run, or "
            "collect Flight Recorder dumps (TORCH_FR_BUFFER_SIZE, TORCH_NCCL_DUMP_ON_TIMEOUT)",
    };
    if (reading->compared >= LEAST_COMPARED) {
        job->otherwise.headline =
            texts_format(job->texts, "none of %zu ranks keeps arriving last, over %d collectives",
                         ranks_count(&reading->traced), reading->compared);
        if (!ranks_count(&unseen))
            job->otherwise = (struct conclusion){VERDICT_OK, job->otherwise.headline, NULL};
    }
    if (reading->collectives.size)
        job_note(job, &unseen,
                 ranks_word(&unseen, "has no trace with collectives, and could not be judged",
                            "have no trace with collectives, and could not be judged"));
    ranks_free(&all);
    ranks_free(&unseen);
}

int kineto_read(struct job *job, struct run *run)
{
    struct kineto_reading reading = {.job = job};
    struct buffer files = {0};
    job->size = run_ranks(run, &files);
    int error = MIN(job->size, 0);
    for (size_t i = 0; i < BUFFER_COUNT(&files, int) && !error; i++) {
        int rank = BUFFER_ITEMS(&files, int)[i];
        struct job_member *member = job_add_member(job, rank);
        if (member)
            member->state = RANK_COMPLETE;
        error = read_rank(&reading, run, rank);
    }
    if (!error) {
        match(&reading);
        conclude(&reading);
        error = buffer_error(&reading.groups) ?: buffer_error(&reading.parts.slots);
    }

    for (size_t i = 0; i < BUFFER_COUNT(&reading.groups, struct listed_group); i++)
        buffer_free(&BUFFER_ITEMS(&reading.groups, struct listed_group)[i].ranks);
    buffer_free(&reading.groups);
    table_free(&reading.known_groups);
    table_free(&reading.parts);
    ranks_free(&reading.traced);
    buffer_free(&reading.collectives);
    buffer_free(&files);
    return error;
}
