#include "diagnosis/report/report.h"

#include <stdlib.h>

#include "diagnosis/report/children.h"
#include "diagnosis/report/endings.h"
#include "diagnosis/report/evidence.h"
#include "diagnosis/report/exceptions.h"
#include "diagnosis/report/findings.h"
#include "diagnosis/report/lone_calls.h"
#include "diagnosis/report/states.h"
#include "diagnosis/report/waiters.h"

/* How a headline names each cause: these words, the suspects, and those; and what is missing. */
static const struct {
    const char *before, *after, *missing;
} cause_phrases[] = {
    [CAUSE_NONE] = {"", "", "an operation"},
    [CAUSE_CYCLE] = {"a cycle of waits through ", "", NULL},
    [CAUSE_MISSING_RECEIVE] = {"", " left out a receive", "a receive"},
    [CAUSE_MISSING_SEND] = {"", " left out a send", "a send"},
    [CAUSE_MISSING_COLLECTIVE] = {"", " left out a collective", "a collective"},
    [CAUSE_COMM_MISMATCH] = {"communicator mismatch between ", "", NULL},
    [CAUSE_TAG_MISMATCH] = {"tag mismatch between ", "", NULL},
    [CAUSE_COLLECTIVE_MISMATCH] = {"collective mismatch between ", "", NULL},
    [CAUSE_ROOT_MISMATCH] = {"root mismatch between ", "", NULL},
};

static void put_deadlock(struct buffer *out, const struct report_draft *report)
{
    struct diagnosis *diagnosis = report->diagnosis;
    buffer_puts(out, cause_phrases[diagnosis->cause].before);
    ranks_put_text(out, &diagnosis->suspects);
    buffer_puts(out, cause_phrases[diagnosis->cause].after);
    if (report->findings->rests_on_pollers)
        buffer_puts(out, ", unless a rank that polls does something else");
}

/* Whether the suspects' GPUs have ended all that they were given, while other GPUs wait. */
static bool suspects_have_idle_gpus(const struct report_draft *report)
{
    const struct job *job = report->job;
    struct ranks *suspects = &report->diagnosis->suspects;
    bool any_waits = false;
    for (size_t i = 0; i < job_member_count(job); i++) {
        const struct job_member *member = job_member_at(job, i);
        if (member->waiters.count && ranks_contain(suspects, member->rank))
            return false;
        any_waits |= member->waiters.count && job_waiter(job, member, 0)->is_on_gpu;
    }
    return any_waits && !job->blind_spot && !ranks_overlap(suspects, &report->job->absent);
}

static void put_stall(struct buffer *out, const struct report_draft *report)
{
    struct ranks *stalled = &report->findings->stalled, *suspects = &report->diagnosis->suspects;
    struct ranks *behind = &report->findings->waits.behind;
    if (ranks_count(behind) && ranks_include(suspects, behind)) {
        wording_put_ranks(out, ranks_word(behind, "the GPU of ", "the GPUs of "), behind);
        buffer_printf(out, " %s behind, and may have failed", ranks_word(behind, "is", "are"));
        return;
    }
    if (report->job->is_post_mortem && ranks_count(suspects)) {
        ranks_put_text(out, suspects);
        buffer_printf(out, " %s not reached %s that others wait for",
                      ranks_word(suspects, "has", "have"),
                      cause_phrases[report->diagnosis->cause].missing);
        if (suspects_have_idle_gpus(report))
            buffer_puts(out, ranks_word(suspects, "; its processor is behind",
                                        "; their processors are behind"));
        return;
    }
    ranks_put_text(out, stalled);
    if (report->job->live)
        buffer_puts(out, ranks_word(stalled, " is stalled", " are stalled"));
    else
        buffer_puts(out, ranks_word(stalled, " was stalled", " were stalled"));
    if (ranks_count(suspects))
        wording_put_ranks(out, " on ", suspects);
    else
        buffer_puts(out, ", and the files do not show on whom");
}

