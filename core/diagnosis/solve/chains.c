#include "diagnosis/solve/chains.h"

#include <stdlib.h>

/* The first kind that there is any of gives the suspects. */
enum end {
    END_LOST,         /* waited for, and silent or dead: whoever else is busy soon won't be */
    END_BUSY,         /* waited for, and not waiting for another rank */
    END_LOST_ASIDE,   /* silent or dead: its last state may not show why it is needed */
    END_TRANSFERRING, /* waited for, and in a call that all ranks have matched */
    END_BUSY_ASIDE,   /* not waiting, while others are in calls that name no rank */
    END_COUNT
};

enum mark {
    MARK_QUEUED = 1 << 0, /* its waits are followed */
    MARK_REACHED = 1 << 1,
};

struct search {
    struct waits *waits;
    unsigned char *marks; /* by member */
    struct buffer queue;  /* of const struct member * */
    struct ranks ends[END_COUNT];
    bool has_blind_wait; /* one that names no rank */
};

/* Returns whether the member had the mark already. */
static bool mark(struct search *search, const struct member *member, enum mark mark)
{
    unsigned char *marks = &search->marks[job_index(search->waits->job, member)];
    bool had = *marks & mark;
    *marks |= (unsigned char)mark;
    return had;
}

static void enqueue(struct search *search, const struct member *member)
{
    if (!mark(search, member, MARK_QUEUED))
        buffer_append(&search->queue, &member, sizeof(const struct member *));
}

/* That of the least firm of its waits. */
static enum firmness member_firmness(const struct waits *waits, const struct member *member)
{
    if (waits_member_is_active(waits, member) || (member->waited <= 0 && !member->gave_up))
        return NEED_NONE;
    enum firmness firmness = NEED_FIRM;
    struct slice own = waits_of(waits, member);
    for (uint32_t i = 0; i < own.count; i++)
        firmness = MIN(firmness, waits_at(waits, own.first + i)->firmness);
    return firmness;
}

static void reach(struct search *search, const struct member *member)
{
    if (mark(search, member, MARK_REACHED))
        return;
    enum firmness firmness = member_firmness(search->waits, member);
    bool settled = member->stalled || member->waited >= JOB_HOLD_TIME;
    if (job_has_lost(search->waits->job, member)) {
        ranks_add(&search->ends[END_LOST], member->rank);
    } else if (member_has_left(member)) {
        return;
    } else if (firmness == NEED_NONE || (firmness == NEED_UNDER_WAY && !settled)) {
        ranks_add(&search->ends[END_BUSY], member->rank);
    } else {
        if (firmness == NEED_UNDER_WAY)
            ranks_add(&search->ends[END_TRANSFERRING], member->rank);
        enqueue(search, member);
    }
}

static void follow_need(struct search *search, const struct need *need)
{
    struct job *job = search->waits->job;
    const struct member *member = job_member(job, need->peer);
    if (member->rank >= 0) {
        reach(search, member);
    } else if (need->peer >= 0) {
        ranks_add(&search->ends[END_BUSY], need->peer);
    } else if (!need->awaited->followed) {
        need->awaited->followed = true;
        ranks_add_common(&search->ends[END_BUSY], &need->awaited->ranks, &job->absent);
        for (struct member_walk walk = job_walk(job, &need->awaited->ranks);
             (member = job_next(&walk));)
            reach(search, member);
    }
}

static void follow_member(struct search *search, const struct member *member)
{
    struct slice own = waits_of(search->waits, member);
    for (uint32_t i = 0; i < own.count; i++) {
        const struct wait *wait = waits_at(search->waits, own.first + i);
        search->has_blind_wait |= wait->firmness == NEED_NONE;
        for (size_t n = 0; n < wait->needs.count; n++)
            if (wait_hinges_on(wait, wait_need(search->waits, wait, n)))
                follow_need(search, wait_need(search->waits, wait, n));
    }
}

static void look_aside(struct search *search)
{
    const struct job *job = search->waits->job;
    if (search->has_blind_wait)
        ranks_add_all(&search->ends[END_BUSY_ASIDE], &job->absent);
    for (size_t i = 0; i < job_member_count(job); i++) {
        const struct member *member = job_member_at(job, i);
        if (job_has_lost(job, member))
            ranks_add(&search->ends[END_LOST_ASIDE], member->rank);
        else if (search->has_blind_wait && member->state != RANK_COMPLETE && member->waited <= 0 &&
                 !member->gave_up)
            ranks_add(&search->ends[END_BUSY_ASIDE], member->rank);
    }
}

int chains_follow(struct waits *waits, struct ranks *waiting, struct ranks *ends)
{
    struct search search = {.waits = waits, .marks = calloc(job_member_count(waits->job) + 1, 1)};
    if (!search.marks)
        return -ENOMEM;
    const struct member *member;
    for (struct member_walk walk = job_walk(waits->job, waiting); (member = job_next(&walk));)
        enqueue(&search, member);
    for (size_t next = 0; next < BUFFER_COUNT(&search.queue, const struct member *); next++)
        follow_member(&search, BUFFER_ITEMS(&search.queue, const struct member *)[next]);
    look_aside(&search);

    for (enum end end = 0; end < END_COUNT; end++) {
        if (ranks_count(ends) == 0)
            ranks_add_all(ends, &search.ends[end]);
        ranks_free(&search.ends[end]);
    }
    int error = buffer_error(&search.queue);
    buffer_free(&search.queue);
    free(search.marks);
    return error;
}
