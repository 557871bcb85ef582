#include "diagnosis/report/children.h"

static void put_noun(struct buffer *out, const struct child_place *child)
{
    if (child->role == CHILD_OF_LOADER)
        buffer_puts(out, " its DataLoader's worker");
    else if (child->role == CHILD_OF_POOL)
        buffer_puts(out, " its pool's worker");
    else
        buffer_printf(out, " its child process \"%s\"", child->name);
}

/* A worker's command is its parent's, or says nothing. */
static void put_identity(struct buffer *out, const struct child_place *child)
{
    bool tells = child->role == CHILD_PROCESS && !child->place.is_users && *child->command;
    buffer_printf(out, " (pid %d%s%s)", child->pid, tells ? ": " : "", tells ? child->command : "");
}

void children_describe_awaited(struct report_draft *report, const struct job_member *member,
                               const struct child_place *child)
{
    const struct place *place = &child->place;
    const struct job_site *site = job_site(report->job, place);
    struct statement *draft =
        statements_draft(&report->statements, SECTION_CHILDREN, "waits", "wait");
    buffer_puts(&draft->gist, " for");
    put_noun(&draft->gist, child);
    bool has_line = strchr(site->text, ':');
    if (has_line) {
        buffer_puts(&draft->gist, ", which is");
        wording_put_place(&draft->gist, site);
    }
    if (place->state)
        buffer_printf(&draft->after, ", %s%s%s%s", has_line ? "" : "which is ",
                      stack_state_name(place->state), *place->doing ? " in " : "", place->doing);
    put_identity(&draft->after, child);
    if (!*site->text && *place->cut)
        buffer_printf(&draft->after, " (no stack: %s)", place->cut);
    statements_add(&report->statements, member->rank);

    if (place->is_users)
        wording_add_place(report, member,
                          place->state == STACK_RUNNING   ? PLACE_RUNNING
                          : place->state == STACK_STOPPED ? PLACE_STOPPED
                                                          : PLACE_BLOCKED,
                          texts_keep(report->job->texts, place->doing), site);
}

static void describe_crashed(struct report_draft *report, const struct job_member *member,
                             const struct child_place *child)
{
    struct statement *draft =
        statements_draft(&report->statements, SECTION_EVIDENCE, "lost", "lost");
    put_noun(&draft->gist, child);
    buffer_puts(&draft->gist, ", which died of ");
    if (child->signal)
        wording_put_signal(&draft->gist, child->signal);
    else
        buffer_puts(&draft->gist, "an uncaught exception");
    wording_put_place(&draft->gist, job_site(report->job, &child->place));
    put_identity(&draft->after, child);
    if (*child->exception)
        buffer_printf(&draft->after, ": %s", child->exception);
    statements_add(&report->statements, member->rank);
}

void children_describe(struct report_draft *report)
{
    struct job *job = report->job;
    if (!job->find_children || !verdict_is_failure(report->diagnosis->verdict))
        return;
    const struct job_member *member;
    struct member_walk walk = job_walk(job, &report->diagnosis->suspects);
    for (size_t looks = 0; looks < STACKS_READ && (member = job_next(&walk)); looks++) {
        struct child_places children = {0};
        job->find_children(job, member, &children);
        if (children.crashed.pid)
            describe_crashed(report, member, &children.crashed);
        if (report->diagnosis->verdict == VERDICT_CRASHED ||
            !waits_member_is_active(&report->findings->waits, member))
            continue;
        for (size_t i = 0; i < children.awaited_count; i++)
            children_describe_awaited(report, member, &children.awaited[i]);
    }
}
