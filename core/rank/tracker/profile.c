#include "rank/tracker/profile.h"

#include "base/sorted.h"
#include "rank/tracker/state.h"
#include "rank/tracker/thread.h"

/* About what a total takes in a snapshot, with its site. */
#define ROW_BYTES 64

/* Few stretches hold nearly all the time, so they get less of the room. */
#define STRETCH_ROW_LIMIT 64
#define TOTALS_PER_STRETCH 8

/* A row of the profile, before it is given its name and site. */
struct summed_total {
    uint64_t key;
    struct total *first; /* of the totals that are in it */
    struct snapshot_total row;
};

static uint64_t ticks_so_far(const struct call *call, uint64_t now)
{
    return READ_ONCE(call->level) ? ticks_since(READ_ONCE(call->start.ticks), now) : 0;
}

/* The time since a polling thread's last poll, which its next will add to the totals. */
static uint64_t pause_so_far(const struct thread *thread, uint64_t now)
{
    bool counts = thread->polling && READ_ONCE(thread->poll_loop.number) &&
                  READ_ONCE(rankfs_trace_level) && !READ_ONCE(thread->poll_loop.computes) &&
                  !thread_innermost_call(thread);
    return counts ? ticks_since(READ_ONCE(thread->poll_loop.counted_until), now) : 0;
}

void profile_look(struct activity *activity, const struct tick_scale *scale)
{
    for (const struct thread *thread = threads; thread; thread = thread->next) {
        activity->calls += READ_ONCE(thread->calls_ended);
        activity->waited += READ_ONCE(thread->waited);
        activity->waited += pause_so_far(thread, scale->ticks);
        if (thread_innermost_call(thread) && READ_ONCE(thread->calls[0].type)->waits)
            activity->waited += ticks_so_far(&thread->calls[0], scale->ticks);
    }
    activity->working_since = READ_ONCE(state.working_since);
    activity->working_until = READ_ONCE(state.working_until);
}

static void read_total(struct buffer *sums, const struct tick_scale *scale,
                       const struct thread *thread, struct total *total)
{
    struct snapshot_total row = {.count = READ_ONCE(total->count),
                                 .bytes = READ_ONCE(total->bytes)};
    uint64_t ticks = READ_ONCE(total->ticks);
    bool untimed = READ_ONCE(total->untimed);
    for (const struct call *call = thread_innermost_call(thread); call; call = call->outer) {
        if (READ_ONCE(call->total) == total) {
            row.under_way++;
            ticks += ticks_so_far(call, scale->ticks);
            untimed |= !READ_ONCE(call->level);
        }
    }
    uint64_t pause =
        READ_ONCE(thread->poll_loop.last_total) == total ? pause_so_far(thread, scale->ticks) : 0;
    row.under_way += pause != 0;
    if (!row.count && !ticks && !row.under_way)
        return;

    row.time = ticks_between(scale, 0, ticks + pause);
    row.flags = (total->type->waits ? SNAPSHOT_WAITS : 0) | (untimed ? SNAPSHOT_UNTIMED : 0) |
                (READ_ONCE(total->sized) ? SNAPSHOT_SIZED : 0) |
                (total->is_rest ? SNAPSHOT_REST : 0);
    buffer_append(sums, &(struct summed_total){total->entry.key, total, row},
                  sizeof(struct summed_total));
}

static int compare_keys(const void *left, const void *right)
{
    const struct summed_total *a = left, *b = right;
    return COMPARE(a->key, b->key);
}

/* Leaves one sum for each key. */
static void merge_sums(struct buffer *sums)
{
    sorted_sort(sums, sizeof(struct summed_total), compare_keys);
    struct summed_total *all = BUFFER_ITEMS(sums, struct summed_total);
    size_t kept = 0;
    for (size_t i = 0; i < BUFFER_COUNT(sums, struct summed_total); i++) {
        if (!kept || all[kept - 1].key != all[i].key) {
            all[kept++] = all[i];
            continue;
        }
        struct snapshot_total *sum = &all[kept - 1].row;
        sum->flags |= all[i].row.flags;
        sum->under_way += all[i].row.under_way;
        sum->count += all[i].row.count;
        sum->bytes += all[i].row.bytes;
        sum->time += all[i].row.time;
    }
    sums->size = kept * sizeof(*all);
}

/* A call that has not returned goes first, since its time grows after it is published. */
static int compare_costs(const void *left, const void *right)
{
    const struct snapshot_total *a = &((const struct summed_total *)left)->row;
    const struct snapshot_total *b = &((const struct summed_total *)right)->row;
    return COMPARE(!a->under_way, !b->under_way)
               ?: COMPARE(b->time, a->time) ?: COMPARE(b->count, a->count);
}

