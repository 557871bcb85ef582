#include "diagnosis/report/evidence.h"

#include <inttypes.h>

#include "base/sorted.h"

/* The members that issued the same call at the same site. */
struct side {
    const struct group_call *call;
    struct ranks ranks;
    size_t allies; /* how many members issued that call, at any site */
};

const struct group *evidence_find_mismatch(const struct report_draft *report)
{
    const struct waits *waits = &report->findings->waits;
    for (size_t i = 0; i < waits_count(waits); i++) {
        const struct solver_wait *wait = waits_at(waits, i);
        if (wait->fault == CAUSE_COLLECTIVE_MISMATCH && wait->fault == report->diagnosis->cause &&
            wait->fault_need->operation->group->is_strict)
            return wait->fault_need->operation->group;
    }
    return NULL;
}

static int compare_sides_by_call(const void *left, const void *right)
{
    const struct group_call *a = ((const struct side *)left)->call,
                            *b = ((const struct side *)right)->call;
    return strcmp(a->signature, b->signature) ?: strcmp(a->site->text, b->site->text);
}

static int compare_sides_by_size(const void *left, const void *right)
{
    struct side *a = (struct side *)left, *b = (struct side *)right;
    return COMPARE(a->allies, b->allies)
               ?: COMPARE(ranks_lowest(&a->ranks), ranks_lowest(&b->ranks));
}

static void list_sides(struct buffer *sides, struct group_callers *calls, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct side side = {.call = &calls[i].call};
        if (buffer_reserve(sides, sizeof(side)))
            ranks_add_all(&side.ranks, &calls[i].ranks);
        buffer_append(sides, &side, sizeof(side));
    }
    sorted_sort(sides, sizeof(struct side), compare_sides_by_call);
    struct side *all = BUFFER_ITEMS(sides, struct side);
    count = BUFFER_COUNT(sides, struct side);
    for (size_t i = count; i-- > 1;) {
        if (!compare_sides_by_call(&all[i - 1], &all[i])) {
            ranks_add_all(&all[i - 1].ranks, &all[i].ranks);
            ranks_free(&all[i].ranks);
        }
    }
    for (size_t first = 0, end = 0; first < count; first = end) {
        size_t allies = 0;
        for (; end < count && all[end].call->signature == all[first].call->signature; end++)
            allies += ranks_count(&all[end].ranks);
        for (size_t i = first; i < end; i++)
            all[i].allies = allies;
    }
    sorted_sort(sides, sizeof(struct side), compare_sides_by_size);
}

void evidence_say_mismatch(struct report_draft *report, const struct group *group)
{
    struct diagnosis *diagnosis = report->diagnosis;
    struct mismatch mismatch = group->mismatch;
    diagnosis_say(diagnosis, "ranks %s on collective %" PRIu64 " of %s%s",
                  mismatch.is_past ? "disagreed" : "disagree", mismatch.sequence, group->name,
                  mismatch.is_past ? ", and went on" : "");
    struct group_callers *calls;
    size_t count = group_calls(group, mismatch.sequence, &calls);
    uint64_t sent = 0, balance = 0;
    for (size_t i = 0; i < count; i++) {
        sent += calls[i].sent;
        balance += calls[i].balance;
    }
    if (mismatch.in_counts && sent)
        diagnosis_say(diagnosis, "together they send %" PRIu64 " elements, and expect %" PRIu64,
                      sent, sent - balance);
    else if (mismatch.in_counts)
        diagnosis_say(diagnosis, "the sizes sent are not those expected");

    struct buffer sides = {0}, site = {0};
    list_sides(&sides, calls, count);
    for (size_t i = 0; i < BUFFER_COUNT(&sides, struct side); i++) {
        struct side *side = &BUFFER_ITEMS(&sides, struct side)[i];
        site.size = 0;
        wording_put_site(&site, side->call->site);
        if (ranks_count(&side->ranks))
            diagnosis_say_of(diagnosis, &side->ranks, "issued %s%s", side->call->signature,
                             buffer_string(&site));
        ranks_free(&side->ranks);
    }
    diagnosis->sentences.failed |= sides.failed;
    buffer_free(&sides);
    buffer_free(&site);
}

