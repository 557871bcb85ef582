#include "diagnosis/report/stays.h"

#include "diagnosis/report/children.h"

struct stays_draft {
    struct report_draft report;
    struct ranks of_kind[STAY_OUTSIDE + 1];
    struct ranks waiting;
    struct table edges; /* of struct stay_edge */
    size_t looks;       /* at ranks' stacks */
};

struct stay_edge {
    uint64_t key;
    size_t number; /* from 1 */
};

struct polling_site {
    uint64_t key;
    const char *call;
};

static uint64_t site_key(const struct job_stay *stay)
{
    return table_key(&(uintptr_t){(uintptr_t)stay->site}, sizeof(uintptr_t), 0);
}

/* A poll between long sleeps is seldom sampled. Who sleeps on the same line as a poller is one. */
static void find_unsampled_pollers(struct job *job)
{
    struct table sites = {0};
    struct polling_site *site;
    for (struct job_stay *stay = job->stays; stay < job->stays + job_member_count(job); stay++)
        if (stay->kind == STAY_POLLING && stay->state == SAMPLE_BLOCKED &&
            (site = TABLE_ADD(&sites, struct polling_site, site_key(stay))))
            site->call = stay->call;
    for (struct job_stay *stay = job->stays; stay < job->stays + job_member_count(job); stay++) {
        if (stay->kind == STAY_OUTSIDE &&
            (site = TABLE_FIND(&sites, struct polling_site, site_key(stay)))) {
            stay->kind = STAY_POLLING;
            stay->call = site->call;
        }
    }
    table_free(&sites);
}

static void judge(struct stays_draft *draft)
{
    struct job *job = draft->report.job;
    struct diagnosis *diagnosis = draft->report.diagnosis;
    find_unsampled_pollers(job);
    for (size_t i = 0; i < job_member_count(job); i++) {
        ranks_add(&draft->of_kind[job->stays[i].kind], job_member_at(job, i)->rank);
        if (stay_is_waiting(&job->stays[i]))
            ranks_add(&draft->waiting, job_member_at(job, i)->rank);
    }
    diagnosis->verdict = VERDICT_UNKNOWN;
    if (ranks_count(&draft->waiting) && ranks_count(&draft->of_kind[STAY_OUTSIDE])) {
        diagnosis->verdict = VERDICT_WAITING;
        ranks_add_all(&diagnosis->suspects, &draft->of_kind[STAY_OUTSIDE]);
    }
}

static void say_headline(struct stays_draft *draft)
{
    const struct job *job = draft->report.job;
    struct diagnosis *diagnosis = draft->report.diagnosis;
    size_t waiting = ranks_count(&draft->waiting), count = job_member_count(job);
    struct duration_text watched = duration_text(job->watched);
    struct buffer others = {0};
    ranks_put_text(&others, &draft->waiting);
    if (!count)
        diagnosis_say(diagnosis, "rankfs-run --attach has stored no rank yet");
    else if (diagnosis->verdict == VERDICT_WAITING)
        diagnosis_say_of(diagnosis, &diagnosis->suspects,
                         "stayed outside any call for the %s watched, while %s stayed in one",
                         watched.text, buffer_string(&others));
    else if (ranks_count(&draft->of_kind[STAY_UNSEEN]) == count)
        diagnosis_say(diagnosis, "too little could be seen in the %s watched", watched.text);
    else if (waiting)
        diagnosis_say_of(
            diagnosis, &draft->waiting,
            "stayed in a call for the %s watched, and no rank was seen to stay outside",
            watched.text);
    else
        diagnosis_say(diagnosis,
                      "no rank was seen to stay in a call of MPI or PyTorch for the %s watched",
                      watched.text);
    buffer_free(&others);
}

static void add_wait(struct stays_draft *draft, int rank, const char *call, const char *site)
{
    struct diagnosis *diagnosis = draft->report.diagnosis;
    struct edge edge = {.call = call, .site = site};
    const uintptr_t facts[] = {(uintptr_t)call, (uintptr_t)site};
    struct stay_edge *slot =
        TABLE_ADD(&draft->edges, struct stay_edge, table_key(facts, sizeof(facts), 0));
    if (slot && !slot->number && buffer_append(&diagnosis->edges, &edge, sizeof(edge)))
        slot->number = BUFFER_COUNT(&diagnosis->edges, struct edge);
    if (!slot || !slot->number)
        return;
    struct edge_waiter waiter = {rank, (uint32_t)slot->number - 1};
    ranks_add(&BUFFER_ITEMS(&diagnosis->edges, struct edge)[waiter.edge].from, rank);
    buffer_append(&diagnosis->waiters, &waiter, sizeof(waiter));
}

static void describe_wait(struct stays_draft *draft, int rank, const struct job_stay *stay)
{
    struct statements *statements = &draft->report.statements;
    bool polls = stay->kind == STAY_POLLING;
    const char *call = polls ? stay->call : stay->doing;
    struct statement *statement = statements_draft(
        statements, SECTION_QUEUE, polls ? "polls" : "waits", polls ? "poll" : "wait");
    buffer_printf(&statement->gist, " in %s", call);
    wording_put_callers(&statement->gist, stay->site);
    statements_add(statements, rank);
    add_wait(draft, rank, call, stay->site->text);
}

