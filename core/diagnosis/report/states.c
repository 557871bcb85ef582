#include "diagnosis/report/states.h"

#include <signal.h>

#include "base/text.h"
#include "diagnosis/report/endings.h"

static struct statement *draft_is(struct report_draft *report, enum section section,
                                  const struct job_member *member)
{
    bool is_past = member->state == RANK_DEAD;
    return statements_draft(&report->statements, section, is_past ? "was" : "is",
                            is_past ? "were" : "are");
}

static void state_has(struct report_draft *report, enum section section, int rank, const char *what)
{
    buffer_printf(&statements_draft(&report->statements, section, "has", "have")->gist, " %s",
                  what);
    statements_add(&report->statements, rank);
}

static void describe_absent(struct report_draft *report)
{
    struct ranks *absent = &report->job->absent;
    struct ranks parts[2] = {0};
    ranks_add_common(&parts[0], absent, &report->diagnosis->suspects);
    ranks_add_difference(&parts[1], absent, &report->diagnosis->suspects);
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        struct statement *draft = statements_draft(
            &report->statements, i ? SECTION_ASIDES : SECTION_SUSPECTS, "has", "have");
        buffer_puts(&draft->gist, " no trace: not started, or not traced");
        statements_add_all(&report->statements, &parts[i]);
        ranks_free(&parts[i]);
    }
}

static void describe_uncertainty(struct report_draft *report, enum section section,
                                 const struct job_member *member)
{
    if (member->state == RANK_SILENT) {
        buffer_puts(&draft_is(report, section, member)->gist,
                    " silent (stopped, cut off, or killed on another host), and judged by the last "
                    "state published");
        statements_add(&report->statements, member->rank);
    }
    if (member->state == RANK_ERROR)
        state_has(report, section, member->rank, "a state that cannot be read");
    else if (member->incomplete)
        state_has(report, section, member->rank,
                  "operations that rankfs cannot track: too many, or of an unknown backend");
}

static enum place_state state_of(const struct job_member *member, const struct place *place)
{
    if (place->state == STACK_STOPPED || member->state == RANK_SILENT)
        return PLACE_STOPPED;
    if (place->state == STACK_RUNNING || place->state == STACK_BLOCKED)
        return place->state == STACK_RUNNING ? PLACE_RUNNING : PLACE_BLOCKED;
    return member->since_processor > member->since_call / 2 ? PLACE_BLOCKED : PLACE_RUNNING;
}

/* ", before MPI_Init" or ", after MPI_Finalize", for a member that is outside its runtime. */
static void put_stage(struct buffer *out, const struct job *job, const struct job_member *member)
{
    if (member->stage == STAGE_EARLY || (member->failure && member->failure->before_start))
        buffer_printf(out, ", before %s", wording_start_call(job));
    else if (member->stage == STAGE_FINISHED && member->runtime)
        buffer_printf(out, ", after %s", member->runtime->finish_call);
}

/* "is blocked in open("input.fifo") at io.c:41 in read_input, called from main.c:17, for 63 s" */
static void describe_place(struct report_draft *report, enum section section,
                           const struct job_member *member, const struct place *place)
{
    const struct job_site *site = job_site(report->job, place);
    enum place_state state = state_of(member, place);
    wording_add_place(report, member, state, texts_keep(report->job->texts, place->doing), site);

    struct statement *draft = draft_is(report, section, member);
    buffer_printf(&draft->gist, " %s", place_state_name(state));
    if (*place->doing)
        buffer_printf(&draft->after, " in %s", place->doing);
    wording_put_callers(&draft->after, site);
    if (!*site->text && *place->cut)
        buffer_printf(&draft->after, " (no stack: %s)", place->cut);
    put_stage(&draft->after, report->job, member);
    if (!waits_of(&report->findings->waits, member).count)
        report->accounted_for[job_index(report->job, member)] = true;
    if (state == PLACE_RUNNING)
        draft->before_duration = ", with no call for ";
    draft->duration = MAX(state == PLACE_BLOCKED && member->since_processor > 0
                              ? MIN(member->since_processor, member->since_call)
                              : member->since_call,
                          0);
    statements_add(&report->statements, member->rank);
}