static void describe_calls(struct report_draft *report, const struct group *group,
                           enum section section)
{
    struct mismatch mismatch = group->mismatch;
    struct group_callers *calls;
    for (size_t i = 0, count = group_calls(group, mismatch.sequence, &calls); i < count; i++) {
        const struct group_call *call = &calls[i].call;
        struct statement *draft =
            statements_draft(&report->statements, section, "called", "called");
        buffer_printf(&draft->gist, " %s", call->type->name);
        wording_put_site(&draft->gist, call->site);
        if (mismatch.cause == CAUSE_ROOT_MISMATCH && call->root >= 0)
            buffer_printf(&draft->after, " with root %d", call->root);
        if (mismatch.cause == CAUSE_TAG_MISMATCH && call->tag >= 0)
            buffer_printf(&draft->after, " with tag %d", call->tag);
        if (mismatch.in_size_only && !mismatch.in_counts && call->bytes >= 0)
            buffer_printf(&draft->after, " with %" PRId64 " bytes", call->bytes);
        buffer_printf(&draft->after, " as collective %" PRIu64, mismatch.sequence);
        wording_put_group(&draft->after, group, true);
        if (mismatch.in_counts)
            buffer_puts(&draft->after, ", where the sizes sent are not those expected");
        statements_add_all(&report->statements, &calls[i].ranks);
    }
}

static void describe_stray_calls(struct report_draft *report, const struct awaited_ranks *awaited)
{
    for (size_t i = 0; i < BUFFER_COUNT(&awaited->strays, struct stray_call); i++) {
        struct stray_call stray = BUFFER_ITEMS(&awaited->strays, struct stray_call)[i];
        struct statement *draft =
            statements_draft(&report->statements, SECTION_EVIDENCE, "called", "called");
        buffer_printf(&draft->gist, " %s", stray.call->type->name);
        wording_put_site(&draft->gist, stray.call->site);
        wording_put_group(&draft->after, stray.call->group, true);
        buffer_puts(&draft->after, " instead");
        statements_add(&report->statements, stray.rank);
    }
}

/* With `is_only`, the sentence follows the one wait at fault, and can call its rank "it". */
static struct statement *draft_sending(struct report_draft *report, const struct backlog *backlog,
                                       bool is_only, bool name_group)
{
    struct statement *draft =
        statements_draft(&report->statements, SECTION_EVIDENCE, "sent", "sent");
    if (is_only)
        buffer_puts(&draft->after, " it");
    wording_put_tag(&draft->after, report->job->is_post_mortem ? SNAPSHOT_ANY : backlog->tag);
    if (!is_only)
        buffer_printf(&draft->after, " to rank %d", backlog->receiver);
    wording_put_group(&draft->after, backlog->group, name_group);
    wording_put_site(&draft->after, backlog->site);
    return draft;
}

static void describe_stray(struct report_draft *report, const struct backlog *backlog, bool is_only,
                           bool name_group)
{
    const struct job_member *sender = job_member(report->job, backlog->sender);
    struct statement *draft = draft_sending(report, backlog, is_only, name_group);
    buffer_puts(&draft->after, ", which was never received");
    if (member_has_left(sender)) {
        if (wording_is_finishing(sender))
            buffer_printf(&draft->after, ", and is in %s", sender->runtime->finish_call);
        else
            buffer_puts(&draft->after, ", and has finished");
        report->accounted_for[job_index(report->job, sender)] = true;
    }
    statements_add(&report->statements, backlog->sender);
}

/* Of a receive that was posted, but that nobody waits for. */
static void describe_posted(struct report_draft *report, const struct backlog *backlog,
                            bool name_group)
{
    const struct job_operation *receive = backlog->mistaken_for;
    struct statement *draft =
        statements_draft(&report->statements, SECTION_EVIDENCE, "posted", "posted");
    buffer_puts(&draft->gist, " a receive");
    wording_put_site(&draft->gist, receive->site);
    wording_put_source(&draft->after, receive);
    wording_put_group(&draft->after, receive->group, name_group);
    statements_add(&report->statements, backlog->receiver);
}

