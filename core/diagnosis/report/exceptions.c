#include "diagnosis/report/exceptions.h"

#include "diagnosis/solve/exceptions.h"

/* " at io.c:41 in read_input: std::runtime_error: no input" */
static void put_exception(struct buffer *out, const struct job_exception *exception)
{
    wording_put_place(out, exception->site);
    buffer_printf(out, ": %s", exception->text);
}

static const struct job_member *lowest_raiser(const struct report_draft *report)
{
    return job_member(report->job, ranks_lowest(&report->findings->raisers));
}

static bool are_alike(const struct job_exception *a, const struct job_exception *b)
{
    return a->site == b->site && a->text == b->text;
}

static void add_place(struct report_draft *report, const struct job_member *member)
{
    const struct waits *waits = &report->findings->waits;
    struct slice own = waits_of(waits, member);
    enum verdict verdict = report->diagnosis->verdict;
    enum place_state state = verdict == VERDICT_CRASHED  ? PLACE_CRASHED
                             : verdict == VERDICT_FAILED ? PLACE_EXITED
                                                         : PLACE_BLOCKED;
    if (*member->exception->site->text)
        wording_add_place(report, member, state,
                          own.count ? waits_at(waits, own.first)->waiter->call : "",
                          member->exception->site);
}

bool exceptions_say_cause(struct report_draft *report)
{
    struct ranks *raisers = &report->findings->raisers, alike = {0};
    if (!ranks_count(raisers))
        return false;
    const struct job_member *lowest = lowest_raiser(report), *member;
    for (struct member_walk walk = job_walk(report->job, raisers); (member = job_next(&walk));) {
        add_place(report, member);
        if (are_alike(member->exception, lowest->exception))
            ranks_add(&alike, member->rank);
    }
    struct buffer words = {0};
    put_exception(&words, lowest->exception);
    diagnosis_say_of(report->diagnosis, &alike, "raised an exception%s", buffer_string(&words));
    buffer_free(&words);
    ranks_free(&alike);
    return true;
}

static void describe(struct report_draft *report, const struct job_member *member,
                     const char *verb_for_one, const char *verb_for_several)
{
    struct statement *draft =
        statements_draft(&report->statements, SECTION_EVIDENCE, verb_for_one, verb_for_several);
    buffer_puts(&draft->gist, " an exception");
    wording_put_place(&draft->gist, member->exception->site);
    buffer_printf(&draft->after, ": %s", member->exception->text);
    statements_add(&report->statements, member->rank);
}

/* Whether every wait at the root of a deadlock was begun during an exception. */
static bool only_handlers_wait(const struct waits *waits)
{
    for (size_t i = 0; i < waits_count(waits); i++)
        if (waits_at(waits, i)->fault && !exception_is_new(waits_at(waits, i)->member))
            return false;
    return true;
}

void exceptions_describe(struct report_draft *report)
{
    struct ranks *raisers = &report->findings->raisers;
    const struct job_member *member;
    if (!verdict_is_failure(report->diagnosis->verdict))
        return;
    for (struct member_walk walk = job_walk(report->job, &report->diagnosis->suspects);
         (member = job_next(&walk));) {
        if (!member->exception)
            continue;
        if (member->exception->was_handled)
            describe(report, member, "had just handled", "had just handled");
        else if (ranks_contain(raisers, member->rank) &&
                 !are_alike(member->exception, lowest_raiser(report)->exception))
            describe(report, member, "raised", "raised");
    }

    /* Nothing shows whether such a call is wrong, or whether the others should have made it too. */
    const struct waits *waits = &report->findings->waits;
    if (ranks_count(raisers) || !only_handlers_wait(waits))
        return;
    for (size_t i = 0; i < waits_count(waits); i++)
        if (waits_at(waits, i)->fault)
            describe(report, waits_at(waits, i)->member, "made that call during",
                     "made those calls during");
}