/* Where a rank is that has a thread outside any wait. `*looks` counts the stacks that were read. */
static void describe_busy(struct report_draft *report, enum section section,
                          const struct job_member *member, size_t *looks)
{
    struct job *job = report->job;
    bool has_waits = waits_of(&report->findings->waits, member).count > 0;
    struct place place = {0};
    int tid = 0;
    for (uint32_t i = member->waiters.count; has_waits && i--;)
        if (job_waiter(job, member, i)->activity == SNAPSHOT_ACTIVE)
            tid = job_waiter(job, member, i)->tid;
    if (job->locate && (*looks)++ < STACKS_READ && (tid || !has_waits) &&
        job->locate(job, member, tid, &place)) {
        describe_place(report, section, member, &place);
        return;
    }
    if (has_waits) {
        state_has(report, section, member->rank, "another thread that does not wait");
        return;
    }
    if (member->since_call > 0)
        wording_add_place(report, member, state_of(member, &place), "", job_site(job, &place));
    struct statement *draft = draft_is(report, section, member);
    buffer_puts(&draft->gist, " not waiting");
    if (member->runtime)
        buffer_printf(&draft->gist, " in %s: computing, or held up elsewhere",
                      member->runtime->name);
    if (*place.cut)
        buffer_printf(&draft->after, " (no stack: %s)", place.cut);
    put_stage(&draft->after, job, member);
    statements_add(&report->statements, member->rank);
}

/* Its rankfs-run takes the stacks of a rank that is stopped. Older ones say nothing of now. */
static void describe_silent(struct report_draft *report, const struct job_member *member,
                            size_t *looks)
{
    struct job *job = report->job;
    struct place place;
    if (job->locate && (*looks)++ < STACKS_READ && job->locate(job, member, 0, &place) &&
        place.state == STACK_STOPPED)
        describe_place(report, SECTION_SUSPECTS, member, &place);
    else
        wording_add_place(report, member, PLACE_STOPPED, "", job_site(job, &(struct place){0}));
}

static void describe_last_issued(struct report_draft *report, const struct job_member *member)
{
    const struct job_operation *last = job_operation(report->job, member->history, 0);
    struct statement *draft =
        statements_draft(&report->statements, SECTION_SUSPECTS, "last issued", "last issued");
    buffer_printf(&draft->gist, " %s", last->type->name);
    wording_put_site(&draft->gist, last->site);
    wording_put_position(&draft->after, last);
    statements_add(&report->statements, member->rank);
}

static void describe_suspect(struct report_draft *report, const struct job_member *member,
                             size_t *looks)
{
    struct job *job = report->job;
    bool *accounted_for = &report->accounted_for[job_index(job, member)];
    if (ranks_contain(&report->findings->waits.behind, member->rank))
        return; /* its wait says where it is */
    if (job->is_post_mortem) {
        if (member->history.count && report->diagnosis->verdict == VERDICT_WAITING)
            describe_last_issued(report, member);
    } else if (member_has_left(member) && wording_is_finishing(member)) {
        buffer_printf(&statements_draft(&report->statements, SECTION_SUSPECTS, "is", "are")->gist,
                      " in %s", member->runtime->finish_call);
        statements_add(&report->statements, member->rank);
        *accounted_for = true;
    } else if (member_has_finished(member) ||
               (member_has_left(member) && report->diagnosis->verdict != VERDICT_STUCK)) {
        state_has(report, SECTION_SUSPECTS, member->rank, "finished");
        *accounted_for = true;
    } else if (member->state == RANK_SILENT) {
        describe_silent(report, member, looks);
    } else if (member->state != RANK_ERROR && !job_has_lost(job, member) &&
               waits_member_is_active(&report->findings->waits, member)) {
        describe_busy(report, SECTION_SUSPECTS, member, looks);
    }
}

void states_describe(struct report_draft *report)
{
    struct job *job = report->job;
    enum verdict verdict = report->diagnosis->verdict;
    if (!job->otherwise.headline)
        describe_absent(report);
    size_t looks = 0;
    for (size_t i = 0; i < job_member_count(job); i++) {
        const struct job_member *member = job_member_at(job, i);
        bool is_suspect = ranks_contain(&report->diagnosis->suspects, member->rank);
        describe_uncertainty(report, is_suspect ? SECTION_SUSPECTS : SECTION_ASIDES, member);
        if (!verdict_is_failure(verdict) && member_makes_no_calls(member))
            describe_busy(report, SECTION_SUSPECTS, member, &looks);
        else if (is_suspect && !report->accounted_for[i] && verdict != VERDICT_CRASHED &&
                 verdict != VERDICT_FAILED && verdict != VERDICT_STRAGGLER)
            describe_suspect(report, member, &looks);
    }
}

