#include "diagnosis/report/crashes.h"

#include "base/signals.h"

/* Where the member failed. `place` is left with the reason if no stack shows it. */
static const struct site *find_site(struct job *job, const struct member *member,
                                    struct place *place)
{
    const struct failure *failure = member->failure;
    *place = (struct place){0};
    bool has_stack = failure && job->locate && job->locate(job, member, failure->tid, place);
    if (failure && *failure->site->text && !(has_stack && place->is_users))
        return failure->site;
    return job_site(job, place);
}

static void put_signal(struct buffer *out, int signal)
{
    const char *verb = death_signal_is_fault(signal) ? "died of" : "was killed by";
    if (signal_name(signal))
        buffer_printf(out, "%s SIG%s", verb, signal_name(signal));
    else
        buffer_printf(out, "%s signal %d", verb, signal);
}

static void put_failure(struct buffer *out, const struct member *member)
{
    const struct failure *failure = member->failure;
    switch (failure->kind) {
    case FAILURE_SIGNAL:
        put_signal(out, failure->signal);
        break;
    case FAILURE_EXCEPTION:
        buffer_puts(out, "died of an uncaught exception");
        break;
    case FAILURE_ABORT:
        buffer_printf(out, "called %s", member->runtime ? member->runtime->abort_call : "abort");
        if (failure->has_code)
            buffer_printf(out, " with code %d", failure->code);
        break;
    case FAILURE_ERROR:
        buffer_printf(out, "met a fatal error%s%s", *failure->call ? " in " : "", failure->call);
        break;
    case FAILURE_MEMORY:
        buffer_puts(out, "was killed by SIGKILL for lack of memory");
        break;
    }
}

static void put_death(struct buffer *out, const struct member *member)
{
    const struct death *death = &member->death;
    bool has_status = death->time && death->exit_code != DEATH_STATUS_UNKNOWN;
    if (death->signal || death->forwarded) {
        put_signal(out, death->signal ?: death->forwarded);
    } else if (has_status || member->exited) {
        buffer_puts(out, "exited");
        if (has_status)
            buffer_printf(out, " with status %d", death->exit_code);
        buffer_printf(out, " without %s",
                      member->runtime ? member->runtime->finish_call : "closing its trace");
    } else {
        buffer_puts(out, "died");
    }
}

static void say_first_death(struct report *report, const char *before)
{
    struct job *job = report->job;
    struct ranks *first = &report->findings->deaths.first;
    const struct member *member = job_member(job, ranks_lowest(first));
    const struct failure *failure = member->failure;
    struct buffer out = {0};
    if (ranks_count(first) > 1) {
        ranks_put_text(&out, first);
        buffer_puts(&out, " died, and the files do not show which was first; ");
    }
    buffer_printf(&out, "rank %d on %s ", member->rank, member->host);
    (failure ? put_failure : put_death)(&out, member);

    struct place place;
    const struct site *site = find_site(job, member, &place);
    wording_put_callers(&out, site);
    if (*site->text && *site->function && !site->caller_count)
        buffer_printf(&out, " in %s", site->function);
    if (failure && failure->before_start)
        buffer_printf(&out, ", before %s",
                      job->runtime ? job->runtime->start_call : "its trace began");
    if (failure && *failure->text)
        buffer_printf(&out, ": %s", failure->text);
    diagnosis_say(report->diagnosis, "%s%s", before, buffer_string(&out));
    if (!*site->text && *place.cut)
        diagnosis_say(report->diagnosis, "rank %d has no stack: %s", member->rank, place.cut);
    buffer_free(&out);
}

void crashes_say_first(struct report *report)
{
    say_first_death(report, "");
    const struct member *member;
    struct member_walk walk = job_walk(report->job, &report->diagnosis->suspects);
    for (size_t i = 0; i < PLACE_LIMIT && (member = job_next(&walk)); i++) {
        struct place place;
        wording_add_place(report, member, PLACE_CRASHED,
                          member->failure ? member->failure->call : "",
                          find_site(report->job, member, &place));
    }
}

void crashes_say_rest(struct report *report)
{
    struct diagnosis *diagnosis = report->diagnosis;
    struct deaths *deaths = &report->findings->deaths;
    size_t count = ranks_count(&deaths->all), first = ranks_count(&deaths->first);
    if (diagnosis->verdict == VERDICT_CRASHED) {
        if (count > first)
            diagnosis_say(diagnosis, "%zu other rank%s died after that", count - first,
                          count - first == 1 ? "" : "s");
    } else if (first) {
        say_first_death(report, "the job was already hung when ");
    } else if (ranks_count(&deaths->gave_up)) {
        ranks_add(&deaths->first, ranks_lowest(&deaths->gave_up));
        say_first_death(report, "after giving up, ");
    } else if (count && !(report->job->hang && report->job->ended_after)) {
        diagnosis_say_of(diagnosis, &deaths->all, "died or %s killed%s", count > 1 ? "were" : "was",
                         count > 1 ? "; the files do not show which was first" : "");
    }
}