/* For how long no rank that is still at work has made a call, if that is their timeout; else 0. */
static int64_t time_without_calls(const struct job *job)
{
    int64_t least = INT64_MAX;
    for (size_t i = 0; i < job_member_count(job); i++) {
        const struct job_member *member = job_member_at(job, i);
        if (!member_has_finished(member))
            least = MIN(least, member_makes_no_calls(member) ? member->since_call : 0);
    }
    return least == INT64_MAX ? 0 : least;
}

static void put_stuck(struct buffer *out, const struct report_draft *report)
{
    struct ranks *suspects = &report->diagnosis->suspects;
    int64_t without_call = INT64_MAX, idle = INT64_MAX;
    bool all_sleep = true;
    const struct job_member *member;
    for (struct member_walk walk = job_walk(report->job, suspects); (member = job_next(&walk));) {
        without_call = MIN(without_call, member_makes_no_calls(member) ? member->since_call : 0);
        idle = MIN(idle, MIN(member->since_call, member->since_processor));
        all_sleep &= member->since_processor >= member->timeout;
    }
    if (!ranks_count(suspects) || !without_call) {
        buffer_puts(out, "the job made no progress, though no rank waited for another");
        return;
    }
    ranks_put_text(out, suspects);
    buffer_printf(out, " %s made no call%s for %s",
                  report->job->live ? ranks_word(suspects, "has", "have") : "had",
                  all_sleep ? " and not used the processor" : "",
                  duration_text(all_sleep ? idle : without_call).text);
}

/* With nothing found, the verdict is `ok` only if the ranks still run, or have all finished. */
static void put_no_finding(struct buffer *out, struct report_draft *report)
{
    const struct job *job = report->job;
    if (job->otherwise.headline) {
        report->diagnosis->verdict = job->otherwise.verdict;
        buffer_puts(out, job->otherwise.headline);
        return;
    }
    int finished = 0;
    bool is_incomplete = false;
    for (size_t i = 0; i < job_member_count(job); i++) {
        finished += member_has_finished(job_member_at(job, i));
        is_incomplete |= job_member_at(job, i)->incomplete;
    }
    int64_t quiet = time_without_calls(job);
    bool were_compared = report->findings->slowness.waiting >= 0;
    if (job->live > 0 && is_incomplete) {
        report->diagnosis->verdict = VERDICT_UNKNOWN;
        buffer_puts(out, "no rank is seen to be stalled, but not all waits can be seen");
    } else if (job->live > 0 && quiet) {
        buffer_printf(out, "no rank has made a call for %s, but the job uses the processor",
                      duration_text(quiet).text);
    } else if (job->live > 0) {
        buffer_printf(out, "no rank is stalled%s",
                      were_compared ? ", and none keeps arriving last" : "");
    } else if (finished == job->size && finished > 0) {
        buffer_printf(out, "every rank finished%s",
                      were_compared ? ", and none kept arriving last" : "");
    } else {
        report->diagnosis->verdict = VERDICT_UNKNOWN;
        report->has_told_end = endings_put_why(out, report);
        if (!report->has_told_end)
            buffer_printf(out, "%d of %d ranks finished, and none was last seen in a wait",
                          finished, job->size);
    }
}

