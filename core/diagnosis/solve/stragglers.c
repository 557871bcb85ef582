#include "diagnosis/solve/stragglers.h"

#include "base/text.h"
#include "diagnosis/solve/lateness.h"
#include "profile/take.h"

/*
 * A straggler has cost at least the first of these. In a run of known length it has also cost a
 * share of that, or else the second: the last few collectives say little of a long run.
 */
#define LEAST_COST (20 * MILLISECOND)
#define ENOUGH_COST (250 * MILLISECOND)
#define LEAST_SHARE_OF_RUN 0.15

/* A straggler also makes the calls in which the job does at least this share of its waiting. */
#define LEAST_SHARED_WAITING 0.2

/* However crowded the host, a fair scheduler does not hold one rank back for half of the time. */
#define MOST_SHARE_BY_CHANCE 0.45

#define RANKS_TOLD 32
#define SITES_TOLD 2

struct straggler_search {
    struct diagnosis *diagnosis;
    struct buffer *remark;
    struct run *run;
    const struct timings *timings;
    double least_cost;
    double starved; /* as in struct timings_history, on average */

    struct buffer ranks; /* of struct rank_lateness */
    bool by_periods;     /* and not by collectives */

    /* By periods. Their last collectives may be no later than that. */
    struct ranks late_only_at_first;

    struct profile profile; /* taken only once there is a suspect */
    bool has_profile;
};

static struct duration_text time_text(double time)
{
    return duration_text((int64_t)MIN(time, (double)(INT64_MAX / 2)));
}

static bool is_straggler(enum lateness_kind kind)
{
    return kind == LATE_THROUGHOUT || kind == LATE_LATELY;
}

static const struct lateness_stretch *late_stretch(const struct rank_lateness *row,
                                                   enum lateness_kind kind)
{
    return kind == LATE_LATELY ? &row->lateness.latest : &row->lateness.whole;
}

/* One round in which the rank itself waited long does not make up for its lateness in the rest. */
static double cost_of(const struct lateness_stretch *stretch)
{
    return stretch->all.cost - MIN(stretch->worst.cost, 0);
}

/* Where ranks outnumber processors, the scheduler can keep any one of them last for a while. */
static bool is_by_chance(const struct straggler_search *search, int rank,
                         const struct lateness_stretch *stretch)
{
    const struct timings_history *history = timings_history(search->timings, rank);
    double share = history ? MIN(history->starved, 2 * search->starved) : 0;
    return cost_of(stretch) < stretch->all.time * MIN(share, MOST_SHARE_BY_CHANCE);
}

static enum lateness_kind classify_rank(struct straggler_search *search,
                                        const struct rank_lateness *row)
{
    if (ranks_contain(&search->late_only_at_first, row->rank))
        return LATE_AT_FIRST;
    enum lateness_kind kind = lateness_classify(&row->lateness, search->least_cost);
    return is_straggler(kind) && is_by_chance(search, row->rank, late_stretch(row, kind))
               ? LATE_BY_CHANCE
               : kind;
}

/* Another tool's profile would take a second reading of all its events. */
static int take_profile(struct straggler_search *search)
{
    if (search->has_profile || !search->run || search->run->format != FORMAT_RANKFS)
        return 0;
    search->has_profile = true;
    return profile_take(&search->profile, search->run, PROFILE_CALLS);
}

static double waiting_time(const struct profile_call *call)
{
    return call->waits ? MAX(call->time, 0) : 0;
}

/* Whether a rank runs the code in which the others wait. A master and its workers do not. */
static bool has_same_role(struct straggler_search *search, const struct rank_lateness *row)
{
    double all = 0, shared = 0;
    for (size_t i = 0; i < BUFFER_COUNT(&search->profile.calls, struct profile_call); i++) {
        struct profile_call *call = &BUFFER_ITEMS(&search->profile.calls, struct profile_call)[i];
        all += waiting_time(call);
        shared += ranks_contain(&call->callers, row->rank) ? waiting_time(call) : 0;
    }
    return !row->is_hub && shared >= all * LEAST_SHARED_WAITING;
}

static void tell_cost(struct straggler_search *search, const struct rank_lateness *row,
                      enum lateness_kind kind)
{
    const struct lateness_stretch *stretch = late_stretch(row, kind);
    const struct lateness_sums *sums = &stretch->all;
    double cost = cost_of(stretch);
    double percent = 100 * cost / MAX(sums->time, cost);
    if (search->by_periods)
        diagnosis_say(search->diagnosis, "rank %d has cost the job about %s, or %.0f%% of %s %s",
                      row->rank, time_text(cost).text, percent,
                      kind == LATE_LATELY ? "the last" : "its", time_text(sums->time).text);
    else
        diagnosis_say(search->diagnosis,
                      "rank %d was late for %d of %s%d collectives, which cost each of the others "
                      "about %s, or %.0f%% of that time",
                      row->rank, sums->rounds_late, kind == LATE_LATELY ? "the last " : "",
                      sums->rounds, time_text(cost).text, percent);
}

static void tell_sites(struct straggler_search *search)
{
    const struct profile_call *calls = BUFFER_ITEMS(&search->profile.calls, struct profile_call);
    size_t count = BUFFER_COUNT(&search->profile.calls, struct profile_call);
    double longest = 0;
    for (size_t i = 0, told = 0; i < count && told < SITES_TOLD; i++) {
        const struct profile_call *call = &calls[i];
        if (waiting_time(call) <= longest / 4 ||
            ranks_contain(&search->diagnosis->suspects, call->most.rank))
            continue;
        diagnosis_say(search->diagnosis, "the others %s in %s%s%s, rank %d for %s",
                      told++ ? "also wait" : "wait most", call->name, *call->site ? " at " : "",
                      call->site, call->most.rank, duration_text(call->most.time).text);
        longest = MAX(longest, call->time);
    }
}

