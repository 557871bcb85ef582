/*
 * Takes samples of one thread, and weighs them.
 *
 * The scheduler says exactly how long the thread has run, waited for a processor and slept. That
 * time is owed until a sample finds the thread in that state, and is then shared equally among a
 * batch of such samples. So the states are right even though the sampler, by taking a processor,
 * changes what it sees.
 *
 * A sample comes a little after it is asked for, and a rank that has waited for a processor inside
 * a call has mostly left the call by then. So the rank's own word, read at the asking, says whether
 * the time was in a call, and the sample says only where the rest was.
 *
 * Times are on the monotonic clock.
 */
#pragma once

#include "inspect/steps.h"
#include "sampling/code.h"
#include "sampling/tally.h"

/* A stack whose native frames may have no names yet. */
struct unnamed_stack {
    struct buffer entries; /* of uint32_t: numbers in struct sampled_code */
    enum sample_state state;
    bool collects_garbage;
    char doing[256];
};

struct taken_sample {
    struct weighed_sample weight;
    struct unnamed_stack stack;
    int64_t time;

    pid_t tid;
    bool is_asleep;
    int64_t looks; /* as in struct owed_time; 0 if it is to keep its own weight */
};

/* Evens out the weights of a buffer of those, within each thread's running and its sleep. */
void taken_samples_even_out(struct buffer *taken);

/* What all the threads of one rank share. Set the first group of fields, and zero the rest. */
struct sample_intake {
    struct sampled_code *code;
    bool is_traced;   /* so its calls are told by rankfs's own frames, and need no stacks */
    bool is_paused;   /* time is counted, and no samples are taken */
    int64_t interval; /* between ticks, about */
    const struct step_log_trace *trace;

    struct buffer taken; /* of struct taken_sample, for the caller to take away */
    const char *refusal; /* why running code has no native frames, or NULL */

    /* Since the opening. Of `used`, only the scheduler's four times are kept. */
    struct usage used;
    int64_t rankfs_running, children_running;
};

/* What a thread needs of its process. */
struct sampled_home {
    struct sample_intake *intake;
    struct inspection inspection;
    bool is_child;
    bool is_loader;    /* a worker of a DataLoader */
    bool needs_update; /* a stack could not be followed, perhaps as its mappings are old */
};

struct owed_time {
    int64_t since;
    int64_t time, ready; /* `ready` is part of `time` */
    int64_t looks;       /* the sum of the intervals of the ticks that have found that state */
};

struct sampled_thread {
    struct sampled_home *home;
    struct thread_view view;
    enum sample_role role; /* 0 if it is never sampled, being rankfs's or the runtime's */
    size_t slot;           /* the sampler's */
    uint64_t bit;          /* as in struct sampled_place */
    int schedule_file, call_file;

    struct proc_schedule schedule; /* as of `counted_at` */
    int64_t counted_at;
    int64_t woke_at; /* when it was last found to have run */
    int64_t wanted;  /* a processor, in all */
    struct owed_time running, asleep;
    struct owed_time outside; /* taken from `running`, and known to have been outside calls */
    unsigned misses;          /* samples for `outside` that have come too late, in a call */
    int64_t asked_at;         /* 0 unless a sample is awaited */

    struct thread_view waking;  /* its tid is 0 unless a sample of its waking is awaited */
    struct unnamed_stack sleep; /* where it was last found asleep; its `state` is 0 if nowhere */
    uint64_t sleep_turns;       /* while the scheduler's count stays at this, it is there still */
};

/* The caller sets `role`, `slot` and `bit` next. */
void sampled_thread_open(struct sampled_thread *thread, struct sampled_home *home,
                         const struct process_thread *found);
void sampled_thread_close(struct sampled_thread *thread);

/* Counts its time until now. */
void sampled_thread_count(struct sampled_thread *thread);

/* After that: takes a sample if it sleeps, and else asks for one. It does not wait. */
void sampled_thread_look(struct sampled_thread *thread);

/* Takes the sample that was asked for, if it has come. */
void sampled_thread_collect(struct sampled_thread *thread);

/* Whether that sample must be taken soon after it comes, to go with Python's frames. */
bool sampled_thread_is_urgent(const struct sampled_thread *thread);

/* Whether a thread that is not the main one is asleep in its work, and does not wait for work. */
bool sampled_thread_sleeps_at_work(const struct sampled_thread *thread);
