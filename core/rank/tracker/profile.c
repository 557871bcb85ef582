#include "rank/tracker/profile.h"

#include "rank/tracker/state.h"
#include "rank/tracker/thread.h"

static uint64_t ticks_so_far(const struct call *call, uint64_t now)
{
    return PEEK(call->level) ? ticks_since(PEEK(call->start.ticks), now) : 0;
}

/* The time since a polling thread's last poll, which its next will add to the totals. */
static uint64_t pause_so_far(const struct thread *thread, uint64_t now)
{
    bool counts = thread->polling && PEEK(thread->streak.number) && PEEK(rankfs_trace_level) &&
                  !PEEK(thread->streak.computes) && !thread_innermost_call(thread);
    return counts ? ticks_since(PEEK(thread->streak.counted_until), now) : 0;
}

void profile_look(struct activity *activity, const struct tick_scale *scale)
{
    for (const struct thread *thread = threads; thread; thread = thread->next) {
        activity->calls += PEEK(thread->calls_ended);
        activity->waited += PEEK(thread->waited);
        activity->waited += pause_so_far(thread, scale->ticks);
        if (thread_innermost_call(thread) && PEEK(thread->calls[0].type)->waits)
            activity->waited += ticks_so_far(&thread->calls[0], scale->ticks);
    }
    activity->working_since = PEEK(state.working_since);
    activity->working_until = PEEK(state.working_until);
}

static void add_total(struct snapshot *profile, const struct tick_scale *scale,
                      const struct thread *thread, struct total *total)
{
    struct snapshot_total row = {.count = PEEK(total->count), .bytes = PEEK(total->bytes)};
    uint64_t ticks = PEEK(total->ticks);
    bool untimed = PEEK(total->untimed);
    for (const struct call *call = thread_innermost_call(thread); call; call = call->outer) {
        if (PEEK(call->total) == total) {
            row.under_way++;
            ticks += ticks_so_far(call, scale->ticks);
            untimed |= !PEEK(call->level);
        }
    }
    uint64_t pause =
        PEEK(thread->streak.last_total) == total ? pause_so_far(thread, scale->ticks) : 0;
    row.under_way += pause != 0;
    if (!row.count && !ticks && !row.under_way)
        return;

    if (!total->name)
        total->name = snapshot_add_text(profile, total->type->name);
    if (total->site && !total->site->profile_row)
        total->site->profile_row = site_describe(total->site, profile);
    row.call = total->name;
    row.site = total->site ? total->site->profile_row : 0;
    row.time = ticks_between(scale, 0, ticks + pause);
    row.flags = (total->type->waits ? SNAPSHOT_WAITS : 0) | (untimed ? SNAPSHOT_UNTIMED : 0) |
                (PEEK(total->sized) ? SNAPSHOT_SIZED : 0) | (total->is_rest ? SNAPSHOT_REST : 0);
    snapshot_add(profile, SNAPSHOT_TOTALS, &row);
}

static void add_traffic(struct snapshot *profile, const struct snapshot_traffic *sums)
{
    struct snapshot_traffic row = {
        .peer = sums->peer,
        .messages = PEEK(sums->messages),
        .bytes = PEEK(sums->bytes),
        .puts = PEEK(sums->puts),
        .put_bytes = PEEK(sums->put_bytes),
        .gets = PEEK(sums->gets),
        .get_bytes = PEEK(sums->get_bytes),
    };
    if (row.messages || row.puts || row.gets)
        snapshot_add(profile, SNAPSHOT_TRAFFIC, &row);
}

void profile_describe(struct snapshot *profile, const struct tick_scale *scale)
{
    for (const struct thread *thread = threads; thread; thread = thread->next)
        for (struct total *total = thread->totals.newest; total; total = total->next)
            add_total(profile, scale, thread, total);
    for (const struct traffic *traffic = newest_traffic; traffic; traffic = traffic->next)
        add_traffic(profile, &traffic->sums);
}

static void clear_thread(struct thread *thread)
{
    POKE(thread->waited, 0);
    POKE(thread->calls_ended, 0);
    for (struct total *total = thread->totals.newest; total; total = total->next) {
        POKE(total->count, 0);
        POKE(total->ticks, 0);
        POKE(total->bytes, 0);
        POKE(total->untimed, false);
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
