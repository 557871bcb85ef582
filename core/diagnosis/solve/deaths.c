#include "diagnosis/solve/deaths.h"

#include <signal.h>

#include "base/sorted.h"

/* Like deaths that are this close are one event, such as a kill of every rank. */
#define SAME_MOMENT (50 * MILLISECOND)

enum manner {
    MANNER_UNSEEN,
    MANNER_OWN_FAULT,
    MANNER_ERROR,    /* which may be that it has lost its connection to another rank ... */
    MANNER_EXIT,     /* ... as may this */
    MANNER_KILLED,   /* as by the kernel when memory runs out, or by anyone who picks it out */
    MANNER_LAUNCHER, /* by a signal to its rankfs-run, as a launcher ends a job; or by its loss */
    MANNER_COUNT
};

struct record {
    const struct job_member *member;
    enum manner manner;
    int64_t time;
};

bool death_signal_is_fault(int signal)
{
    return signal == SIGSEGV || signal == SIGBUS || signal == SIGFPE || signal == SIGILL ||
           signal == SIGABRT || signal == SIGTRAP || signal == SIGSYS || signal == SIGXFSZ;
}

static enum manner manner_of(const struct job_member *member)
{
    const struct death *death = &member->death;
    const struct job_failure *failure = member->failure;
    /* A program that is told to end may well crash on its way out. */
    if ((death->forwarded || member->orphaned) && (!failure || failure->kind == FAILURE_SIGNAL))
        return MANNER_LAUNCHER;
    if (failure && failure->kind == FAILURE_EXIT)
        return MANNER_EXIT;
    if (failure)
        return failure->kind == FAILURE_ERROR ? MANNER_ERROR : MANNER_OWN_FAULT;
    if (death_signal_is_fault(death->signal))
        return MANNER_OWN_FAULT;
    if (member->exited ||
        (death->time && !death->signal && death->exit_code != DEATH_STATUS_UNKNOWN))
        return MANNER_EXIT;
    return death->time ? MANNER_KILLED : MANNER_UNSEEN;
}

/* A rank that has failed may be killed along with the rest: what counts is when it failed. */
static int64_t time_of(const struct job_member *member)
{
    return member->failure ? member->failure->time : member->death.time ?: member->heartbeat;
}

/* Of deaths that were noticed together, one by SIGTERM is the launcher's answer to the other. */
static int compare_records(const void *left, const void *right)
{
    const struct record *a = left, *b = right;
    int order = COMPARE(a->member->clock, b->member->clock) ?: COMPARE(a->time, b->time);
    return order ?: COMPARE(a->member->death.signal == SIGTERM, b->member->death.signal == SIGTERM);
}

static bool are_alike(const struct record *one, const struct record *other)
{
    const struct job_member *a = one->member, *b = other->member;
    if (a->failure && b->failure)
        return a->failure->kind == b->failure->kind && a->failure->signal == b->failure->signal &&
               a->failure->text == b->failure->text;
    return one->manner == other->manner && a->death.signal == b->death.signal;
}

/* Adds one host's earliest death, and those like it at that moment, to the set for its manner. */
static void add_earliest(struct ranks *by_manner, const struct record *records, size_t count)
{
    for (size_t i = 0; i < count && time_between(records->time, records[i].time) < SAME_MOMENT; i++)
        if (are_alike(records, &records[i]))
            ranks_add(&by_manner[records->manner], records[i].member->rank);
}

/* One that has finished, and is not known to have been killed, may have run another program. */
static void add_those_at_work(struct deaths *deaths, const struct job *job)
{
    const struct job_member *member;
    for (struct member_walk walk = job_walk(job, &deaths->all); (member = job_next(&walk));)
        if (!ranks_contain(&deaths->gave_up, member->rank) &&
            (member->stage != STAGE_FINISHED || member->death.signal))
            ranks_add(&deaths->first, member->rank);
}