/* "go in and out of calls, and are most often running at solver.c:25 in refine" */
static void describe_samples(struct stays_draft *draft, const struct job_member *member,
                             const struct job_stay *stay)
{
    struct statements *statements = &draft->report.statements;
    enum place_state state = stay->state == SAMPLE_RUNNING   ? PLACE_RUNNING
                             : stay->state == SAMPLE_STOPPED ? PLACE_STOPPED
                                                             : PLACE_BLOCKED;
    struct statement *statement =
        stay->kind == STAY_MOVING
            ? statements_draft(statements, SECTION_QUEUE, "goes in and out of calls, and is",
                               "go in and out of calls, and are")
            : statements_draft(statements, SECTION_SUSPECTS, "is", "are");
    if (!stay->is_steady || stay->kind == STAY_MOVING)
        buffer_puts(&statement->gist, " most often");
    if (stay->kind == STAY_ON_DEVICE)
        buffer_puts(&statement->gist, " waiting for the GPU");
    else if (stay->state != SAMPLE_IN_CALL)
        buffer_printf(&statement->gist, " %s", place_state_name(state));
    if (*stay->doing && stay->kind != STAY_ON_DEVICE)
        buffer_printf(&statement->after, " in %s", stay->doing);
    wording_put_callers(&statement->after, stay->site);
    statements_add(statements, member->rank);
    wording_add_place(&draft->report, member, state, stay->doing, stay->site);
}

/* Its stacks may still show Python's line, and say why there is no more. */
static void describe_unseen(struct stays_draft *draft, const struct job_member *member)
{
    struct job *job = draft->report.job;
    struct place place = {0};
    if (draft->looks++ < STACKS_READ)
        job->locate(job, member, 0, &place);
    struct statement *statement =
        statements_draft(&draft->report.statements, SECTION_ASIDES, "was", "were");
    if (*place.site) {
        buffer_puts(&statement->gist, " seen too seldom to judge, and last");
        wording_put_callers(&statement->gist, job_site(job, &place));
    } else {
        buffer_puts(&statement->gist, " not seen");
    }
    if (*place.cut)
        buffer_printf(&statement->gist, ": %s", place.cut);
    statements_add(&draft->report.statements, member->rank);
}

/* Its stacks show more than its samples: who has its lock, and the children that it waits for. */
static void describe_held(struct stays_draft *draft, const struct job_member *member,
                          struct job_stay stay)
{
    struct job *job = draft->report.job;
    struct place place;
    struct child_places children = {0};
    if (draft->looks++ < STACKS_READ && job->locate(job, member, 0, &place) &&
        place.state == STACK_BLOCKED && !strcmp(place.site, stay.site->text)) {
        stay.doing = texts_keep(job->texts, place.doing);
        job->find_children(job, member, &children);
    }
    for (size_t i = 0; i < children.awaited_count; i++)
        children_describe_awaited(&draft->report, member, &children.awaited[i]);
    describe_samples(draft, member, &stay);
}

static void describe_member(struct stays_draft *draft, const struct job_member *member,
                            const struct job_stay *stay)
{
    struct statements *statements = &draft->report.statements;
    if (stay_is_waiting(stay)) {
        describe_wait(draft, member->rank, stay);
    } else if (stay->kind == STAY_UNSEEN) {
        describe_unseen(draft, member);
    } else if (stay->kind == STAY_ENDED) {
        buffer_puts(&statements_draft(statements, SECTION_ASIDES, "ended", "ended")->gist,
                    " during the watch");
        statements_add(statements, member->rank);
    } else if (stay->kind == STAY_OUTSIDE && stay->is_steady && stay->state == SAMPLE_BLOCKED) {
        describe_held(draft, member, *stay);
    } else {
        describe_samples(draft, member, stay);
    }
}

static void say_limits(struct stays_draft *draft)
{
    struct job *job = draft->report.job;
    struct diagnosis *diagnosis = draft->report.diagnosis;
    if (ranks_count(&job->absent) && job_member_count(job))
        diagnosis_say_of(diagnosis, &job->absent,
                         "%s not watched: on another host, ended, or not below the process given",
                         ranks_word(&job->absent, "was", "were"));
    if (diagnosis->verdict == VERDICT_WAITING)
        diagnosis_say(diagnosis, "a long step looks the same as a hang; attach again to tell");
    else if (ranks_count(&draft->waiting) == (size_t)job->size && job->size > 0)
        diagnosis_say(diagnosis, "to see who waits for whom, start the job under rankfs-run");
    else if (diagnosis->verdict == VERDICT_UNKNOWN && job->otherwise.advice)
        diagnosis_say(diagnosis, "%s", job->otherwise.advice);
}

int stays_report(struct job *job, struct diagnosis *diagnosis)
{
    struct stays_draft draft = {.report = {.job = job, .diagnosis = diagnosis}};
    diagnosis->size = job->size;
    judge(&draft);
    say_headline(&draft);
    for (size_t i = 0; i < job_member_count(job); i++)
        describe_member(&draft, job_member_at(job, i), &job->stays[i]);
    int error = statements_say(&draft.report.statements, diagnosis);
    say_limits(&draft);

    error = error ?: buffer_error(&draft.edges.slots);
    table_free(&draft.edges);
    ranks_free(&draft.waiting);
    for (size_t i = 0; i < COUNT_OF(draft.of_kind); i++)
        ranks_free(&draft.of_kind[i]);
    return error ?: diagnosis_error(diagnosis);
}
