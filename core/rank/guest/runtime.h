/*
 * What librankfs offers the modules of runtimes beyond rankfs.h.
 *
 * All are built from one tree, so this is no stable interface; its symbols have a version node of
 * their own. Sharing the library lets a program add its own events to its runtime's trace.
 */
#pragma once

#include <rankfs.h>

#include "protocol/steps.h"
#include "store/snapshot.h"
#include "store/ticks.h"

/* What the helper thread learns from a quick look at a runtime, 12 to 100 times a second. */
struct activity {
    bool waiting;       /* some thread is blocked or polling */
    bool awaits_device; /* a GPU has one of its operations, and its threads may spin for that */
    bool is_outside;    /* it has yet to start its runtime, or has finished it */
    uint64_t progress;  /* changes whenever something completes */
    uint64_t version;   /* changes whenever a snapshot would, ages apart */
    uint64_t totals;    /* changes when only the profile would; most observers leave it at 0 */

    /* For the rank's times. An observer that leaves `working_since` at 0 may still add to them. */
    uint64_t calls;         /* how many have ended, without empty polls */
    uint64_t waited;        /* ticks, over all threads, with the waits under way */
    bool untimed;           /* `waited` lacks some waits, as those of a GPU or at level 0 */
    bool timed_afterwards;  /* `waited` gets some waits only when they are over */
    uint64_t working_since; /* in ticks: when the runtime had started, or 0 */
    uint64_t working_until; /* when it began to end, or 0 */
};

/*
 * A runtime's side of stall detection. All calls come from the helper thread while the program
 * runs on, so they may not call the runtime or wait for a thread that is inside it. `scale->ticks`
 * is now.
 */
struct observer {
    struct activity (*look)(const struct tick_scale *scale);

    /* Adds its rows, or is NULL. If it returns false, as they changed, it gets a new snapshot. */
    bool (*describe)(struct snapshot *snapshot, const struct tick_scale *scale);

    /*
     * Appends, as ints, the threads whose use of the processor is no computing: those that wait in
     * a call, and the runtime's own. It may be NULL.
     */
    void (*list_waiting)(struct buffer *tids, const struct tick_scale *scale);

    /*
     * Adds its totals, stretches and traffic; it may be NULL. `profile` is always the same one and
     * keeps its text and sites, so references to them may be remembered.
     */
    void (*profile)(struct snapshot *profile, const struct tick_scale *scale);

    /*
     * Drops an earlier trace's totals and times; it may be NULL. This one call comes from the
     * thread that opens a trace, before there is a helper.
     */
    void (*clear)(void);

    /* Is called on the thread that asks the process to exit, and as it does; it may be NULL. */
    void (*note_exit)(void);
};

/* At most 15 bytes, and only NULs after them. */
union short_name {
    char text[16];
    uint64_t words[2];
};

#pragma GCC visibility push(default)

/* Set by the first open. */
extern bool rankfs_runtime_uses_tsc;

/* The time in ticks at the helper's last look: enough for an age, at the cost of a load. */
extern _Atomic uint64_t rankfs_runtime_recent_ticks;

/* All runtimes write it, and rankfs-run reads it. */
extern struct step_log rankfs_runtime_steps;

/*
 * Opens the trace as rankfs_open(NULL, rank, size) does, or joins the one that is open.
 * It ends when all have closed it; under rankfs-run, only when the process then exits or opens
 * another. `observer` and all it reads must last as long as the process.
 */
int rankfs_runtime_open(int rank, int size, const struct observer *observer);
int rankfs_runtime_close(void);

/*
 * A closed trace follows the process to its exit. This ends it now, for a runtime that starts anew.
 */
void rankfs_runtime_end_run(void);

/* The rank and size that mpirun or srun gives. False if neither started the process. */
bool rankfs_runtime_launcher(int *rank, int *size);

/*
 * Says, before the trace is opened, where the job's ranks meet: "HOST:PORT" or the path of a file,
 * or NULL if that is unknown. It tells apart jobs that start their own ranks, with no launcher.
 */
void rankfs_runtime_set_rendezvous(const char *address);

/* For rankfs-run, which opens the trace of a rank that cannot: see process_describe_another. */
void rankfs_runtime_describe_another(int pid);

/*
 * These two are for that other process, while it has yet to start its runtime. The first looks at
 * it, `gap` after the last time, and returns for how long it has not computed. The second opens a
 * provisional trace for it, which carries on from there, and which nothing closes.
 */
struct early_claim;
int64_t rankfs_runtime_watch_early(int64_t gap, int64_t timeout);
int rankfs_runtime_open_early(const struct early_claim *claim);

/* Whether the process of mpirun's that started the rank has gone. It is safe in a handler. */
bool rankfs_runtime_is_orphaned(void);

/* Publishes a snapshot now, and returns when it is written or storage is found to hang. */
void rankfs_runtime_publish(void);

/* rankfs_define with a category. */
rankfs_type rankfs_runtime_define(const char *name, const char *category, const char *fields);

/*
 * A B event at `ticks`. If the type's only string is values[name], and is the text of a short_name,
 * it is copied in whole words, in a fraction of the time. Else `name` is RUNTIME_NO_NAME.
 */
#define RUNTIME_NO_NAME UINT32_MAX
void rankfs_runtime_begin_at(rankfs_type type, const rankfs_value *values, uint32_t name,
                             uint64_t ticks);

/* An E event with args. `type` has the name of the B event's type, and fields of its own. */
void rankfs_runtime_end_at(rankfs_type type, const rankfs_value *values, uint64_t ticks);

/*
 * Those two for a type with just these fields, in half the instructions: a receive's end and the
 * next send's beginning delay the peer. `comm` is the text of a short_name.
 */
void rankfs_runtime_begin_message(rankfs_type type, uint64_t ticks, int64_t peer, int64_t tag,
                                  int64_t bytes, const char *comm);
void rankfs_runtime_end_message(rankfs_type type, uint64_t ticks, int64_t peer, int64_t tag,
                                int64_t bytes);

#pragma GCC visibility pop

static inline uint64_t runtime_ticks(void)
{
    return ticks_read(rankfs_runtime_uses_tsc);
}
