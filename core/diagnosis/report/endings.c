#include "diagnosis/report/endings.h"

#include <inttypes.h>

#include "diagnosis/report/waiters.h"

/* "exited with status 5 at io.c:41, after MPI_Finalize at main.c:90", without its first word. */
static void put_exit(struct buffer *out, const struct job_member *member)
{
    const struct member_ending *ending = member->ending;
    buffer_printf(out, " with status %d", member->death.exit_code);
    wording_put_place(out, ending->exit_site);
    if (!member->runtime || member->phase != SNAPSHOT_FINALIZED)
        return;
    buffer_printf(out, ", after %s", member->runtime->finish_call);
    if (!strcmp(ending->last_call, member->runtime->finish_call) && ending->last_site->is_users)
        wording_put_site(out, ending->last_site);
}

static bool exit_alike(const struct job_member *a, const struct job_member *b)
{
    return a->death.exit_code == b->death.exit_code &&
           a->ending->exit_site == b->ending->exit_site &&
           a->ending->last_site == b->ending->last_site;
}

void endings_put_failed(struct buffer *out, struct report_draft *report)
{
    struct job *job = report->job;
    struct ranks *suspects = &report->diagnosis->suspects, alike = {0};
    const struct job_member *lowest = job_member(job, ranks_lowest(suspects)), *member;
    for (struct member_walk walk = job_walk(job, suspects); (member = job_next(&walk));) {
        const struct member_ending *ending = member->ending;
        wording_add_place(report, member, PLACE_EXITED, "",
                          *ending->exit_site->text ? ending->exit_site : ending->last_site);
        if (exit_alike(member, lowest)) {
            ranks_add(&alike, member->rank);
            report->accounted_for[job_index(job, member)] = true;
        }
    }
    ranks_put_text(out, &alike);
    buffer_puts(out, " exited");
    put_exit(out, lowest);
    ranks_free(&alike);
}

static void put_limit(struct buffer *out, const struct report_draft *report)
{
    static const char *const reasons[] = {
        [HANG_IDLE] = "no rank had completed a call or computed",
        [HANG_BUSY] = "no rank had completed a call",
        [HANG_DEADLOCK] = "a deadlock had lasted",
    };
    const struct job *job = report->job;
    struct diagnosis *diagnosis = report->diagnosis;
    diagnosis->ended_by = job->hang == HANG_BUSY ? "abort-busy-after" : "abort-after";
    buffer_printf(out, "the job was ended by --%s, as %s for %s", diagnosis->ended_by,
                  reasons[job->hang], duration_text(job->ended_after).text);
}

static void put_signal(struct buffer *out, const struct report_draft *report)
{
    const struct deaths *deaths = &report->findings->deaths;
    struct diagnosis *diagnosis = report->diagnosis;
    diagnosis->ended_by = deaths->by_slurm ? "slurm" : "signal";
    diagnosis->signal = deaths->signal;
    buffer_puts(out, "the job was ended by ");
    wording_put_signal(out, deaths->signal);
    buffer_puts(out, deaths->by_slurm ? " from Slurm, at its time limit or by scancel"
                                      : " from outside its ranks");
    buffer_printf(out, ", after %s", duration_text(deaths->longest_life).text);
}

bool endings_put_why(struct buffer *out, struct report_draft *report)
{
    const struct job *job = report->job;
    const struct deaths *deaths = &report->findings->deaths;
    enum verdict verdict = report->diagnosis->verdict;
    bool ended_by_rank = verdict == VERDICT_CRASHED || verdict == VERDICT_FAILED;
    if (job->hang && job->ended_after)
        put_limit(out, report);
    else if (deaths->signal && !ended_by_rank)
        put_signal(out, report);
    else if (deaths->lost_launcher && !ended_by_rank)
        buffer_puts(out, "the job ended because its launcher had gone");
    else
        return false;
    return true;
}

/* One that has called exit may yet be held up in a handler, as one that calls MPI_Finalize. */
static void describe_exit(struct report_draft *report, const struct job_member *member)
{
    struct statements *statements = &report->statements;
    if (member_exited_badly(member)) {
        put_exit(&statements_draft(statements, SECTION_SUSPECTS, "exited", "exited")->gist, member);
    } else if (*member->ending->exit_site->text) {
        struct statement *draft =
            statements_draft(statements, SECTION_SUSPECTS, "called", "called");
        buffer_puts(&draft->gist, " exit");
        wording_put_place(&draft->gist, member->ending->exit_site);
    } else {
        return;
    }
    statements_add(statements, member->rank);
}

static void describe_last_place(struct report_draft *report, const struct job_member *member,
                                enum section section)
{
    struct statements *statements = &report->statements;
    const struct member_ending *ending = member->ending;
    if (*ending->last_sample->text) {
        struct statement *draft = statements_draft(statements, section, "was", "were");
        buffer_puts(&draft->gist, " last seen");
        wording_put_place(&draft->gist, ending->last_sample);
        statements_add(statements, member->rank);
    }
    if (*ending->last_call) {
        struct statement *draft = statements_draft(statements, section, "was last seen to call",
                                                   "were last seen to call");
        buffer_printf(&draft->gist, " %s", ending->last_call);
        wording_put_site(&draft->gist, ending->last_site);
        statements_add(statements, member->rank);
    }
}

static bool has_told_wait(const struct report_draft *report, const struct job_member *member)
{
    return waits_of(&report->findings->waits, member).count && waiters_are_told(report, member);
}

void endings_describe(struct report_draft *report)
{
    struct job *job = report->job;
    struct diagnosis *diagnosis = report->diagnosis;
    struct deaths *deaths = &report->findings->deaths;
    if (diagnosis->verdict == VERDICT_CRASHED)
        return;
    for (size_t i = 0; i < job_member_count(job); i++) {
        const struct job_member *member = job_member_at(job, i);
        bool is_suspect = ranks_contain(&diagnosis->suspects, member->rank);
        if (!member->ending || ranks_contain(&deaths->first, member->rank))
            continue;
        bool is_told = report->accounted_for[i];
        if (diagnosis->verdict == VERDICT_FAILED) {
            if (is_suspect && !is_told)
                describe_exit(report, member);
        } else if (is_suspect && verdict_is_failure(diagnosis->verdict) &&
                   member_has_left(member)) {
            describe_exit(report, member);
        } else if (member->state == RANK_DEAD && !member_has_finished(member) && !is_told &&
                   !has_told_wait(report, member)) {
            describe_last_place(report, member, is_suspect ? SECTION_SUSPECTS : SECTION_QUEUE);
        }
    }
}

static void say_unfreed(struct report_draft *report, int rank, const struct job_unfreed *unfreed,
                        const char *things)
{
    struct buffer site = {0};
    if (!unfreed)
        return;
    wording_put_callers(&site, unfreed->site);
    diagnosis_say(report->diagnosis,
                  "rank %d had made %" PRIu64 " %s with %s%s, and not freed them", rank,
                  unfreed->count, things, unfreed->call, buffer_string(&site));
    buffer_free(&site);
}

void endings_say_unfreed(struct report_draft *report, const struct job_member *member)
{
    const struct job_unfreed *comms = member->ending->comms;
    const char *call = comms ? comms->call : "";
    say_unfreed(report, member->rank, comms,
                strstr(call, "_Win_")    ? "windows"
                : strstr(call, "_File_") ? "file handles"
                                         : "communicators");
    say_unfreed(report, member->rank, member->ending->requests, "requests");
}
