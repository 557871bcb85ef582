#include "rank/watch/runtimes.h"

#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "rank/api/recorder.h"
#include "rank/api/requests.h"
#include "rank/api/spans.h"
#include "rank/watch/lifetime.h"
#include "rank/watch/periods.h"

#define OBSERVER_LIMIT 8
#define OWN_OBSERVERS 3

static const struct observer *observers[OBSERVER_LIMIT] = {&requests_observer, &spans_observer,
                                                           &lifetime_observer};
static _Atomic size_t observer_count = OWN_OBSERVERS;

static struct periods periods;

struct step_log rankfs_runtime_steps;

/* Its text and sites are kept from one snapshot to the next, as finding a site is slow. */
static struct snapshot profile;

void runtimes_add(const struct observer *observer)
{
    for (size_t i = 0; i < observer_count; i++)
        if (observers[i] == observer)
            return;
    if (observer_count < OBSERVER_LIMIT) {
        observers[observer_count] = observer;
        observer_count++; /* pairs with the helper's loads: it sees the pointer */
    }
}

void runtimes_forget_after_fork(void)
{
    observer_count = OWN_OBSERVERS;
}

void runtimes_clear(void)
{
    periods = (struct periods){0};
    rankfs_runtime_steps.trace = (struct step_log_trace){.opener = (int32_t)syscall(SYS_gettid)};
    for (size_t i = 0; i < observer_count; i++)
        if (observers[i]->clear)
            observers[i]->clear();
}

void runtimes_note_exit(void)
{
    for (size_t i = 0; i < observer_count; i++)
        if (observers[i]->note_exit)
            observers[i]->note_exit();
}

void runtimes_note_level(int level)
{
    rankfs_runtime_steps.trace.is_at_level_0 = !level;
}

struct activity runtimes_look(const struct tick_scale *scale)
{
    /* The level is 0 while a trace closes, whatever it was. */
    if (recorder_is_open())
        runtimes_note_level(RANKFS_LEVEL());

    struct step_log_trace *trace = &rankfs_runtime_steps.trace;
    struct activity all = {.untimed = trace->is_at_level_0};
    bool working = false;
    for (size_t i = 0; i < observer_count; i++) {
        struct activity one = observers[i]->look(scale);
        all.waiting |= one.waiting;
        all.awaits_device |= one.awaits_device;
        all.is_outside |= one.is_outside;
        all.progress += one.progress;
        all.version += one.version;
        all.totals += one.totals;
        all.calls += one.calls;
        all.waited += one.waited;
        all.untimed |= one.untimed;
        all.timed_afterwards |= one.timed_afterwards;
        if (!one.working_since)
            continue;
        all.working_since = MIN(all.working_since ?: one.working_since, one.working_since);
        all.working_until = MAX(all.working_until, one.working_until);
        working |= !one.working_until;
    }
    if (working)
        all.working_until = 0;
    periods_advance(&periods, &all, scale);

    if (all.working_since && !trace->began)
        trace->began = time_now(CLOCK_MONOTONIC) - periods.times.elapsed;
    return all;
}

void runtimes_list_waiting(struct buffer *tids, const struct tick_scale *scale)
{
    for (size_t i = 0; i < observer_count; i++)
        if (observers[i]->list_waiting)
            observers[i]->list_waiting(tids, scale);
}

/* The program's own requests come last, after the rows of its runtimes. */
bool runtimes_describe(struct snapshot *snapshot, const struct tick_scale *scale)
{
    runtimes_look(scale);
    for (size_t i = observer_count; i--;)
        if (observers[i]->describe && !observers[i]->describe(snapshot, scale))
            return false;
    periods_describe(&periods, snapshot, scale);
    return true;
}

void runtimes_add_profile(struct snapshot *snapshot, const struct tick_scale *scale)
{
    profile.limit = snapshot->limit;
    profile.tables[SNAPSHOT_TOTALS].size = profile.tables[SNAPSHOT_TRAFFIC].size = 0;
    profile.tables[SNAPSHOT_STRETCHES].size = 0;
    for (size_t i = 0; i < observer_count; i++)
        if (observers[i]->profile)
            observers[i]->profile(&profile, scale);
    /* If memory has run out, the rank goes without a profile, but its hang is still diagnosed. */
    if (snapshot_add_profile(snapshot, &profile))
        buffer_free(&snapshot->tables[SNAPSHOT_PROFILE]);
}
