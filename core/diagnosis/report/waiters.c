#include "diagnosis/report/waiters.h"

#include "diagnosis/solve/blame.h"

/* With more waits than this, those of GPUs are not all told. */
#define STREAMS_TOLD 8

struct edge_slot {
    uint64_t key;
    size_t number; /* from 1 */
};

/* One wait, as it is told. */
struct account {
    const struct solver_wait *wait;
    const struct need *need; /* the one that explains it, or NULL if there are several */
    const struct job_site *site;
    struct ranks *targets; /* `own_targets`, or a set that many waits share */
    struct ranks own_targets;
    bool any;
};

static const struct need *sole_need(const struct waits *waits, const struct solver_wait *wait)
{
    const struct need *sole = wait->needs.count == 1 ? wait_need(waits, wait, 0) : NULL;
    size_t count = 0;
    for (size_t i = 0; i < wait->needs.count; i++) {
        if (wait_hinges_on(wait, wait_need(waits, wait, i))) {
            sole = wait_need(waits, wait, i);
            count++;
        }
    }
    return count <= 1 ? sole : NULL;
}

/* A set of senders holds the receiver too, which it is no use to name. */
static void find_targets(const struct waits *waits, struct account *account)
{
    const struct solver_wait *wait = account->wait;
    struct ranks self = {0};
    const struct awaited_ranks *last = NULL;
    account->targets = &account->own_targets;
    account->any = wait->waiter->needs_any && wait->needs.count > 1;
    for (size_t i = 0; i < wait->needs.count; i++) {
        const struct need *need = wait_need(waits, wait, i);
        struct awaited_ranks *awaited = need->awaited;
        if (!wait_hinges_on(wait, need))
            continue;
        if (need->peer >= 0) {
            ranks_add(account->targets, need->peer);
        } else if (wait->needs.count == 1 &&
                   (awaited->kind == AWAITED_SENDERS ||
                    !ranks_contain(&awaited->ranks, wait->member->rank))) {
            account->targets = &awaited->ranks;
            account->any = awaited->kind == AWAITED_SENDERS;
        } else if (awaited != last) {
            ranks_add(&self, wait->member->rank);
            ranks_add_difference(account->targets, &awaited->ranks, &self);
            last = awaited;
        }
    }
    ranks_free(&self);
}

/* A stack shows the callers of a thread that is blocked, and the user's line behind a library. */
static const struct job_site *find_site(struct report_draft *report, const struct solver_wait *wait,
                                        size_t index)
{
    const struct job_waiter *waiter = wait->waiter;
    bool is_worth_a_look = waits_count(&report->findings->waits) <= STACKS_READ ||
                           (wait->fault && index < STACKS_READ) || !waiter->site->is_users;
    struct place place;
    if (report->job->locate && is_worth_a_look && wait->member->stalled && waiter->tid &&
        waiter->activity == SNAPSHOT_BLOCKED && !wait->member->gave_up &&
        report->job->locate(report->job, wait->member, waiter->tid, &place) && place.is_users)
        return job_site(report->job, &place);
    return waiter->site;
}

static void add_edge(struct report_draft *report, struct table *edges,
                     const struct account *account)
{
    struct diagnosis *diagnosis = report->diagnosis;
    const struct solver_wait *wait = account->wait;
    struct edge edge = {.call = wait->waiter->call,
                        .site = account->site->text,
                        .any = account->any,
                        .at_fault = wait->fault};
    bool is_shared = account->targets != &account->own_targets;
    const uintptr_t facts[] = {(uintptr_t)edge.call, (uintptr_t)edge.site, edge.any, edge.at_fault,
                               is_shared ? (uintptr_t)account->targets : 0};
    const struct rank_range *ranges = NULL;
    size_t count = is_shared ? 0 : ranks_ranges(account->targets, &ranges);
    uint64_t key = table_key(ranges, count * sizeof(*ranges), table_key(facts, sizeof(facts), 0));

    struct edge_slot *slot = TABLE_ADD(edges, struct edge_slot, key);
    if (slot && !slot->number && buffer_reserve(&diagnosis->edges, sizeof(edge))) {
        ranks_add_all(&edge.to, account->targets);
        buffer_append(&diagnosis->edges, &edge, sizeof(edge));
        slot->number = BUFFER_COUNT(&diagnosis->edges, struct edge);
    }
    if (!slot || !slot->number)
        return;
    struct edge_waiter waiter = {wait->member->rank, (uint32_t)slot->number - 1};
    ranks_add(&BUFFER_ITEMS(&diagnosis->edges, struct edge)[waiter.edge].from, waiter.rank);
    buffer_append(&diagnosis->waiters, &waiter, sizeof(waiter));
}

