#include "diagnosis/solve/verdict.h"

#include "diagnosis/solve/blame.h"
#include "diagnosis/solve/exceptions.h"

/*
 * A stall counts once it has lasted the timeout, or if the job ended during it. What a lost rank
 * published counts only while it still lacks what it waited for, since the job may have moved on.
 */
static bool is_stalled(const struct job *job, const struct solver_wait *wait)
{
    const struct job_member *member = wait->member;
    if (job->is_post_mortem || member->gave_up)
        return wait->firmness >= NEED_LOOSE || wait->is_behind;
    /* The ranks of a healthy job take a good while to start, and wait for nobody. */
    bool starting = member->phase == SNAPSHOT_STARTING && wait->firmness == NEED_NONE;
    return (member->stalled || (!job->live && !starting && job_holds_still(job, member))) &&
           (wait->firmness >= NEED_LOOSE || !job_has_lost(job, member));
}

/* Finds a deadlock; or else what would be one if the ranks that poll never gave up. */
static int try_deadlock(struct findings *findings, struct diagnosis *diagnosis)
{
    int stuck = waits_solve(&findings->waits, true);
    if (stuck == 0 && ranks_count(&findings->stalled)) {
        stuck = waits_solve(&findings->waits, false);
        findings->rests_on_pollers = stuck > 0;
    }
    if (stuck <= 0)
        return stuck;
    diagnosis->verdict = findings->rests_on_pollers ? VERDICT_WAITING : VERDICT_DEADLOCK;
    return blame_deadlock(&findings->waits, diagnosis);
}

/* Finds ranks that finished and then exited badly, unless that was for a failure before. */
static int try_failed(struct findings *findings, struct diagnosis *diagnosis)
{
    const struct job *job = findings->waits.job;
    struct deaths *deaths = &findings->deaths;
    if (deaths->by_own_fault && !deaths->in_order)
        return 0;
    for (size_t i = 0; i < job_member_count(job); i++) {
        const struct job_member *member = job_member_at(job, i);
        if (member_exited_badly(member) && !member->gave_up && !member->orphaned &&
            !member->failure && !deaths_precede(deaths, job, member))
            ranks_add(&diagnosis->suspects, member->rank);
    }
    if (ranks_count(&diagnosis->suspects))
        diagnosis->verdict = VERDICT_FAILED;
    return 0;
}

/* Whether it has been ended; or is about to be, and has not moved since that was decided. */
static bool is_ended(const struct job *job)
{
    bool is_imminent = job->hang && job->live > 0;
    for (size_t i = 0; i < job_member_count(job) && is_imminent; i++) {
        const struct job_member *member = job_member_at(job, i);
        is_imminent = !member_is_live(member) || member->since_progress >= member->timeout;
    }
    return job->ended_after || is_imminent;
}

/*
 * Finds a job whose ranks all sleep outside any call, or have computed there for so long that it is
 * being ended; unless one has failed by itself since.
 */
static int try_stuck(struct findings *findings, struct diagnosis *diagnosis)
{
    struct job *job = findings->waits.job;
    bool is_ended_job = is_ended(job);
    bool is_stuck = !ranks_count(&job->absent) && !ranks_count(&findings->stalled) &&
                    (!findings->deaths.by_own_fault || findings->deaths.in_order);
    for (size_t i = 0; i < job_member_count(job) && is_stuck; i++) {
        const struct job_member *member = job_member_at(job, i);
        if (member_makes_no_calls(member) &&
            (member->since_processor >= member->timeout || is_ended_job))
            ranks_add(&diagnosis->suspects, member->rank);
        else
            is_stuck = member_has_finished(member);
    }
    if (is_stuck && ranks_count(&diagnosis->suspects))
        diagnosis->verdict = VERDICT_STUCK;
    else
        ranks_free(&diagnosis->suspects);
    return 0;
}

/* Whether the job was already hung when its first rank died. `awaited` are whom it waited for. */
static bool hung_before_death(struct findings *findings, struct ranks *awaited)
{
    struct deaths *deaths = &findings->deaths;
    /* A rank's state may be a moment old, and miss that a wait ended just before its own fault. */
    if (deaths->by_own_fault || !ranks_count(&findings->stalled))
        return false;
    bool was_awaited = ranks_include(awaited, &deaths->first);
    return deaths_follow_stall(deaths, findings->waits.job,
                               was_awaited ? INT64_MAX : JOB_HOLD_TIME);
}

