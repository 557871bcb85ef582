#include "diagnosis/solve/exceptions.h"

/* A handler whose calls the other ranks have matched more often than this is part of the plan. */
#define CALLS_WHILE_NEW 4

/* Where ranks have made more different calls than this, none stands out. */
#define CALLS_COMPARED 256

static bool has_left_during_exception(const struct job_member *member)
{
    return member->exception && member->exception->is_leaving && !member->exception->was_handled;
}

void exceptions_count_as_failures(struct job *job)
{
    bool is_missed = false;
    for (size_t i = 0; i < job_member_count(job); i++)
        is_missed |= job_member_at(job, i)->gave_up || job_member_at(job, i)->stalled;
    for (size_t i = 0; i < job_member_count(job) && is_missed; i++) {
        struct job_member *member = job_member_at(job, i);
        if (!has_left_during_exception(member) || member->failure || member->gave_up ||
            member->exited || member->state == RANK_COMPLETE || !member->runtime ||
            member->runtime->must_finish)
            continue;
        static const struct place nowhere;
        struct job_failure *failure = job_allocate(job, sizeof(*failure));
        if (failure)
            *failure = (struct job_failure){
                .kind = FAILURE_LEFT,
                .time = member->exception->time,
                .text = "",
                .call = "",
                .site = job_site(job, &nowhere),
            };
        member->failure = failure;
    }
}

bool exception_is_new(const struct job_member *member)
{
    return member->exception && !member->exception->was_handled &&
           member->exception->calls <= CALLS_WHILE_NEW;
}

static bool calls_agree(const struct group_call *a, const struct group_call *b)
{
    return a->signature == b->signature && a->bytes == b->bytes && a->root == b->root;
}

/* Whether the member made the call on which the group disagrees during its exception. */
static bool strayed_during_exception(const struct group *group, const struct job_member *member)
{
    const struct group_membership *membership = group_membership(group, member->rank);
    return exception_is_new(member) && membership &&
           membership->issued - group->mismatch.sequence <= member->exception->calls;
}

/* Adds those that made, during an exception, a call that no rank has made without one. */
static void add_strays(const struct job *job, const struct group *group, struct ranks *strays)
{
    struct group_callers *calls;
    size_t count = group_calls(group, group->mismatch.sequence, &calls);
    bool is_ordinary[CALLS_COMPARED] = {false}, any_is_ordinary = false;
    for (size_t i = 0; i < count && count <= CALLS_COMPARED; i++) {
        const struct job_member *member;
        for (struct member_walk walk = job_walk(job, &calls[i].ranks);
             !is_ordinary[i] && (member = job_next(&walk));)
            is_ordinary[i] = !strayed_during_exception(group, member);
        any_is_ordinary |= is_ordinary[i];
    }
    for (size_t i = 0; i < count && any_is_ordinary; i++) {
        bool has_company = false;
        for (size_t other = 0; other < count; other++)
            has_company |= is_ordinary[other] && calls_agree(&calls[i].call, &calls[other].call);
        if (!has_company)
            ranks_add_all(strays, &calls[i].ranks);
    }
}

static void find_strays(const struct job *job, struct ranks *strays)
{
    for (size_t i = 0; i < BUFFER_COUNT(&job->groups, struct group *); i++) {
        const struct group *group = BUFFER_ITEMS(&job->groups, struct group *)[i];
        if (group->mismatch.cause && !group->mismatch.is_past)
            add_strays(job, group, strays);
    }
}

/* Of ranks that wait for each other, those that do so during an exception; unless all do. */
static void find_in_knot(const struct waits *waits, struct ranks *suspects, struct ranks *raisers)
{
    for (size_t i = 0; i < waits_count(waits); i++) {
        const struct solver_wait *wait = waits_at(waits, i);
        if (wait->fault && exception_is_new(wait->member) &&
            ranks_contain(suspects, wait->member->rank))
            ranks_add(raisers, wait->member->rank);
    }
    if (ranks_include(raisers, suspects))
        ranks_free(raisers);
}

/* A runtime may find out that calls do not agree, and end the job in the rank that was right. */
static bool crashed_in_a_call(const struct waits *waits, struct ranks *suspects)
{
    const struct job_member *member = job_member(waits->job, ranks_lowest(suspects));
    return member->rank >= 0 && (member->gave_up || waits_of(waits, member).count);
}

void exceptions_blame(const struct waits *waits, struct diagnosis *diagnosis, struct ranks *raisers)
{
    const struct job *job = waits->job;
    struct ranks *suspects = &diagnosis->suspects;
    if (!verdict_is_failure(diagnosis->verdict) || !ranks_count(suspects))
        return;
    if (diagnosis->cause >= CAUSE_COLLECTIVE_MISMATCH ||
        (diagnosis->verdict == VERDICT_CRASHED && crashed_in_a_call(waits, suspects)))
        find_strays(job, raisers);
    else if (diagnosis->cause)
        find_in_knot(waits, suspects, raisers);
    if (ranks_count(raisers)) {
        ranks_free(suspects);
        ranks_add_all(suspects, raisers);
        return;
    }
    /* An exception that has ended its rank is told as that rank's failure. */
    const struct job_member *member;
    for (struct member_walk walk = job_walk(job, suspects); (member = job_next(&walk));)
        if (has_left_during_exception(member) &&
            !(member->failure && member->failure->kind == FAILURE_EXCEPTION))
            ranks_add(raisers, member->rank);
}
