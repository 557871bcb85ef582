#include "diagnosis/verdict.h"

#include "diagnosis/deaths.h"
#include "diagnosis/explain.h"
#include "diagnosis/solve/stragglers.h"
#include "diagnosis/trail.h"

struct trial {
    const struct job *job;
    struct diagnosis *finding;
    struct waits waits;
    struct deaths deaths;
    struct ranks stalled;
    struct buffer faults;
};

/* How a headline names each cause: these words, the suspects, and those. */
static const struct {
    const char *before, *after;
} cause_phrases[] = {
    [CAUSE_CYCLE] = {"a cycle of waits through ", ""},
    [CAUSE_TAG_MISMATCH] = {"tag mismatch between ", ""},
    [CAUSE_COMM_MISMATCH] = {"communicator mismatch between ", ""},
    [CAUSE_MISSING_SEND] = {"", " left out a send"},
    [CAUSE_MISSING_RECEIVE] = {"", " left out a receive"},
    [CAUSE_MISSING_COLLECTIVE] = {"", " left out a collective"},
    [CAUSE_COLLECTIVE_MISMATCH] = {"collective mismatch between ", ""},
    [CAUSE_ROOT_MISMATCH] = {"root mismatch between ", ""},
};

static void say_and_free(struct diagnosis *finding, struct buffer *sentence)
{
    diagnosis_say(finding, "%s", buffer_string(sentence));
    buffer_free(sentence);
}

/*
 * A stall counts once it has lasted the timeout, or if the job ended during it. What a lost rank
 * published counts only while it still lacks what it waited for, since the job may have moved on.
 */
static void find_stalled(struct trial *trial)
{
    const struct job *job = trial->job;
    for (size_t i = 0; i < waits_count(&trial->waits); i++) {
        const struct wait *wait = waits_at(&trial->waits, i);
        const struct member *member = job_member(job, wait->rank);
        /* The ranks of a healthy job spend a good while in MPI_Init, waiting for nobody. */
        bool starting = member->phase == SNAPSHOT_STARTING && wait->grip == GRIP_NONE;
        bool stalled = member_is_stalled(member) ||
                       (!job->live && !starting && job_holds_still(job, wait->rank));
        if (stalled && (wait->grip >= GRIP_LOOSE || !job_has_lost(job, wait->rank)))
            ranks_add(&trial->stalled, wait->rank);
    }
}

/* Finds a deadlock; or else what would be one if the ranks that poll never give up. */
static int try_deadlock(struct trial *trial)
{
    struct diagnosis *finding = trial->finding;
    int stuck = waits_solve(&trial->waits, true);
    bool certain = stuck > 0;
    if (stuck == 0 && ranks_count(&trial->stalled))
        stuck = waits_solve(&trial->waits, false);
    if (stuck <= 0)
        return stuck;

    finding->verdict = certain ? VERDICT_DEADLOCK : VERDICT_WAITING;
    int error = blame_deadlock(&trial->waits, finding, &trial->faults);
    if (error)
        return error;
    struct buffer headline = {0};
    buffer_puts(&headline, cause_phrases[finding->cause].before);
    ranks_put_text(&headline, &finding->suspects);
    buffer_puts(&headline, cause_phrases[finding->cause].after);
    if (!certain)
        buffer_puts(&headline, ", unless a rank that polls does something else");
    say_and_free(finding, &headline);
    return 0;
}

/* Whether the job was already hung when its first rank died. `awaited` are whom it waited for. */
static bool hung_before_death(struct trial *trial, struct ranks *awaited)
{
    struct deaths *deaths = &trial->deaths;
    /* Snapshots may be a moment old, and miss that a wait ended just before a rank's own fault. */
    if (deaths->by_own_fault)
        return false;
    bool was_awaited = ranks_include(awaited, &deaths->first);
    return deaths_follow_stall(deaths, trial->job, was_awaited ? INT64_MAX : JOB_HOLD_TIME);
}

static void put_first_death(struct buffer *out, struct trial *trial)
{
    struct ranks *first = &trial->deaths.first;
    int rank = ranks_lowest(first);
    const struct member *member = job_member(trial->job, rank);
    if (ranks_count(first) > 1) {
        ranks_put_text(out, first);
        buffer_puts(out, " died, and the files do not show which was first; ");
    }
    buffer_printf(out, "rank %d on %s ", rank, member->seen.host);
    death_put_text(out, member);
}

static void declare_crash(struct trial *trial)
{
    trial->finding->verdict = VERDICT_CRASHED;
    ranks_add_all(&trial->finding->suspects, &trial->deaths.first);
    struct buffer headline = {0};
    put_first_death(&headline, trial);
    say_and_free(trial->finding, &headline);
}