/* What the suspects have left out for good, going by the waits for them. */
static enum cause find_omission(const struct waits *waits, struct ranks *suspects)
{
    enum cause cause = CAUSE_NONE;
    const struct need *needs = BUFFER_ITEMS(&waits->need_list, struct need);
    for (size_t i = 0; i < BUFFER_COUNT(&waits->need_list, struct need); i++) {
        struct awaited_ranks *awaited = needs[i].awaited;
        if (needs[i].firmness < NEED_LOOSE || (awaited && awaited->searched))
            continue;
        if (awaited ? awaited->kind == AWAITED_ABSENT && ranks_overlap(&awaited->ranks, suspects)
                    : ranks_contain(suspects, needs[i].peer))
            cause = MAX(cause, blame_omission(needs[i].operation));
        if (awaited)
            awaited->searched = true;
    }
    return cause;
}

static int try_crash_or_stall(struct findings *findings, struct diagnosis *diagnosis)
{
    const struct job *job = findings->waits.job;
    struct deaths *deaths = &findings->deaths;
    bool is_stall = ranks_count(&findings->stalled) > 0;
    if (deaths->in_order && !is_stall)
        deaths_free(deaths);
    bool has_first = ranks_count(&deaths->first) > 0;

    struct ranks waiting = {0}, awaited = {0};
    for (size_t i = 0; i < job_member_count(job) && has_first; i++)
        if (job_holds_still(job, job_member_at(job, i)))
            ranks_add(&waiting, job_member_at(job, i)->rank);
    int error = blame_stall(&findings->waits, has_first ? &waiting : &findings->stalled, &awaited);

    /* Where nothing shows why waits failed, that they did is all the news. */
    bool is_unexplained = !has_first && !is_stall && ranks_count(&deaths->gave_up);
    if (is_unexplained)
        ranks_add_all(&deaths->first, &deaths->gave_up);
    if (is_unexplained || (has_first && !hung_before_death(findings, &awaited))) {
        diagnosis->verdict = VERDICT_CRASHED;
        ranks_add_all(&diagnosis->suspects, &deaths->first);
    } else if (is_stall) {
        diagnosis->verdict = VERDICT_WAITING;
        ranks_add_all(&diagnosis->suspects, &awaited);
        if (job->is_post_mortem && !ranks_count(&findings->waits.behind))
            diagnosis->cause = find_omission(&findings->waits, &awaited);
    }
    ranks_free(&waiting);
    ranks_free(&awaited);
    return error;
}

/* A job that had to be ended was stuck at least, even if some of its ranks were stopped or lost. */
static int try_ended(struct findings *findings, struct diagnosis *diagnosis)
{
    const struct job *job = findings->waits.job;
    if (!is_ended(job))
        return 0;
    diagnosis->verdict = VERDICT_STUCK;
    for (size_t i = 0; i < job_member_count(job); i++)
        if (!member_has_finished(job_member_at(job, i)))
            ranks_add(&diagnosis->suspects, job_member_at(job, i)->rank);
    return 0;
}

int verdict_reach(struct job *job, struct findings *findings, struct diagnosis *diagnosis)
{
    /* Each step leaves the verdict `ok` if it finds nothing. The gravest comes first. */
    static int (*const steps[])(struct findings *, struct diagnosis *) = {
        try_deadlock, try_failed, try_stuck, try_crash_or_stall, try_ended};

    *findings = (struct findings){0};
    exceptions_count_as_failures(job);
    int error = waits_build(&findings->waits, job) ?: deaths_find(&findings->deaths, job);
    for (size_t i = 0; !error && i < waits_count(&findings->waits); i++)
        if (is_stalled(job, waits_at(&findings->waits, i)))
            ranks_add(&findings->stalled, waits_at(&findings->waits, i)->member->rank);
    for (size_t i = 0; i < COUNT_OF(steps) && !error && diagnosis->verdict == VERDICT_OK; i++)
        error = steps[i](findings, diagnosis);
    if (!error)
        exceptions_blame(&findings->waits, diagnosis, &findings->raisers);
    error = error ?: slowness_find(&findings->slowness, job, diagnosis);
    return error ?: buffer_error(&findings->stalled.ranges);
}

void findings_free(struct findings *findings)
{
    waits_free(&findings->waits);
    deaths_free(&findings->deaths);
    ranks_free(&findings->stalled);
    ranks_free(&findings->raisers);
    slowness_free(&findings->slowness);
}
