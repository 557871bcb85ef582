#include "formats/foreign/foreign.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/log.h"
#include "formats/foreign/bounds.h"
#include "formats/foreign/claims.h"
#include "formats/foreign/names.h"

struct foreign {
    const struct source_place *place;
    struct decoding_context shared;
    struct inventory inventory;
    struct source_listing found; /* what the inventory came to when it last changed */
    bool warned;
};

int foreign_create(const struct source_place *place, struct foreign **created)
{
    const char *fault = place->pattern ? pattern_fault(place->pattern) : NULL;
    if (fault) {
        log_error("bad pattern %s: %s", place->pattern, fault);
        return -EINVAL;
    }
    struct foreign *foreign = calloc(1, sizeof(*foreign));
    struct cache *cache = foreign ? cache_create(CACHE_LIMIT) : NULL;
    if (!cache) {
        log_error("%s: out of memory", place->path);
        free(foreign);
        return -ENOMEM;
    }
    foreign->place = place;
    foreign->shared = (struct decoding_context){place->dir, cache};
    *created = foreign;
    return 0;
}

void foreign_destroy(struct foreign *foreign)
{
    if (!foreign)
        return;
    source_listing_free(&foreign->found);
    inventory_free(&foreign->inventory);
    cache_destroy(foreign->shared.cache);
    free(foreign);
}

/* Whether the file's name has its rank or its pid in it, as far as can be told. */
static bool names_process(const struct rank_claim *claim)
{
    if (claim->file->pattern_rank != NAME_NO_RANK ||
        name_rank(claim->file->path, claim->reader->format) != NAME_NO_RANK)
        return true;
    int64_t number;
    for (unsigned i = 0; (number = name_number(claim->stem, i)) != NAME_NO_RANK; i++)
        if (number == claim->rank || number == claim->file->probe.facts.pid)
            return true;
    return false;
}

/* Gives the run the ranks that its `count` claims make up. */
static int plan_ranks(struct run *run, const struct rank_claim *claims, size_t count)
{
    struct rank_source *sources = calloc(count, sizeof(*sources));
    struct rank_plan *plans = calloc(count, sizeof(*plans));
    int error = sources && plans ? 0 : -ENOMEM;
    size_t ranks = 0;
    int64_t job_size = 0;
    for (size_t start = 0, end = 0; start < count && !error; start = end) {
        for (; end < count && claims[end].rank == claims[start].rank; end++) {
            int64_t size = claims[end].file->probe.facts.size;
            job_size = size <= RANK_LIMIT ? MAX(job_size, size) : job_size;
            sources[end] = (struct rank_source){
                .path = claims[end].file->path,
                .reader = claims[end].reader,
                .may_overlap = end > start && strcmp(claims[end].stem, claims[end - 1].stem),
            };
        }
        struct buffer problem = {0};
        claims_put_problem(claims + start, end - start, &problem);
        if (problem.size)
            buffer_string(&problem);
        plans[ranks++] = (struct rank_plan){(int)claims[start].rank, problem.data, sources + start,
                                            end - start, !names_process(&claims[start])};
        error = buffer_error(&problem);
    }
    if (!error)
        error = foreign_run_update(run, plans, ranks, (int)job_size);
    while (ranks)
        free(plans[--ranks].problem);
    free(plans);
    free(sources);
    return error;
}

static int64_t find_first_event_time(const struct rank_claim *claims, size_t count)
{
    int64_t first = 0;
    for (size_t i = 0; i < count; i++) {
        int64_t time = claims[i].file->probe.start_time;
        if (time >= EARLIEST_TIME && (!first || time < first))
            first = time;
    }
    return first;
}

static int add_run(struct foreign *foreign, const struct rank_claim *claims, size_t count,
                   struct source_listing *found)
{
    enum format format = claims->reader->format;
    char name[NAME_MAX];
    snprintf(name, sizeof(name), "%s%s%s", format_name(format), *claims->run ? "-" : "",
             claims->run);
    struct run *run = source_listing_find(&foreign->found, name);
    int error = 0;
    if (run)
        run_hold(run);
    else
        error = foreign_run_create(&foreign->shared, name, format, &run);
    if (!error)
        error = plan_ranks(run, claims, count);
    if (!error) {
        run->first_event_time = find_first_event_time(claims, count);
        source_listing_add(found, run);
    }
    run_release(run);
    return error;
}

static void add_ignored(struct foreign *foreign, const struct rank_claim *claim,
                        struct source_listing *found)
{
    struct buffer reason = {0};
    claim_put_reason(claim, &reason);
    source_listing_ignore(found, claim->file->path, buffer_string(&reason));
    if (claim->file->probe.reader && !foreign->warned) {
        log_warning("%s: %s", claim->file->path, buffer_string(&reason));
        foreign->warned = true;
    }
    buffer_free(&reason);
}

static int regroup(struct foreign *foreign)
{
    struct source_listing found = {0};
    struct claims claims;
    int error = claims_make(&claims, &foreign->inventory);
    for (size_t start = 0, end; !error && start < claims.ranked; start = end) {
        end = start + 1;
        while (end < claims.ranked && claims_share_run(&claims.items[start], &claims.items[end]))
            end++;
        error = add_run(foreign, claims.items + start, end - start, &found);
    }
    for (size_t i = claims.ranked; !error && i < claims.count; i++)
        add_ignored(foreign, &claims.items[i], &found);
    claims_free(&claims);

    if (error || (error = source_listing_error(&found))) {
        source_listing_free(&found);
        return error;
    }
    source_listing_free(&foreign->found);
    foreign->found = found;
    foreign->inventory.changed = false;
    return 0;
}

int foreign_list(struct foreign *foreign, struct source_listing *listing)
{
    int error = inventory_update(&foreign->inventory, foreign->place);
    if (!error && foreign->inventory.changed)
        error = regroup(foreign);
    return error ? error : source_listing_copy(listing, &foreign->found);
}