static void choose_first(struct deaths *deaths, const struct job *job, struct buffer *list)
{
    sorted_sort(list, sizeof(struct record), compare_records);
    const struct record *records = BUFFER_ITEMS(list, struct record);
    size_t count = BUFFER_COUNT(list, struct record), exits = 0;
    struct ranks earliest[MANNER_COUNT] = {0};
    for (size_t first = 0, end = 0; first < count; first = end) {
        for (; end < count && records[end].member->clock == records[first].member->clock; end++)
            exits += records[end].manner == MANNER_EXIT || records[end].manner == MANNER_ERROR;
        add_earliest(earliest, records + first, end - first);
    }

    enum manner manner = MANNER_OWN_FAULT;
    while (manner < MANNER_EXIT && !ranks_count(&earliest[manner]))
        manner++;
    ranks_add_all(&deaths->first, &earliest[manner]);
    /* Where every rank ends by itself, or one that waits to start, their launcher has gone. */
    bool lost_launcher = exits == job_member_count(job) ||
                         job_member(job, ranks_lowest(&deaths->first))->phase == SNAPSHOT_STARTING;
    deaths->by_own_fault =
        manner == MANNER_OWN_FAULT || (ranks_count(&deaths->first) && !lost_launcher);
    if (manner != MANNER_OWN_FAULT && ranks_count(&earliest[MANNER_KILLED]) == 1)
        ranks_add_all(&deaths->first, &earliest[MANNER_KILLED]);
    /* Those that the launcher is killing, one after another, did not die before the rest. */
    if (!ranks_count(&deaths->first) && job->live > 0 && !ranks_count(&earliest[MANNER_LAUNCHER]))
        add_those_at_work(deaths, job);
    for (size_t i = 0; i < COUNT_OF(earliest); i++)
        ranks_free(&earliest[i]);
}

/*
 * The time from which kills are the effect of a rank's giving up. One that has lost its connection
 * to a killed rank may fail before that death is noticed, but does not die before. Only the words
 * of an exception tell a timeout from that.
 */
static int64_t start_of_effects(const struct record *gave_up)
{
    const struct job_member *member = gave_up->member;
    const char *text = member->failure ? member->failure->text : "";
    if (gave_up->manner == MANNER_EXIT || strcasestr(text, "timeout") ||
        strcasestr(text, "timed out"))
        return gave_up->time;
    return member->death.time ? MIN(member->death.time, INT64_MAX - 1) + 1 : INT64_MAX;
}

/*
 * Whether a rank was killed because others had given up and failed. Where no clock can tell,
 * SIGTERM does, with which PyTorch's launchers end the rest.
 */
static bool follows_giving_up(const struct record *killed, const struct buffer *gave_up)
{
    size_t index =
        sorted_find(gave_up, sizeof(*killed), &(struct record){killed->member, .time = INT64_MIN},
                    compare_records);
    const struct record *earliest = BUFFER_ITEMS(gave_up, struct record) + index;
    if (index < BUFFER_COUNT(gave_up, struct record) &&
        earliest->member->clock == killed->member->clock)
        return earliest->time <= killed->time;
    return killed->member->death.signal == SIGTERM;
}

static void leave_out_effects(struct buffer *list, struct buffer *gave_up)
{
    sorted_sort(gave_up, sizeof(struct record), compare_records);
    struct record *records = BUFFER_ITEMS(list, struct record);
    size_t kept = 0;
    for (size_t i = 0; i < BUFFER_COUNT(list, struct record); i++)
        if (records[i].manner != MANNER_KILLED || !gave_up->size ||
            !follows_giving_up(&records[i], gave_up))
            records[kept++] = records[i];
    list->size = kept * sizeof(*records);
}

/* Whether those that gave up did so as they started, and not for lack of a rank that never came. */
static bool failed_to_connect(const struct job *job)
{
    bool all_came = !job->absent.ranges.size, was_refused = false;
    for (size_t i = 0; i < job_member_count(job); i++) {
        const struct job_member *member = job_member_at(job, i);
        if (member->gave_up && member->phase != SNAPSHOT_STARTING)
            return false;
        all_came &= member->runtime && (!job_has_lost(job, member) || member->state == RANK_DEAD);
        was_refused |= member->gave_up && member->failure &&
                       strstr(member->failure->text, "Connection refused");
    }
    return all_came || was_refused;
}

