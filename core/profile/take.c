#include "profile/take.h"

#include "formats/native/pass.h"
#include "profile/from_events.h"
#include "stacks/sites.h"

/* A trace may hold any numbers. Two times up to this can be added. */
#define TIME_LIMIT (INT64_MAX / 2)

static int64_t clamp_time(double time)
{
    return time < (double)TIME_LIMIT ? (int64_t)MAX(time, 0) : TIME_LIMIT;
}

static int64_t sum_times(int64_t time, int64_t more)
{
    return MIN(MAX(time, 0), TIME_LIMIT) + more;
}

int64_t profile_time_since_taken(const struct observation *seen, const struct snapshot_times *times)
{
    return times->running ? clamp_time((double)((__int128)seen->heartbeat.time - times->taken)) : 0;
}

static void add_total(struct profile *profile, const char *name, const struct place *place,
                      const struct snapshot_total *row, int64_t since_taken)
{
    struct profile_total total = {
        .count = row->count,
        .bytes =
            row->flags & SNAPSHOT_SIZED ? (int64_t)MIN(row->bytes, INT64_MAX) : PROFILE_UNKNOWN,
        .time = sum_times(row->time, clamp_time((double)since_taken * row->under_way)),
        .waits = row->flags & SNAPSHOT_WAITS,
    };
    if (row->flags & SNAPSHOT_UNTIMED)
        total.time = PROFILE_UNKNOWN;
    profile_add_total(profile, profile_call_number(profile, name, place->site, place->function),
                      &total);
}

static void add_totals(struct profile *profile, const struct snapshot *totals, int64_t since_taken,
                       struct site_finder *finder, const struct site_origin *origin)
{
    const struct snapshot_total *row;
    for (uint32_t i = 1; (row = snapshot_row(totals, SNAPSHOT_TOTALS, i)); i++) {
        static const struct place rest = {.site = "other"};
        struct place place;
        site_place(finder, origin, totals, row->site, &place);
        add_total(profile, snapshot_text(totals, row->call),
                  row->flags & SNAPSHOT_REST ? &rest : &place, row, since_taken);
    }
}

static void add_pair(struct profile *profile, int from, int to, uint64_t messages, uint64_t bytes)
{
    if (messages)
        profile_add_pair(profile, &(struct profile_pair){from, to, messages, bytes});
}

static void add_traffic(struct profile *profile, int rank, const struct snapshot *totals)
{
    const struct snapshot_traffic *row;
    for (uint32_t i = 1; (row = snapshot_row(totals, SNAPSHOT_TRAFFIC, i)); i++) {
        int peer = row->peer >= 0 && row->peer < RANK_LIMIT ? row->peer : PROFILE_OTHER_PEERS;
        add_pair(profile, rank, peer, row->messages + row->puts, row->bytes + row->put_bytes);
        add_pair(profile, peer, rank, row->gets, row->get_bytes);
    }
}

/* Returns -ENODATA, adding nothing, if it has no totals. One `finder` names each site once. */
static int add_from_snapshot(struct profile *profile, struct run *run, const struct rank_look *look,
                             unsigned parts, struct site_finder *finder)
{
    const struct observation *seen = &look->seen;
    const struct snapshot_times *times = snapshot_row(look->snapshot, SNAPSHOT_TIMES, 1);

    /* A rank with spans of its own, and no runtime, has totals but does not time its waits. */
    const struct snapshot_times whole_trace = {.elapsed = seen->heartbeat.uptime, .untimed = 1};
    if (!times && snapshot_count(look->profile, SNAPSHOT_TOTALS))
        times = &whole_trace;
    if (look->error || !times)
        return look->error ?: -ENODATA;
    int64_t since_taken = profile_time_since_taken(seen, times);
    struct site_origin origin = {run, seen->host, seen->owner, seen->group};
    if (parts & PROFILE_CALLS)
        add_totals(profile, look->profile, since_taken, finder, &origin);
    if (parts & PROFILE_PAIRS)
        add_traffic(profile, look->rank, look->profile);
    int64_t waiting = sum_times(times->waiting, times->waiting_now ? since_taken : 0);
    profile_add_rank(profile, &(struct profile_rank){
                                  .rank = look->rank,
                                  .time = sum_times(times->elapsed, since_taken),
                                  .waiting = times->untimed ? PROFILE_UNKNOWN : waiting,
                              });
    return 0;
}

static int add_ranks(struct profile *profile, struct run *run, unsigned parts)
{
    struct buffer list = {0};
    struct ranks all = {0}, added = {0};
    struct site_finder finder = {0};
    int size = run_ranks(run, &list), error = MIN(size, 0);
    struct rank_pass pass = rank_pass_begin(run, &list, LOOK_AT_PROFILE);
    for (const struct rank_look *look; !error && (look = rank_pass_next(&pass));) {
        int rank = look->rank;
        size = MAX(size, rank + 1);
        if (run->format == FORMAT_RANKFS)
            error = add_from_snapshot(profile, run, look, parts, &finder);
        else
            error = profile_add_from_events(profile, run, rank, parts);
        if (!error)
            ranks_add(&added, rank);

        /* A rank that cannot be read is left out, and `status` says why. */
        if (error != -ENOMEM)
            error = 0;
    }
    error = rank_pass_end(&pass) ?: error;
    if (size > 0)
        ranks_add_range(&all, (struct rank_range){0, size - 1});
    ranks_add_difference(&profile->left_out, &all, &added);

    site_finder_close(&finder);
    ranks_free(&all);
    ranks_free(&added);
    buffer_free(&list);
    return error;
}

int profile_take(struct profile *profile, struct run *run, unsigned parts)
{
    int error = run ? add_ranks(profile, run, parts) : 0;
    return error ?: profile_finish(profile);
}