static void put_collective(struct buffer *out, const struct account *account)
{
    const struct need *need = account->need;
    const char *call = need->operation->type->name;
    bool is_other_call = call != account->wait->waiter->call;
    if (need->mismatched || need->awaited->kind == AWAITED_INSIDE) {
        if (is_other_call)
            buffer_printf(out, " for %s", call);
        return;
    }
    wording_put_ranks(out, " for ", account->targets);
    if (is_other_call)
        buffer_printf(out, " to start %s", call);
}

static void put_lock(struct buffer *out, const struct account *account)
{
    const struct job_operation *lock = account->need->operation;
    if (lock->peer >= 0)
        buffer_printf(out, " for the lock of rank %d", lock->peer);
    else
        buffer_puts(out, " for the locks of all ranks");
    wording_put_group(out, lock->group, false);
    if (account->need->awaited && account->need->awaited->kind == AWAITED_HOLDERS)
        wording_put_ranks(out, ", held by ", account->targets);
}

static void put_operation(struct buffer *out, const struct account *account)
{
    const struct job_operation *operation = account->need->operation;
    if (operation->kind == SNAPSHOT_SPIN) {
        buffer_puts(out, " for another rank to change a value");
    } else if (*operation->text) {
        wording_put_ranks(out, " for ", account->targets);
        buffer_printf(out, " (%s)", operation->text);
    } else if (operation->kind == SNAPSHOT_COLLECTIVE && account->need->awaited) {
        put_collective(out, account);
    } else if (operation->kind == SNAPSHOT_SEND && operation->peer >= 0) {
        buffer_printf(out, " for rank %d to receive", operation->peer);
        wording_put_tag(out, operation->tag);
    } else if (operation_receives(operation)) {
        wording_put_source(out, operation);
    }
    wording_put_group(out, operation->group, account->wait->fault == CAUSE_COMM_MISMATCH);
}

/* What is on a GPU's stream has been issued, but need not have begun. */
static void put_if_under_way(struct buffer *out, const struct account *account)
{
    const struct need *need = account->need;
    const struct job_operation *operation = need->operation;
    bool is_on_gpu = account->wait->waiter->is_on_gpu;
    if (need->firmness != NEED_UNDER_WAY)
        return;
    if (operation->kind == SNAPSHOT_COLLECTIVE) {
        struct mismatch mismatch = operation->group->mismatch;
        buffer_printf(out, ", which all ranks have %s", is_on_gpu ? "issued" : "started");
        if (mismatch.cause && mismatch.sequence == operation->sequence)
            buffer_puts(out, ", with sizes that do not agree");
    } else if (is_on_gpu) {
        buffer_puts(out, ", which both ranks have issued");
    } else if (!*operation->text) {
        buffer_puts(out, need->backlog ? ", which has been sent" : ", which may be under way");
    }
}

/* "waits in MPI_Recv at a.c:8 for tag 1 from rank 2" */
static void describe_thread(struct statement *draft, const struct account *account)
{
    const struct need *need = account->need;
    struct buffer *out = &draft->after;
    if (need && need->operation && need->operation->kind == SNAPSHOT_LOCK) {
        put_lock(out, account);
    } else if (need && need->operation) {
        put_operation(out, account);
        put_if_under_way(out, account);
    } else {
        bool any = account->any && ranks_count(account->targets) > 1;
        wording_put_ranks(out, any ? " for any of " : " for ", account->targets);
    }
    if (account->site->caller_count && out->size && *out->data == ' ')
        buffer_putc(&draft->gist, ',');
}

/* "waits for rank 1 in nccl:all_reduce at a.py:8, collective 11 of the default group" */
static void describe_stream(struct statement *draft, const struct account *account)
{
    const struct need *need = account->need;
    const struct job_operation *operation = need ? need->operation : NULL;
    bool is_presumed = operation && operation->group && ranks_count(&operation->group->presumed);
    if (!need || !need->mismatched)
        wording_put_ranks(&draft->before, is_presumed ? " presumably for " : " for ",
                          account->targets);
    if (!operation)
        return;
    wording_put_position(&draft->after, operation);
    if (need->awaited && need->awaited->kind == AWAITED_NOT_BEGUN)
        buffer_puts(&draft->after, ", which is issued there but has not begun");
    put_if_under_way(&draft->after, account);
}

static struct statement *draft_verb(struct report_draft *report, const struct account *account)
{
    const struct solver_wait *wait = account->wait;
    const struct job_operation *operation = account->need ? account->need->operation : NULL;
    enum section section = wait->fault ? SECTION_FAULTS : SECTION_QUEUE;
    if (wait->member->gave_up || (operation && operation->flags & SNAPSHOT_FAILED))
        return statements_draft(&report->statements, section, "gave up waiting", "gave up waiting");
    if (wait->waiter->activity == SNAPSHOT_POLLING)
        return statements_draft(&report->statements, section, "polls", "poll");
    return statements_draft(&report->statements, section, "waits", "wait");
}

