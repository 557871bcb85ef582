#include "diagnosis/report/lone_calls.h"

#include <inttypes.h>

/* Each rank's totals cost an open, so in a large job the odd ranks are held against a sample. */
#define RANKS_COMPARED 1024
#define ODD_RANK_LIMIT 8

/* The calls of one family from one site, over the ranks that are compared. */
struct call_site {
    uint64_t key;
    const struct job_call_type *type;
    const struct job_site *site;
    size_t waiting; /* how many ranks of the job have not ended one */
    size_t callers;
    int last_caller;
    uint64_t own, most; /* the count of the last caller, and the greatest of those before it */
};

static uint64_t key_of(const struct job_call_type *type, const struct job_site *site)
{
    const void *facts[] = {type->family, site};
    return table_key(facts, sizeof(facts), 0);
}

static struct call_site *add_site(struct table *sites, const struct job_call_type *type,
                                  const struct job_site *site)
{
    struct call_site *found = TABLE_ADD(sites, struct call_site, key_of(type, site));
    if (found && !found->type)
        *found = (struct call_site){found->key, type, site, .last_caller = -1};
    return found;
}

/* The oldest collective that the member has not ended, or NULL. */
static const struct job_operation *find_pending(const struct job *job,
                                                const struct job_member *member)
{
    for (uint32_t i = 0; i < member->operations.count; i++)
        if (job_operation(job, member->operations, i)->kind == SNAPSHOT_COLLECTIVE)
            return job_operation(job, member->operations, i);
    return NULL;
}

/* Adds the totals of `odd`, or with `of_others` those of all other ranks. */
static void add_totals(struct table *sites, const struct buffer *totals, int odd, bool of_others)
{
    for (size_t i = 0; i < BUFFER_COUNT(totals, struct job_total); i++) {
        const struct job_total *total = &BUFFER_ITEMS(totals, struct job_total)[i];
        struct call_site *site =
            (total->rank != odd) == of_others ? add_site(sites, total->type, total->site) : NULL;
        if (site && site->last_caller != total->rank) {
            site->most = MAX(site->most, site->own);
            site->own = 0;
            site->last_caller = total->rank;
            site->callers++;
        }
        if (site)
            site->own += total->count;
    }
}

/* Whether the others make calls of this family at a site of their own, as beside a root's. */
static bool has_counterpart(const struct table *sites, const struct call_site *lone)
{
    for (size_t i = 0; i < BUFFER_COUNT(&sites->slots, struct call_site); i++) {
        const struct call_site *site = &BUFFER_ITEMS(&sites->slots, struct call_site)[i];
        if (site->callers && site->type->family == lone->type->family &&
            site->last_caller != lone->last_caller && MAX(site->own, site->most) > !!site->waiting)
            return true;
    }
    return false;
}

static void describe(struct report_draft *report, const struct call_site *lone)
{
    struct statement *draft =
        statements_draft(&report->statements, SECTION_EVIDENCE, "called", "called");
    buffer_printf(&draft->gist, " %s", lone->type->name);
    wording_put_callers(&draft->gist, lone->site);
    if (lone->own > 1)
        buffer_printf(&draft->after, ", %" PRIu64 " times", lone->own);
    buffer_printf(&draft->after, ": only rank %d made that call", lone->last_caller);
    if (report->job->size > RANKS_COMPARED)
        buffer_printf(&draft->after, ", as far as the lowest %d ranks show", RANKS_COMPARED);
    statements_add(&report->statements, lone->last_caller);
}

/* `waits` has the sites at which the ranks of the whole job wait. */
static void compare_with_others(struct report_draft *report, const struct table *waits,
                                const struct buffer *totals, const struct job_member *odd)
{
    struct job *job = report->job;
    struct table sites = {0};
    table_copy(&sites, waits);
    add_totals(&sites, totals, odd->rank, true);
    add_totals(&sites, totals, odd->rank, false);

    /* A rank that has made a call too many waits in one that the others have left behind. */
    const struct job_operation *pending = find_pending(job, odd);
    const struct call_site *here =
        TABLE_FIND(&sites, struct call_site, key_of(pending->type, pending->site));
    bool is_behind = here && here->last_caller == odd->rank && here->own <= here->most;
    for (size_t i = 0; is_behind && i < BUFFER_COUNT(&sites.slots, struct call_site); i++) {
        const struct call_site *site = &BUFFER_ITEMS(&sites.slots, struct call_site)[i];
        if (site->callers == 1 && site->last_caller == odd->rank && !has_counterpart(&sites, site))
            describe(report, site);
    }
    table_free(&sites);
}

void lone_calls_describe(struct report_draft *report)
{
    struct job *job = report->job;
    enum cause cause = report->diagnosis->cause;
    if (!job->count_calls || (cause != CAUSE_COLLECTIVE_MISMATCH && cause != CAUSE_ROOT_MISMATCH &&
                              cause != CAUSE_MISSING_COLLECTIVE && cause != CAUSE_CYCLE))
        return;
    struct table waits = {0};
    for (size_t i = 0; i < job_member_count(job); i++) {
        const struct job_operation *pending = find_pending(job, job_member_at(job, i));
        struct call_site *site = pending ? add_site(&waits, pending->type, pending->site) : NULL;
        if (site)
            site->waiting++;
    }
    struct ranks odd = {0}, compared = {0};
    for (size_t i = 0; i < job_member_count(job) && ranks_count(&odd) < ODD_RANK_LIMIT; i++) {
        const struct job_operation *pending = find_pending(job, job_member_at(job, i));
        const struct call_site *site =
            pending ? TABLE_FIND(&waits, struct call_site, key_of(pending->type, pending->site))
                    : NULL;
        if (site && site->waiting == 1)
            ranks_add(&odd, job_member_at(job, i)->rank);
    }
    ranks_add_all(&compared, &odd);
    if (ranks_count(&odd))
        ranks_add_range(&compared, (struct rank_range){0, RANKS_COMPARED - 1});

    struct buffer totals = {0};
    job->count_calls(job, &compared, &totals);
    const struct job_member *member;
    for (struct member_walk walk = job_walk(job, &odd); (member = job_next(&walk));)
        compare_with_others(report, &waits, &totals, member);
    buffer_free(&totals);
    ranks_free(&compared);
    ranks_free(&odd);
    table_free(&waits);
}
