/*
 * Watches the rank for stalls. It writes the rank's snapshots and dumps, and tells rankfs-run when
 * to take its stacks.
 */
#pragma once

#include "rank/log/trace.h"
#include "rank/watch/progress.h"
#include "store/dumps.h"

/* Only the helper uses it. Set the first group of fields, and zero the rest. */
struct watch {
    struct trace *trace;
    struct dump_file dumps;
    size_t snapshot_limit; /* see struct snapshot */
    int channel;           /* to rankfs-run, or -1 */

    /* The helper keeps these up to date. */
    bool dump_requested;
    uint64_t events; /* changes whenever the rank records one */

    bool wants_events; /* something has happened that the recent events may explain */

    struct progress progress;
    int64_t last_look; /* times are the trace's uptime */
    bool stall_dumped;
    int64_t dump_retry_at; /* after one could not be written */
    int64_t overdue_told_at;
    bool ended;

    /* When stacks were last taken of a rank that has made no call since; else zeros. */
    int64_t stacks_since_call;
    bool stacks_idle;

    bool has_published;
    uint64_t published_version, published_totals;
    int64_t published_at;
    int64_t snapshot_cost; /* the processor time that the last one took */
};

/* Looks at the rank, and dumps if it has stalled or was asked to. */
void watch_look(struct watch *watch, const struct tick_scale *scale, int64_t now);

/* Whether what is published would now mislead a diagnosis, and cannot wait for a heartbeat. */
bool watch_has_news(const struct watch *watch, int64_t now);

/* Brings the snapshot and the heartbeat's part about waiting up to date. `insist` ignores cost. */
void watch_publish(struct watch *watch, const struct tick_scale *scale, int64_t now, bool insist);

/*
 * The hung job is being ended. From now on the rank is published as it is at this moment, so that
 * the deaths of its peers do not change the diagnosis.
 */
void watch_end(struct watch *watch);

/* For fork. A snapshot takes the loader's lock, which a child would find held for ever. */
void watch_pause(void);
void watch_resume(void);