/* "has not finished nccl:all_reduce at a.py:8, collective 11 of the default group, which ..." */
static void describe_behind(struct report_draft *report, const struct account *account)
{
    const struct job_operation *collective = account->need->operation;
    struct statement *draft = statements_draft(&report->statements, SECTION_FAULTS,
                                               "has not finished", "have not finished");
    struct ranks finishers = {0};
    group_add_finishers(collective->group, collective->sequence, &finishers);
    buffer_printf(&draft->gist, " %s", collective->type->name);
    wording_put_callers(&draft->gist, account->site);
    wording_put_position(&draft->after, collective);
    wording_put_ranks(&draft->after, ", which ", &finishers);
    buffer_puts(&draft->after, ranks_word(&finishers, " has", " have"));
    statements_add(&report->statements, account->wait->member->rank);
    ranks_free(&finishers);
}

static void describe(struct report_draft *report, struct account *account)
{
    const struct solver_wait *wait = account->wait;
    struct statement *draft = draft_verb(report, account);
    if ((wait->fault || !report->diagnosis->cause) && !report->job->is_post_mortem)
        draft->duration = MAX(wait->member->waited, 0);
    buffer_printf(&draft->gist, " in %s", wait->waiter->call);
    if (member_has_left(wait->member))
        account->site = job_site(report->job, &(struct place){0});
    wording_put_callers(&draft->gist, account->site);
    if (wait->waiter->is_stream)
        describe_stream(draft, account);
    else
        describe_thread(draft, account);
    statements_add(&report->statements, wait->member->rank);
}

/*
 * A GPU has a wait for each of its streams, and in a large job nearly all are for other GPUs that
 * only wait too. So of each rank's, the first that is for a suspect is told, and the rest counted.
 */
struct stream_choice {
    bool is_sparing;
    struct ranks told, untold;
};

static bool is_worth_telling(struct report_draft *report, struct stream_choice *choice,
                             const struct account *account)
{
    const struct solver_wait *wait = account->wait;
    if (!choice->is_sparing || !wait->waiter->is_on_gpu)
        return true;
    const struct job_operation *operation = account->need ? account->need->operation : NULL;
    bool is_beside_cause = operation && blame_omission(operation) < report->diagnosis->cause;
    bool is_told = wait->firmness >= NEED_LOOSE && !is_beside_cause &&
                   !ranks_contain(&choice->told, wait->member->rank) &&
                   ranks_overlap(account->targets, &report->diagnosis->suspects);
    ranks_add(is_told ? &choice->told : &choice->untold, wait->member->rank);
    return is_told;
}

static void describe_untold(struct report_draft *report, struct stream_choice *choice)
{
    struct ranks rest = {0};
    ranks_add_all(&choice->told, &report->diagnosis->suspects);
    ranks_add_difference(&rest, &choice->untold, &choice->told);
    buffer_puts(&statements_draft(&report->statements, SECTION_ASIDES, "is", "are")->gist,
                " held up in turn; diagnosis.json lists every wait");
    statements_add_all(&report->statements, &rest);
    ranks_free(&rest);
    ranks_free(&choice->told);
    ranks_free(&choice->untold);
}

bool waiters_are_told(const struct report_draft *report, const struct job_member *member)
{
    enum verdict verdict = report->diagnosis->verdict;
    return (verdict_is_failure(verdict) && verdict != VERDICT_FAILED) ||
           member->waited >= JOB_HOLD_TIME;
}

int waiters_describe(struct report_draft *report)
{
    const struct waits *waits = &report->findings->waits;
    struct stream_choice choice = {
        .is_sparing =
            report->diagnosis->verdict == VERDICT_WAITING && !report->findings->rests_on_pollers &&
            ranks_count(&report->diagnosis->suspects) && waits_count(waits) > STREAMS_TOLD,
    };
    struct table edges = {0};
    for (size_t i = 0, faults = 0; i < waits_count(waits); i++) {
        const struct solver_wait *wait = waits_at(waits, i);
        const struct job_member *member = wait->member;
        if (!waiters_are_told(report, member))
            continue;
        struct account account = {
            .wait = wait,
            .need = wait->fault_need ?: sole_need(waits, wait),
            .site = find_site(report, wait, faults),
        };
        faults += wait->fault != CAUSE_NONE;
        find_targets(waits, &account);
        add_edge(report, &edges, &account);
        bool polls = wait->waiter->activity == SNAPSHOT_POLLING;
        wording_add_place(report, member, polls ? PLACE_RUNNING : PLACE_BLOCKED, wait->waiter->call,
                          account.site);
        if (wait->is_behind)
            describe_behind(report, &account);
        else if (wait->fault || (!report->accounted_for[job_index(report->job, member)] &&
                                 is_worth_telling(report, &choice, &account)))
            describe(report, &account);
        ranks_free(&account.own_targets);
    }
    describe_untold(report, &choice);
    int error = buffer_error(&edges.slots);
    table_free(&edges);
    return error;
}