/* Past the `limit` costliest, leaves one sum for each call. */
static void keep_costliest(struct buffer *sums, size_t limit)
{
    if (BUFFER_COUNT(sums, struct summed_total) <= limit)
        return;
    sorted_sort(sums, sizeof(struct summed_total), compare_costs);
    for (size_t i = limit; i < BUFFER_COUNT(sums, struct summed_total); i++) {
        struct summed_total *sum = &BUFFER_ITEMS(sums, struct summed_total)[i];
        sum->key = (uintptr_t)sum->first->type;
        sum->row.flags |= SNAPSHOT_REST;
    }
    merge_sums(sums);
}

static uint32_t describe_call(struct snapshot *profile, struct total *total)
{
    return total->name = total->name ?: snapshot_add_text(profile, total->type->name);
}

static uint32_t describe_site(struct snapshot *profile, struct site *site)
{
    return site ? site->profile_row = site->profile_row ?: site_describe(site, profile) : 0;
}

static void add_totals(struct snapshot *profile, const struct tick_scale *scale, size_t limit)
{
    struct buffer sums = {0};
    for (const struct thread *thread = threads; thread; thread = thread->next)
        for (struct total *total = thread->totals.newest; total; total = total->next)
            read_total(&sums, scale, thread, total);
    merge_sums(&sums);
    keep_costliest(&sums, limit);

    for (size_t i = 0; i < BUFFER_COUNT(&sums, struct summed_total); i++) {
        struct summed_total *sum = &BUFFER_ITEMS(&sums, struct summed_total)[i];
        sum->row.call = describe_call(profile, sum->first);
        sum->row.site =
            sum->row.flags & SNAPSHOT_REST ? 0 : describe_site(profile, sum->first->site);
        snapshot_add(profile, SNAPSHOT_TOTALS, &sum->row);
    }
    profile->tables[SNAPSHOT_TOTALS].failed |= sums.failed;
    buffer_free(&sums);
}

/* A row of the stretches, before it is given its names and sites. */
struct summed_stretch {
    struct total *from, *to;
    struct snapshot_stretch row;
};

static struct snapshot_steps read_steps(const struct step_sums *sums,
                                        const struct tick_scale *scale)
{
    return (struct snapshot_steps){READ_ONCE(sums->count),
                                   ticks_between(scale, 0, READ_ONCE(sums->work)),
                                   ticks_between(scale, 0, READ_ONCE(sums->waited))};
}

static void read_stretches(struct buffer *sums, const struct thread *thread,
                           const struct tick_scale *scale)
{
    for (const struct stretch *each = thread->stretches.newest; each; each = each->next) {
        struct snapshot_stretch row = {
            .count = READ_ONCE(each->count),
            .time = ticks_between(scale, 0, READ_ONCE(each->ticks)),
            .short_waits = read_steps(&each->short_waits, scale),
            .long_waits = read_steps(&each->long_waits, scale),
            .turns = READ_ONCE(each->turns),
            .is_sampled = READ_ONCE(thread->stretches.sampled) == each,
        };
        if (row.count)
            buffer_append(sums, &(struct summed_stretch){each->from, each->to, row},
                          sizeof(struct summed_stretch));
    }

    /* The one under way, or that led up to the call under way. */
    struct summed_stretch last = {.from = READ_ONCE(thread->stretches.from), .row.count = 1};
    struct stretch_mark start = {READ_ONCE(thread->stretches.start.ticks),
                                 READ_ONCE(thread->stretches.start.waited)};
    struct stretch_mark end = {scale->ticks,
                               READ_ONCE(thread->waited) + pause_so_far(thread, scale->ticks)};
    if (thread_innermost_call(thread)) {
        last.to = READ_ONCE(thread->calls[0].total);
        end.ticks = READ_ONCE(thread->calls[0].start.ticks);
    }
    last.row.time = ticks_between(scale, 0, ticks_worked(start, end));
    if (last.from && (last.to || !READ_ONCE(state.working_until)))
        buffer_append(sums, &last, sizeof(last));
}

static int compare_stretches(const void *left, const void *right)
{
    const struct summed_stretch *a = left, *b = right;
    return COMPARE(b->row.time, a->row.time);
}

/* The stretches of several threads would cover the same time. */
static const struct thread *busiest_thread(void)
{
    const struct thread *busiest = threads;
    for (const struct thread *thread = busiest; thread; thread = thread->next)
        if (READ_ONCE(thread->calls_ended) >= READ_ONCE(busiest->calls_ended))
            busiest = thread;
    return busiest;
}