static void declare(struct straggler_search *search)
{
    struct diagnosis *diagnosis = search->diagnosis;
    struct ranks *suspects = &diagnosis->suspects;
    diagnosis->verdict = VERDICT_STRAGGLER;
    if (search->by_periods)
        diagnosis_say_of(diagnosis, suspects, "%s the others waiting",
                         ranks_word(suspects, "keeps", "keep"));
    else
        diagnosis_say_of(diagnosis, suspects, "%s arriving last at collectives",
                         ranks_word(suspects, "keeps", "keep"));

    size_t told = 0;
    for (size_t i = 0; i < BUFFER_COUNT(&search->ranks, struct rank_lateness); i++) {
        const struct rank_lateness *row = &BUFFER_ITEMS(&search->ranks, struct rank_lateness)[i];
        enum lateness_kind kind = classify_rank(search, row);
        if (row->lateness.excess < 0 && !is_straggler(kind))
            ranks_add(&diagnosis->delayed, row->rank);
        if (!is_straggler(kind) || told++ >= RANKS_TOLD)
            continue;
        tell_cost(search, row, kind);
        if (told == 1)
            tell_sites(search);
    }
}

/* Only the first remark is kept. */
static void remark_on(struct straggler_search *search, const struct rank_lateness *row,
                      enum lateness_kind kind)
{
    const struct lateness_sums *sums = &row->lateness.whole.all;
    if (search->remark->size)
        return;
    if (is_straggler(kind))
        buffer_printf(search->remark,
                      "rank %d waits about %s less than the others, but makes other calls than "
                      "they do, as a master or its worker would",
                      row->rank, time_text(sums->cost).text);
    else if (kind == LATE_AT_FIRST)
        buffer_printf(search->remark,
                      "rank %d kept the others waiting for about %s at first, but not since",
                      row->rank, time_text(sums->cost).text);
    else if (kind == LATE_BY_CHANCE)
        buffer_printf(search->remark,
                      "rank %d was often late, but ranks waited for a processor for %.0f%% of the "
                      "time, which can explain that",
                      row->rank, 100 * MIN(search->starved, 1));
    else if (kind == LATE_TOO_SELDOM && !search->by_periods)
        buffer_printf(search->remark,
                      "rank %d was late for %d of %d collectives, by about %s in all; that is too "
                      "few to call it a straggler",
                      row->rank, sums->rounds_late, sums->rounds, time_text(sums->cost).text);
}

static int classify_ranks(struct straggler_search *search)
{
    struct ranks suspects = {0};
    bool roles_differ = false;
    int error = 0;
    for (size_t i = 0; i < BUFFER_COUNT(&search->ranks, struct rank_lateness) && !error; i++) {
        const struct rank_lateness *row = &BUFFER_ITEMS(&search->ranks, struct rank_lateness)[i];
        enum lateness_kind kind = classify_rank(search, row);
        if (search->by_periods && kind == LATE_AT_FIRST)
            ranks_add(&search->late_only_at_first, row->rank);
        if (is_straggler(kind)) {
            ranks_add(&suspects, row->rank);
            error = take_profile(search);

            /* A collective shows who came last. Periods show only who waited least. */
            if (!search->by_periods || error || has_same_role(search, row))
                continue;
            roles_differ = true;
        }
        remark_on(search, row, kind);
    }
    if (!error && ranks_count(&suspects) && !roles_differ) {
        ranks_add_all(&search->diagnosis->suspects, &suspects);
        declare(search);
    }
    ranks_free(&suspects);
    return error;
}

static double least_cost(const struct timings *timings)
{
    double run_time = 0;
    for (size_t i = 0; i < BUFFER_COUNT(&timings->histories, struct timings_history); i++) {
        const struct timings_history *history =
            &BUFFER_ITEMS(&timings->histories, struct timings_history)[i];
        run_time = MAX(run_time, (double)history->period * history->period_count);
    }
    return MAX(MIN(run_time * LEAST_SHARE_OF_RUN, ENOUGH_COST), LEAST_COST);
}

static double average_starved(const struct timings *timings)
{
    size_t count = BUFFER_COUNT(&timings->histories, struct timings_history);
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += BUFFER_ITEMS(&timings->histories, struct timings_history)[i].starved;
    return sum / (double)MAX(count, 1);
}

/* Returns the number of rounds, or a negative errno. */
static int search_in(struct straggler_search *search, struct timings *timings, bool by_periods)
{
    search->by_periods = by_periods;
    search->ranks.size = 0;
    int rounds =
        (by_periods ? lateness_by_periods : lateness_by_collectives)(timings, &search->ranks);
    return rounds < 0 ? rounds : classify_ranks(search) ?: rounds;
}

int stragglers_find(struct timings *timings, struct run *run, struct diagnosis *diagnosis,
                    struct buffer *remark)
{
    struct straggler_search search = {
        .diagnosis = diagnosis,
        .remark = remark,
        .run = run,
        .timings = timings,
        .least_cost = least_cost(timings),
        .starved = average_starved(timings),
    };
    int periods = search_in(&search, timings, true), collectives = 0;
    if (periods >= 0 && diagnosis->verdict != VERDICT_STRAGGLER)
        collectives = search_in(&search, timings, false);
    if (diagnosis->verdict == VERDICT_STRAGGLER)
        remark->size = 0;
    buffer_free(&search.ranks);
    ranks_free(&search.late_only_at_first);
    profile_free(&search.profile);
    return periods < 0 ? periods : collectives < 0 ? collectives : periods + collectives;
}