static void describe_fault(struct report_draft *report, const struct solver_wait *wait,
                           bool is_only, const struct group *told)
{
    const struct need *need = wait->fault_need;
    const struct job_operation *operation = need->operation;
    bool name_group = wait->fault == CAUSE_COMM_MISMATCH;
    if (operation->kind == SNAPSHOT_COLLECTIVE) {
        if (!need->awaited->told && name_group)
            describe_stray_calls(report, need->awaited);
        else if (!need->awaited->told && wait->fault != CAUSE_MISSING_COLLECTIVE &&
                 operation->group != told)
            describe_calls(report, operation->group, SECTION_EVIDENCE);
        need->awaited->told = true;
    } else if (wait->fault == CAUSE_MISSING_SEND) {
        /* It may have named the wrong source. */
        const struct backlog *stray = matching_find_stray(report->job, wait->member->rank);
        if (stray)
            describe_stray(report, stray, is_only, false);
    } else if (wait->fault == CAUSE_TAG_MISMATCH || name_group) {
        if (operation->kind != SNAPSHOT_SEND)
            describe_stray(report, need->backlog, is_only, name_group);
        else if (!need->backlog->mistaken_for->waiter)
            describe_posted(report, need->backlog, name_group);
    }
}

/* Whether the sender may yet have to drive a send to `receiver` on, by a call that it is not in. */
static bool holds_message_back(const struct report_draft *report, const struct job_member *sender,
                               int receiver)
{
    const struct job *job = report->job;
    if (job_has_lost(job, sender) || sender->failure)
        return true;
    for (uint32_t i = 0; i < sender->operations.count && !job_holds_still(job, sender); i++) {
        const struct job_operation *send = job_operation(job, sender->operations, i);
        if (send->kind == SNAPSHOT_SEND && send->peer == receiver)
            return true;
    }
    return false;
}

/* A rank is stalled on one receive, whose message has had all the time that it could need. */
static void describe_if_undelivered(struct report_draft *report, const struct solver_wait *wait)
{
    const struct need *need =
        wait->needs.count == 1 ? wait_need(&report->findings->waits, wait, 0) : NULL;
    const struct backlog *backlog = need && wait->firmness <= NEED_UNDER_WAY ? need->backlog : NULL;
    if (!backlog || backlog->group->is_window || !wait->member->stalled ||
        report->job->is_post_mortem || job_has_lost(report->job, wait->member) ||
        need_may_be_transferring(need->operation->bytes, wait->member) ||
        holds_message_back(report, job_member(report->job, backlog->sender), backlog->receiver))
        return;
    struct statement *draft = draft_sending(report, backlog, false, false);
    buffer_printf(&draft->after,
                  ", which has not arrived: the fault may lie in %s or the network, and not in "
                  "the program",
                  wait->member->runtime ? wait->member->runtime->name : "the runtime");
    statements_add(&report->statements, backlog->sender);
}

void evidence_describe(struct report_draft *report)
{
    const struct waits *waits = &report->findings->waits;
    const struct group *told = evidence_find_mismatch(report);
    size_t faults = 0;
    for (size_t i = 0; i < waits_count(waits); i++)
        faults += waits_at(waits, i)->fault != CAUSE_NONE;
    for (size_t i = 0; i < waits_count(waits); i++) {
        const struct solver_wait *wait = waits_at(waits, i);
        if (wait->fault_need)
            describe_fault(report, wait, faults == 1, told);
        else
            describe_if_undelivered(report, wait);
    }
}

const struct group *evidence_find_harmless_mismatch(const struct report_draft *report)
{
    const struct job *job = report->job;
    enum cause cause = report->diagnosis->cause;
    if (cause == CAUSE_COLLECTIVE_MISMATCH || (cause && !job->is_post_mortem))
        return NULL;
    for (size_t i = 0; i < BUFFER_COUNT(&job->groups, struct group *); i++)
        if (BUFFER_ITEMS(&job->groups, struct group *)[i]->mismatch.cause)
            return BUFFER_ITEMS(&job->groups, struct group *)[i];
    return NULL;
}

int evidence_say_harmless_mismatch(struct report_draft *report)
{
    const struct job *job = report->job;
    const struct group *group = evidence_find_harmless_mismatch(report);
    if (group && group->is_strict) {
        evidence_say_mismatch(report, group);
    } else if (group) {
        diagnosis_say(report->diagnosis, "these calls do not agree, though %s need not notice:",
                      job->runtime ? job->runtime->name : "the runtime");
        describe_calls(report, group, SECTION_ASIDES);
    }
    return statements_say(&report->statements, report->diagnosis);
}