static void add_stretches(struct snapshot *profile, const struct tick_scale *scale, size_t limit)
{
    struct buffer sums = {0};
    if (threads)
        read_stretches(&sums, busiest_thread(), scale);
    sorted_sort(&sums, sizeof(struct summed_stretch), compare_stretches);

    struct snapshot_stretch rest = {0};
    for (size_t i = 0; i < BUFFER_COUNT(&sums, struct summed_stretch); i++) {
        struct summed_stretch *sum = &BUFFER_ITEMS(&sums, struct summed_stretch)[i];
        if (i >= limit || !sum->from) {
            rest.count += sum->row.count;
            rest.time += sum->row.time;
            continue;
        }
        sum->row.from_call = describe_call(profile, sum->from);
        sum->row.from_site = describe_site(profile, sum->from->site);
        if (sum->to) {
            sum->row.to_call = describe_call(profile, sum->to);
            sum->row.to_site = describe_site(profile, sum->to->site);
        }
        snapshot_add(profile, SNAPSHOT_STRETCHES, &sum->row);
    }
    if (rest.count)
        snapshot_add(profile, SNAPSHOT_STRETCHES, &rest);
    profile->tables[SNAPSHOT_STRETCHES].failed |= sums.failed;
    buffer_free(&sums);
}

static void read_traffic(struct buffer *rows, struct snapshot *profile,
                         const struct tick_scale *scale, const struct traffic *traffic)
{
    const struct snapshot_traffic *sums = &traffic->sums;
    struct snapshot_traffic row = {
        .peer = sums->peer,
        .messages = READ_ONCE(sums->messages),
        .bytes = READ_ONCE(sums->bytes),
        .puts = READ_ONCE(sums->puts),
        .put_bytes = READ_ONCE(sums->put_bytes),
        .gets = READ_ONCE(sums->gets),
        .get_bytes = READ_ONCE(sums->get_bytes),
        .awaited = ticks_between(scale, 0, (uint64_t)READ_ONCE(sums->awaited)),
        .held = ticks_between(scale, 0, (uint64_t)READ_ONCE(sums->held)),
        .held_site = describe_site(profile, READ_ONCE(traffic->held_site)),
    };
    if (row.messages || row.puts || row.gets || row.awaited)
        buffer_append(rows, &row, sizeof(row));
}

static int compare_volumes(const void *left, const void *right)
{
    const struct snapshot_traffic *a = left, *b = right;
    return COMPARE(b->bytes + b->put_bytes + b->get_bytes, a->bytes + a->put_bytes + a->get_bytes)
               ?: COMPARE(b->messages + b->puts + b->gets, a->messages + a->puts + a->gets);
}

static void add_traffic(struct snapshot *profile, const struct tick_scale *scale, size_t limit)
{
    struct buffer rows = {0};
    for (const struct traffic *traffic = newest_traffic; traffic; traffic = traffic->next)
        read_traffic(&rows, profile, scale, traffic);
    size_t count = BUFFER_COUNT(&rows, struct snapshot_traffic);
    if (count > limit)
        sorted_sort(&rows, sizeof(struct snapshot_traffic), compare_volumes);

    struct snapshot_traffic rest = {.peer = SNAPSHOT_UNKNOWN};
    for (size_t i = 0; i < count; i++) {
        const struct snapshot_traffic *row = &BUFFER_ITEMS(&rows, struct snapshot_traffic)[i];
        if (i < limit) {
            snapshot_add(profile, SNAPSHOT_TRAFFIC, row);
            continue;
        }
        rest.messages += row->messages;
        rest.bytes += row->bytes;
        rest.puts += row->puts;
        rest.put_bytes += row->put_bytes;
        rest.gets += row->gets;
        rest.get_bytes += row->get_bytes;
    }
    if (count > limit)
        snapshot_add(profile, SNAPSHOT_TRAFFIC, &rest);
    profile->tables[SNAPSHOT_TRAFFIC].failed |= rows.failed;
    buffer_free(&rows);
}

void profile_describe(struct snapshot *profile, const struct tick_scale *scale)
{
    size_t limit = MIN((profile->limit ?: SIZE_MAX) / ROW_BYTES, PROFILE_ROW_LIMIT);
    add_totals(profile, scale, limit);
    add_stretches(profile, scale, MIN(limit / TOTALS_PER_STRETCH, STRETCH_ROW_LIMIT));
    add_traffic(profile, scale, limit);
}

static void clear_thread(struct thread *thread)
{
    WRITE_ONCE(thread->waited, 0);
    WRITE_ONCE(thread->calls_ended, 0);
    stretches_clear(&thread->stretches);
    for (struct total *total = thread->totals.newest; total; total = total->next) {
        WRITE_ONCE(total->count, 0);
        WRITE_ONCE(total->ticks, 0);
        WRITE_ONCE(total->bytes, 0);
        WRITE_ONCE(total->untimed, false);
    }
}

void profile_clear(void)
{
    state_lock();
    if (state.working_until) {
        state.working_since = state.working_until = 0;
        state.untimed = false;
        for (struct thread *thread = threads; thread; thread = thread->next)
            clear_thread(thread);
        for (struct traffic *traffic = newest_traffic; traffic; traffic = traffic->next)
            traffic->sums = (struct snapshot_traffic){.peer = traffic->sums.peer};
    }
    state_unlock();
}