static void say_headline(struct report_draft *report)
{
    struct diagnosis *diagnosis = report->diagnosis;
    const struct group *mismatched = evidence_find_mismatch(report);
    struct buffer headline = {0};
    bool has_raiser = exceptions_say_cause(report);
    if (mismatched)
        evidence_say_mismatch(report, mismatched);
    else if (diagnosis->verdict == VERDICT_CRASHED)
        states_say_crash(report);
    else if (has_raiser && diagnosis->cause)
        ; /* the words for a cause are about both sides */
    else if (diagnosis->verdict == VERDICT_DEADLOCK || report->findings->rests_on_pollers)
        put_deadlock(&headline, report);
    else if (diagnosis->verdict == VERDICT_WAITING)
        put_stall(&headline, report);
    else if (diagnosis->verdict == VERDICT_STUCK)
        put_stuck(&headline, report);
    else if (diagnosis->verdict == VERDICT_FAILED)
        endings_put_failed(&headline, report);
    else if (diagnosis->verdict == VERDICT_OK)
        put_no_finding(&headline, report);
    /* The job got past calls that do not agree, but its results may be wrong. */
    if ((diagnosis->verdict == VERDICT_OK || diagnosis->verdict == VERDICT_SLOW) &&
        evidence_find_harmless_mismatch(report)) {
        diagnosis->verdict = VERDICT_UNKNOWN;
        diagnosis->cause = CAUSE_NONE;
        headline.size = 0;
        buffer_printf(&headline, "the job %s, but its ranks made calls that do not agree",
                      report->job->live ? "goes on" : "did not hang");
    }
    if (headline.size)
        diagnosis_say(diagnosis, "%s", buffer_string(&headline));
    diagnosis->sentences.failed |= headline.failed;
    if (diagnosis->verdict == VERDICT_FAILED)
        endings_say_unfreed(report, job_member(report->job, ranks_lowest(&diagnosis->suspects)));
    buffer_free(&headline);
}

static void say_why_ended(struct report_draft *report)
{
    struct buffer why = {0};
    if (!report->has_told_end && endings_put_why(&why, report))
        diagnosis_say(report->diagnosis, "%s", buffer_string(&why));
    buffer_free(&why);
}

/*
 * The input's blind spot matters wherever the verdict rests on ranks that seem to wait for nobody.
 */
static void say_notes(const struct report_draft *report)
{
    const struct job *job = report->job;
    struct diagnosis *diagnosis = report->diagnosis;
    for (size_t i = 0; i < BUFFER_COUNT(&job->notes, const char *); i++)
        diagnosis_say(diagnosis, "%s", BUFFER_ITEMS(&job->notes, const char *)[i]);
    bool rests_on_idle =
        diagnosis->verdict == VERDICT_OK ||
        (diagnosis->verdict == VERDICT_WAITING && ranks_count(&diagnosis->suspects) > 1);
    if (job->blind_spot && rests_on_idle)
        diagnosis_say(diagnosis, "%s", job->blind_spot);
}

static int describe(struct report_draft *report)
{
    struct diagnosis *diagnosis = report->diagnosis;
    bool has_finding = diagnosis->verdict != VERDICT_OK;
    struct slowness *slowness = &report->findings->slowness;
    say_headline(report);
    int error = slowness->has_failed ? 0 : findings_describe(slowness, report->job, diagnosis);
    ranks_add_all(&diagnosis->suspects, &report->job->lost);
    say_why_ended(report);
    say_notes(report);

    exceptions_describe(report);
    children_describe(report);
    evidence_describe(report);
    lone_calls_describe(report);
    states_describe(report);
    endings_describe(report);
    error = waiters_describe(report) ?: error;
    error = statements_say(&report->statements, diagnosis) ?: error;
    error = evidence_say_harmless_mismatch(report) ?: error;
    states_say_deaths(report);
    if (slowness->has_failed)
        error = findings_describe(slowness, report->job, diagnosis) ?: error;
    if (diagnosis->verdict == VERDICT_OK)
        error = findings_say_overview(slowness, report->job, diagnosis) ?: error;
    if (!has_finding && report->job->otherwise.advice)
        diagnosis_say(diagnosis, "%s", report->job->otherwise.advice);
    return error;
}

int report_make(struct job *job, struct diagnosis *diagnosis)
{
    struct findings findings;
    struct report_draft report = {.job = job, .findings = &findings, .diagnosis = diagnosis};
    diagnosis->size = job->size;
    int error = verdict_reach(job, &findings, diagnosis);
    report.accounted_for = calloc(job_member_count(job) + 1, sizeof(bool));
    if (!error)
        error = report.accounted_for ? describe(&report) : -ENOMEM;
    free(report.accounted_for);
    findings_free(&findings);
    return error ?: diagnosis_error(diagnosis);
}