/* A start that fails though it waited for nobody is a failure of its own. */
static void choose_failed_start(struct deaths *deaths, const struct job *job,
                                struct buffer *gave_up)
{
    if (ranks_count(&deaths->first) || !gave_up->size || !failed_to_connect(job))
        return;
    struct record *records = BUFFER_ITEMS(gave_up, struct record);
    for (size_t i = 0; i < BUFFER_COUNT(gave_up, struct record); i++)
        records[i].time = time_of(records[i].member);
    ranks_free(&deaths->gave_up);
    choose_first(deaths, job, gave_up);
    deaths->by_own_fault = true;
}

/*
 * Where no rank failed first, finds what ended them all. A launcher also ends the rest for a rank
 * that has left no trace of its failure, or that has only exited badly.
 */
static void find_outside_cause(struct deaths *deaths, struct job *job)
{
    if (ranks_count(&deaths->first) || ranks_count(&deaths->gave_up))
        return;
    int forwarded = 0, fatal = 0;
    bool has_exited_badly = false;
    for (size_t i = 0; i < job_member_count(job); i++) {
        const struct job_member *member = job_member_at(job, i);
        has_exited_badly |= member_exited_badly(member);
        if (member->state != RANK_DEAD)
            continue;
        forwarded = forwarded ?: member->death.forwarded;
        if (!fatal && member->death.signal != SIGKILL) /* which is how the kernel kills, too */
            fatal = member->death.signal;
        deaths->by_slurm |= member->death.flags & DEATH_BY_SLURM;
        deaths->lost_launcher |= member->orphaned;
        deaths->longest_life = MAX(deaths->longest_life, member->uptime);
    }
    bool may_be_answer = has_exited_badly || (ranks_count(&job->absent) && !deaths->by_slurm);
    if (!may_be_answer && (forwarded || !deaths->lost_launcher))
        deaths->signal = forwarded ?: fatal;
}

int deaths_find(struct deaths *deaths, struct job *job)
{
    struct buffer list = {0}, gave_up = {0};
    deaths->in_order = true;
    for (size_t i = 0; i < job_member_count(job); i++) {
        const struct job_member *member = job_member_at(job, i);
        if (member->state != RANK_DEAD && !member->failure)
            continue;
        ranks_add(&deaths->all, member->rank);
        deaths->in_order &= member_exited_in_order(member);
        struct record record = {member, manner_of(member), time_of(member)};
        bool has_given_up = member->gave_up && record.manner != MANNER_LAUNCHER;
        if (has_given_up) {
            ranks_add(&deaths->gave_up, member->rank);
            record.time = start_of_effects(&record);
        }
        if (record.manner != MANNER_UNSEEN)
            buffer_append(has_given_up ? &gave_up : &list, &record, sizeof(record));
    }
    leave_out_effects(&list, &gave_up);
    choose_first(deaths, job, &list);
    choose_failed_start(deaths, job, &gave_up);
    find_outside_cause(deaths, job);
    int error = buffer_error(&list) ?: buffer_error(&gave_up) ?: buffer_error(&deaths->first.ranges);
    buffer_free(&gave_up);
    buffer_free(&list);
    return error;
}

void deaths_free(struct deaths *deaths)
{
    ranks_free(&deaths->all);
    ranks_free(&deaths->first);
    ranks_free(&deaths->gave_up);
}

bool deaths_precede(struct deaths *deaths, const struct job *job, const struct job_member *member)
{
    const struct job_member *victim = job_member(job, ranks_lowest(&deaths->first));
    return ranks_count(&deaths->first) && !deaths->in_order && victim->clock == member->clock &&
           time_of(victim) < member->heartbeat;
}

bool deaths_follow_stall(struct deaths *deaths, const struct job *job, int64_t patience)
{
    const struct job_member *victim = job_member(job, ranks_lowest(&deaths->first));
    for (size_t i = 0; i < job_member_count(job); i++) {
        const struct job_member *member = job_member_at(job, i);
        if (member->waited <= 0 || member->clock != victim->clock)
            continue;
        int64_t enough = member->timeout ? MIN(member->timeout, patience) : patience;
        /* A wait goes on past its last heartbeat, since its end would have been published. */
        double since_death =
            MAX(time_between(time_of(victim), member->heartbeat), -JOB_LONGEST_BEAT);
        if ((double)member->waited - since_death >= (double)enough)
            return true;
    }
    return false;
}