/* Where the member failed. `place` is left with the reason if no stack shows it. */
static const struct job_site *find_site(struct job *job, const struct job_member *member,
                                        struct place *place)
{
    const struct job_failure *failure = member->failure;
    *place = (struct place){0};
    bool has_stack = failure && job->locate && job->locate(job, member, failure->tid, place);
    if (failure && *failure->site->text && !(has_stack && place->is_users))
        return failure->site;
    if (!failure && member->exited && member->ending)
        return member->ending->exit_site;
    if (failure && failure->kind == FAILURE_EXIT && !place->is_users)
        *place = (struct place){0}; /* it has returned from main */
    return job_site(job, place);
}

static void put_signal(struct buffer *out, int signal)
{
    buffer_puts(out, death_signal_is_fault(signal) ? "died of " : "was killed by ");
    wording_put_signal(out, signal);
}

static void put_failure(struct buffer *out, const struct job_member *member)
{
    const struct job_failure *failure = member->failure;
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
    case FAILURE_LEFT:
        buffer_printf(out, "then called %s", member->runtime->finish_call);
        break;
    case FAILURE_MEMORY:
        buffer_puts(out, "was killed by SIGKILL for lack of memory");
        break;
    case FAILURE_EXIT:
        buffer_printf(out, "exited with status %d", failure->code);
        break;
    }
}

static void put_death(struct buffer *out, const struct job_member *member)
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

/* The kernel, Slurm and Kubernetes all answer a lack of memory with SIGKILL, and may not say so. */
static void say_last_memory(struct diagnosis *diagnosis, const struct job_member *member)
{
    struct buffer size = {0};
    const struct death *death = &member->death;
    bool is_unexplained = !member->failure && !member->exited && !death->signal &&
                          !death->forwarded &&
                          (!death->time || death->exit_code == DEATH_STATUS_UNKNOWN);
    if (!member->memory_kib || (death->signal != SIGKILL && !is_unexplained))
        return;
    text_put_bytes(&size, 1024.0 * member->memory_kib);
    diagnosis_say(diagnosis, "rank %d last had %s of memory", member->rank, buffer_string(&size));
    buffer_free(&size);
}

static void say_first_death(struct report_draft *report, const char *before)
{
    struct job *job = report->job;
    struct ranks *first = &report->findings->deaths.first;
    const struct job_member *member = job_member(job, ranks_lowest(first));
    const struct job_failure *failure = member->failure;
    struct buffer out = {0};
    if (ranks_count(first) > 1) {
        ranks_put_text(&out, first);
        buffer_puts(&out, " died, and the files do not show which was first; ");
    }
    buffer_printf(&out, "rank %d on %s ", member->rank, member->host);
    (failure ? put_failure : put_death)(&out, member);

    struct place place;
    const struct job_site *site = find_site(job, member, &place);
    wording_put_place(&out, site);
    put_stage(&out, job, member);
    if (failure && *failure->text)
        buffer_printf(&out, ": %s", failure->text);
    diagnosis_say(report->diagnosis, "%s%s", before, buffer_string(&out));
    if (!*site->text && *place.cut)
        diagnosis_say(report->diagnosis, "rank %d has no stack: %s", member->rank, place.cut);
    say_last_memory(report->diagnosis, member);
    endings_say_unfreed(report, member);
    buffer_free(&out);
}

void states_say_crash(struct report_draft *report)
{
    say_first_death(report, "");
    const struct job_member *member;
    struct member_walk walk = job_walk(report->job, &report->diagnosis->suspects);
    for (size_t i = 0; i < PLACE_LIMIT && (member = job_next(&walk)); i++) {
        struct place place;
        wording_add_place(report, member, PLACE_CRASHED,
                          member->failure ? member->failure->call : "",
                          find_site(report->job, member, &place));
    }
}

void states_say_deaths(struct report_draft *report)
{
    struct diagnosis *diagnosis = report->diagnosis;
    struct deaths *deaths = &report->findings->deaths;
    size_t count = ranks_count(&deaths->all), first = ranks_count(&deaths->first);
    if (diagnosis->verdict == VERDICT_FAILED)
        first = 0;
    if (diagnosis->verdict == VERDICT_CRASHED || diagnosis->verdict == VERDICT_FAILED) {
        if (count > first)
            diagnosis_say(diagnosis, "%zu other rank%s died after that", count - first,
                          count - first == 1 ? "" : "s");
    } else if (first) {
        say_first_death(report, "the job was already hung when ");
    } else if (ranks_count(&deaths->gave_up)) {
        ranks_add(&deaths->first, ranks_lowest(&deaths->gave_up));
        say_first_death(report, "after giving up, ");
    } else if (count && !diagnosis->ended_by && !deaths->lost_launcher) {
        diagnosis_say_of(diagnosis, &deaths->all, "died or %s killed%s", count > 1 ? "were" : "was",
                         count > 1 ? "; the files do not show which was first" : "");
    }
}