static void declare_stall(struct trial *trial, struct ranks *awaited)
{
    trial->finding->verdict = VERDICT_WAITING;
    ranks_add_all(&trial->finding->suspects, awaited);
    struct buffer headline = {0};
    ranks_put_text(&headline, &trial->stalled);
    if (trial->job->live)
        buffer_puts(&headline, ranks_word(&trial->stalled, " is stalled", " are stalled"));
    else
        buffer_puts(&headline, ranks_word(&trial->stalled, " was stalled", " were stalled"));
    if (ranks_count(awaited)) {
        buffer_puts(&headline, " on ");
        ranks_put_text(&headline, awaited);
    } else {
        buffer_puts(&headline, ", and the files do not show on whom");
    }
    say_and_free(trial->finding, &headline);
}

static int try_crash_or_stall(struct trial *trial)
{
    struct ranks waiting = {0}, awaited = {0};
    bool mishap = false;
    for (int rank = 0; rank < trial->job->size; rank++) {
        if (job_holds_still(trial->job, rank))
            ranks_add(&waiting, rank);
        mishap |= ranks_contain(&trial->deaths.all, rank) &&
                  !death_is_orderly(job_member(trial->job, rank));
    }
    if (!mishap && !ranks_count(&trial->stalled))
        deaths_free(&trial->deaths);
    bool crashed = ranks_count(&trial->deaths.first) > 0;
    int error = trail_follow(&trial->waits, crashed ? &waiting : &trial->stalled, &awaited);

    if (crashed && !(ranks_count(&trial->stalled) && hung_before_death(trial, &awaited)))
        declare_crash(trial);
    else if (ranks_count(&trial->stalled))
        declare_stall(trial, &awaited);
    ranks_free(&waiting);
    ranks_free(&awaited);
    return error;
}

static int try_stragglers(struct trial *trial)
{
    struct buffer arrivals = {0};
    collectives_list_arrivals(trial->job, &arrivals);
    int compared = stragglers_judge(&arrivals, trial->finding);
    buffer_free(&arrivals);
    return MIN(compared, 0);
}

static void declare_no_finding(struct trial *trial)
{
    const struct job *job = trial->job;
    int complete = 0;
    for (int rank = 0; rank < job->size; rank++) {
        const struct member *member = job_member(job, rank);
        complete += member->seen.state == RANK_COMPLETE || death_is_orderly(member);
    }

    if (job->live > 0) {
        diagnosis_say(trial->finding, "no rank is stalled, and none keeps arriving last");
    } else if (complete == job->size && complete > 0) {
        diagnosis_say(trial->finding, "every rank finished, and none kept arriving last");
    } else {
        trial->finding->verdict = VERDICT_UNKNOWN;
        diagnosis_say(trial->finding, "%d of %d ranks finished, and none was last seen in a wait",
                    complete, job->size);
    }
}

static void tell_deaths(struct trial *trial)
{
    struct deaths *deaths = &trial->deaths;
    size_t count = ranks_count(&deaths->all), first = ranks_count(&deaths->first);
    struct buffer sentence = {0};
    if (trial->finding->verdict == VERDICT_CRASHED) {
        if (count > first)
            diagnosis_say(trial->finding, "%zu other rank%s died after that", count - first,
                        count - first == 1 ? "" : "s");
    } else if (first) {
        buffer_puts(&sentence, "the job was already hung when ");
        put_first_death(&sentence, trial);
        say_and_free(trial->finding, &sentence);
    } else if (count) {
        diagnosis_say_of(trial->finding, &deaths->all, "died or %s killed%s",
                       count > 1 ? "were" : "was",
                       count > 1 ? "; the files do not show which was first" : "");
    }
}

static int judge(struct trial *trial)
{
    /* Each step leaves the verdict `ok` if it finds nothing. The gravest comes first. */
    static int (*const steps[])(struct trial *) = {try_deadlock, try_crash_or_stall,
                                                   try_stragglers};
    find_stalled(trial);
    int error = 0;
    for (size_t i = 0; i < COUNT_OF(steps) && !error && trial->finding->verdict == VERDICT_OK; i++)
        error = steps[i](trial);
    if (error)
        return error;
    if (trial->finding->verdict == VERDICT_OK)
        declare_no_finding(trial);
    error = explain_waits(&trial->waits, &trial->faults, trial->finding);
    tell_deaths(trial);
    return error;
}

int verdict_reach(const struct job *job, struct diagnosis *finding)
{
    finding->size = job->size;
    struct trial trial = {.job = job, .finding = finding};
    int error = waits_build(&trial.waits, job) ?: deaths_find(&trial.deaths, job) ?: judge(&trial);
    waits_free(&trial.waits);
    deaths_free(&trial.deaths);
    ranks_free(&trial.stalled);
    buffer_free(&trial.faults);
    return error;
}
