/* Finds the threads of a rank and of the processes below it, and samples them in turn. */
#pragma once

#include <sys/queue.h>

#include "sampling/thread.h"

/* Times are on the monotonic clock. */
struct family_thread {
    struct sampled_thread sampled;
    bool is_active; /* it has turns at ticks; the others are looked at only in reviews */
    bool is_busy;   /* it has lately wanted a processor for a quarter of the time */
    int64_t wanted_at_review, wanted_before_lately;
};

struct family_process {
    LIST_ENTRY(family_process) link;
    struct sampled_home home;
    struct buffer threads; /* of struct family_thread */
    bool has_ended, is_unreadable;
    long thread_count; /* as the kernel gave it at the last update */
    int64_t opened_at, updated_at, update_cost;
};

/* Set up `intake`, and zero the rest. */
struct family {
    struct sample_intake intake;
    pid_t main_tid; /* SAMPLE_MAIN, as the rank numbers it; else its first thread is */

    struct family_process *rank;
    LIST_HEAD(, family_process) processes; /* with the rank */
    size_t next_turn;
    int64_t reviewed_at, lately_since, children_listed_at;

    uint32_t most_threads, most_busy_threads, most_loaders;
};

/* Fails only if memory has run out. */
int family_open(struct family *family, pid_t pid);
void family_close(struct family *family);

/* Counts and samples the main thread, and a few others that are active. It waits for none. */
void family_tick(struct family *family);

/* Takes the samples that have come. Returns whether one that is urgent is still awaited. */
bool family_collect(struct family *family);

/* Finds new threads and processes, and counts the time of all. `rank` is fresh. */
void family_review(struct family *family, const struct proc_stat *rank);

/*
 * Closes the processes that have ended, once every sample that was taken has been named. With
 * `forgets_code`, the threads let go of their numbers in struct sampled_code.
 */
void family_tidy(struct family *family, bool forgets_code);

/* NULL past the last. */
static inline struct family_thread *family_thread_at(const struct family_process *process,
                                                     size_t index)
{
    return index < BUFFER_COUNT(&process->threads, struct family_thread)
               ? &BUFFER_ITEMS(&process->threads, struct family_thread)[index]
               : NULL;
}
