#include "diagnosis/deaths.h"

#include <signal.h>

#include "base/sorted.h"

/* Like deaths that are this close are one event, such as a kill of every rank. */
#define SAME_MOMENT (50 * MILLISECOND)

enum manner {
    MANNER_UNSEEN,
    MANNER_OWN_FAULT,
    MANNER_EXIT,     /* which is also how MPI ends a rank that has lost its connection to another */
    MANNER_KILLED,   /* as by the kernel when memory runs out, or by anyone who picks it out */
    MANNER_LAUNCHER, /* by a signal to its rankfs-run, which is how a launcher ends a job */
};

struct record {
    size_t clock;
    int rank;
    int signal;
    enum manner manner;
    int64_t time;
};

static bool is_fault_signal(int signal)
{
    return signal == SIGSEGV || signal == SIGBUS || signal == SIGFPE || signal == SIGILL ||
           signal == SIGABRT || signal == SIGTRAP || signal == SIGSYS || signal == SIGXFSZ;
}

static enum manner manner_of(const struct member *member)
{
    const struct death *death = &member->seen.death;
    if (member->phase == SNAPSHOT_ABORTING)
        return MANNER_OWN_FAULT;
    if (death->forwarded)
        return MANNER_LAUNCHER;
    if (is_fault_signal(death->signal))
        return MANNER_OWN_FAULT;
    if (member->seen.exited || (death->time && !death->signal))
        return MANNER_EXIT;
    return death->time ? MANNER_KILLED : MANNER_UNSEEN;
}

/* A rank in MPI_Abort is killed along with the rest: what counts is when it published that. */
static int64_t time_of(const struct member *member)
{
    const struct observation *seen = &member->seen;
    return seen->death.time && member->phase != SNAPSHOT_ABORTING ? seen->death.time
                                                                  : seen->heartbeat_time;
}

static int compare_records(const void *left, const void *right)
{
    const struct record *a = left, *b = right;
    return COMPARE(a->clock, b->clock) ?: COMPARE(a->time, b->time);
}

/* Adds one host's earliest death, and those like it at that moment, to the set for its manner. */
static void add_earliest(struct ranks *by_manner, const struct record *records, size_t count)
{
    for (size_t i = 0; i < count && time_between(records->time, records[i].time) < SAME_MOMENT; i++)
        if (records[i].manner == records->manner && records[i].signal == records->signal)
            ranks_add(&by_manner[records->manner], records[i].rank);
}

static void choose_first(struct deaths *deaths, const struct job *job, struct buffer *list)
{
    sorted_sort(list, sizeof(struct record), compare_records);
    const struct record *records = BUFFER_ITEMS(list, struct record);
    size_t count = BUFFER_COUNT(list, struct record);
    struct ranks earliest[MANNER_LAUNCHER + 1] = {0};
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && records[end].clock == records[first].clock)
            end++;
        add_earliest(earliest, records + first, end - first);
    }

    size_t exits = 0;
    for (size_t i = 0; i < count; i++)
        exits += records[i].manner == MANNER_EXIT;
    bool faulted = ranks_count(&earliest[MANNER_OWN_FAULT]) > 0;
    ranks_add_all(&deaths->first, &earliest[faulted ? MANNER_OWN_FAULT : MANNER_EXIT]);
    /* Where every rank exits by itself, it is their launcher that has gone. */
    deaths->by_own_fault = faulted || (ranks_count(&deaths->first) && exits < (size_t)job->size);
    if (!faulted && ranks_count(&earliest[MANNER_KILLED]) == 1)
        ranks_add_all(&deaths->first, &earliest[MANNER_KILLED]);
    if (!ranks_count(&deaths->first) && job->live > 0) /* they died before those that still live */
        ranks_add_all(&deaths->first, &deaths->all);
    for (size_t i = 0; i < COUNT_OF(earliest); i++)
        ranks_free(&earliest[i]);
}

int deaths_find(struct deaths *deaths, const struct job *job)
{
    struct buffer list = {0};
    for (int rank = 0; rank < job->size; rank++) {
        const struct member *member = job_member(job, rank);
        if (member->seen.state != RANK_DEAD && member->phase != SNAPSHOT_ABORTING)
            continue;
        ranks_add(&deaths->all, rank);
        struct record record = {member->clock, rank, member->seen.death.signal, manner_of(member),
                                time_of(member)};
        if (record.manner != MANNER_UNSEEN)
            buffer_append(&list, &record, sizeof(record));
    }
    choose_first(deaths, job, &list);
    int error = buffer_error(&list) ?: buffer_error(&deaths->first.ranges);
    buffer_free(&list);
    return error;
}

void deaths_free(struct deaths *deaths)
{
    ranks_free(&deaths->all);
    ranks_free(&deaths->first);
}

bool deaths_follow_stall(struct deaths *deaths, const struct job *job, int64_t patience)
{
    const struct member *victim = job_member(job, ranks_lowest(&deaths->first));
    for (int rank = 0; rank < job->size; rank++) {
        const struct observation *seen = &job_member(job, rank)->seen;
        if (seen->waited <= 0 || job_member(job, rank)->clock != victim->clock)
            continue;
        int64_t enough = seen->progress_timeout ? MIN(seen->progress_timeout, patience) : patience;
        /* A wait goes on past its last heartbeat, since its end would have been published. */
        double since_death =
            MAX(time_between(time_of(victim), seen->heartbeat_time), -JOB_LONGEST_BEAT);
        if ((double)seen->waited - since_death >= (double)enough)
            return true;
    }
    return false;
}

bool death_is_orderly(const struct member *member)
{
    return !member->is_mpi && member->seen.exited && !member->seen.death.exit_code;
}

void death_put_text(struct buffer *out, const struct member *member)
{
    const struct death *death = &member->seen.death;
    int signal = death->signal ?: death->forwarded;
    const char *verb = is_fault_signal(signal) ? "died of" : "was killed by";
    if (member->phase == SNAPSHOT_ABORTING)
        buffer_puts(out, "called MPI_Abort");
    else if (signal && sigabbrev_np(signal))
        buffer_printf(out, "%s SIG%s", verb, sigabbrev_np(signal));
    else if (signal)
        buffer_printf(out, "%s signal %d", verb, signal);
    else if (death->time)
        buffer_printf(out, "exited with status %d", death->exit_code);
    else
        buffer_puts(out, member->seen.exited ? "exited" : "died");
    if (!signal && member->phase != SNAPSHOT_ABORTING && (death->time || member->seen.exited))
        buffer_puts(out, member->is_mpi ? " without MPI_Finalize" : " without closing its trace");
}
