/* Matches collectives across the ranks' Kineto traces, which gives the model their timings. */
#include <math.h>

#include "base/sorted.h"
#include "base/table.h"
#include "diagnosis/inputs/inputs.h"
#include "diagnosis/inputs/kineto/kineto_events.h"
#include "json/walk.h"

#define LEAST_COMPARED 3

/* A trace that holds fewer collectives than another is tried at this many places within it. */
#define SHIFT_LIMIT 256

/* How far two hosts' clocks may differ for collectives to be told apart by them. */
#define CLOCK_TOLERANCE (5 * MILLISECOND)

struct listed_group {
    uint64_t key;
    struct buffer ranks; /* of int */
};

struct reading {
    struct ranks traced;       /* those in whose traces there are collectives */
    struct buffer collectives; /* of struct collective */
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
    const struct collective *a = left, *b = right;
    return COMPARE(a->series, b->series) ?: COMPARE(a->rank, b->rank)
           ?: COMPARE(a->start, b->start);
}

static int compare_by_sequence(const void *left, const void *right)
{
    const struct collective *a = left, *b = right;
    return COMPARE(a->series, b->series) ?: COMPARE(a->sequence, b->sequence)
           ?: COMPARE(a->rank, b->rank);
}

static int compare_groups(const void *left, const void *right)
{
    const struct listed_group *a = left, *b = right;
    return COMPARE(b->ranks.size, a->ranks.size) ?: COMPARE(a->key, b->key);
}

static void add_group(struct reading *reading, struct json_span list)
{
    struct listed_group group = {.key = table_key(list.data, list.size, 0)};
    if (TABLE_FIND(&reading->known_groups, uint64_t, group.key))
        return;
    TABLE_ADD(&reading->known_groups, uint64_t, group.key);
    struct json_span item;
    int64_t rank;
    for (struct json_walk walk = json_walk_array(list); json_next_element(&walk, &item);)
        if (json_integer(item, &rank) && rank >= 0 && rank < RANK_LIMIT)
            buffer_append(&group.ranks, &(int){(int)rank}, sizeof(int));
    size_t before = reading->groups.size;
    if (BUFFER_COUNT(&group.ranks, int) > 1)
        buffer_append(&reading->groups, &group, sizeof(group));
    if (reading->groups.size == before)
        buffer_free(&group.ranks);
}

static int read_rank(struct reading *reading, struct run *run, int rank)
{
    size_t before = reading->collectives.size;
    int error = kineto_events_read(&reading->collectives, run, rank);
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
struct row {
    struct collective *items;
    size_t count;
};

static struct row next_row(struct collective *first, const struct collective *end)
{
    struct row row = {.items = first};
    while (first + row.count < end && first[row.count].rank == first->rank)
        row.count++;
    return row;
}

/*
 * Where `row` lies within the longer `whole`, if its trace was cut or started late. Ranks leave a
 * collective together, so it is where the gaps between the ends agree best. That needs no common
 * clock, which only decides among gaps that are alike.
 */
static size_t find_shift(struct row row, struct row whole)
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
static void number_series(struct collective *first, const struct collective *end)
{
    struct row whole = {0}, row;
    bool is_numbered = true;
    for (const struct collective *each = first; each < end; each++)
        is_numbered &= each->sequence > 0;
    if (is_numbered)
        return;
    for (struct collective *next = first; next < end; next += row.count)
        if ((row = next_row(next, end)).count > whole.count)
            whole = row;
    for (struct collective *next = first; next < end; next += row.count) {
        row = next_row(next, end);
        size_t shift = find_shift(row, whole);
        for (size_t i = 0; i < row.count; i++)
            row.items[i].sequence = (int64_t)(shift + i);
    }
}

/* Gloo runs a group's collectives on several threads. The time that they share counts once. */
static void remove_overlaps(struct collective *first, const struct collective *end)
{
    int64_t covered = 0;
    for (struct collective *each = first; each < end; each++) {
        if (each > first && each[-1].rank != each->rank)
            covered = 0;
        each->start = MIN(MAX(each->start, covered), each->end);
        covered = MAX(covered, each->end);
    }
}

static void arrive(struct reading *reading, const struct collective *collective, uint64_t group)
{
    struct arrival arrival = {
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

static struct collective *find_part(const struct reading *reading, struct collective like, int rank)
{
    like.rank = rank;
    size_t place = sorted_find(&reading->collectives, sizeof(like), &like, compare_by_sequence);
    struct collective *found = BUFFER_ITEMS(&reading->collectives, struct collective) + place;
    bool exists = place < BUFFER_COUNT(&reading->collectives, struct collective) &&
                  !compare_by_sequence(found, &like);
    return exists && !found->names_group ? found : NULL;
}

/*
 * Gives `group` its members' collectives with the number of `like`, if at some moment all were in
 * them. No other group can then take them.
 */
static void claim(struct reading *reading, const struct listed_group *group, struct collective like)
{
    const int *ranks = BUFFER_ITEMS(&group->ranks, int);
    int64_t last_start = 0, first_end = INT64_MAX;
    for (size_t i = 0; i < BUFFER_COUNT(&group->ranks, int); i++) {
        const struct collective *part = find_part(reading, like, ranks[i]);
        if (!part && ranks_contain(&reading->traced, ranks[i]))
            return;
        last_start = part ? MAX(last_start, part->start) : last_start;
        first_end = part ? MIN(first_end, part->end) : first_end;
    }
    if (last_start - first_end > CLOCK_TOLERANCE)
        return;
    for (size_t i = 0; i < BUFFER_COUNT(&group->ranks, int); i++) {
        struct collective *part = find_part(reading, like, ranks[i]);
        if (part) {
            arrive(reading, part, group->key);
            part->names_group = true;
        }
    }
}

static void match(struct reading *reading)
{
    struct collective *all = BUFFER_ITEMS(&reading->collectives, struct collective);
    size_t count = BUFFER_COUNT(&reading->collectives, struct collective);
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

static void conclude(struct reading *reading)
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
    struct reading reading = {.job = job};
    struct buffer files = {0};
    job->size = run_ranks(run, &files);
    int error = MIN(job->size, 0);
    for (size_t i = 0; i < BUFFER_COUNT(&files, int) && !error; i++) {
        int rank = BUFFER_ITEMS(&files, int)[i];
        struct member *member = job_add_member(job, rank);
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
