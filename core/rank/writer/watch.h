/* Watches the rank for stalls, and writes its snapshots and dumps. */
#pragma once

#include "rank/writer/dumps.h"
#include "rank/writer/runtime.h"

/* Only the helper uses it. Set the first group of fields, and zero the rest. */
struct watch {
    struct trace *trace;
    const struct observer *runtime; /* or NULL */
    struct dump_file dumps;

    bool dump_requested;
    struct activity last;
    int64_t last_look; /* times are the trace's uptime */
    int64_t waited;    /* with no progress */
    int64_t still;     /* with no progress and no change */
    bool dumped;       /* in this stall */
    int64_t retry_at;  /* after a dump could not be written */

    bool has_published;
    uint64_t published_version;
    int64_t published_at;
    int64_t cost; /* processor time that the last snapshot took */
};

/* Looks at the rank, and dumps if it has stalled or was asked to. */
void watch_look(struct watch *watch, const struct tick_scale *scale, int64_t now);

/* Whether what is published would now mislead a diagnosis, and cannot wait for a heartbeat. */
bool watch_has_news(const struct watch *watch, int64_t now);

/* Brings the snapshot and the heartbeat's part about waiting up to date. `insist` ignores cost. */
void watch_publish(struct watch *watch, const struct tick_scale *scale, int64_t now, bool insist);

/* For fork. A snapshot takes the loader's lock, which a child would find held for ever. */
void watch_pause(void);
void watch_resume(void);
