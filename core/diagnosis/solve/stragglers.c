#include "diagnosis/solve/stragglers.h"

#include "base/sorted.h"
#include "diagnosis/solve/excess.h"

/*
 * A straggler has cost at least the first of these. In a run of known length it has also cost a
 * share of that, or else the second: the last few collectives say little of a long run.
 */
#define LEAST_COST (20 * MILLISECOND)
#define ENOUGH_COST (250 * MILLISECOND)
#define LEAST_SHARE_OF_RUN 0.15

/* A straggler also makes the calls in which the job does at least this share of its waiting. */
#define LEAST_SHARED_WAITING 0.2

/* Ranks are short of processors if they lack one for this share of the time, ... */
#define CROWDED_SHARE 0.1

/* ... and then a straggler does this much more than the others, or lacks one far more often. */
#define LEAST_EXTRA_WORK 0.15
#define STARVED_FACTOR 2.5

/* With no samples to go by: a fair scheduler does not hold one rank back for half of the time. */
#define MOST_SHARE_BY_CHANCE 0.45

void stragglers_free(struct stragglers *stragglers)
{
    buffer_free(&stragglers->late);
    buffer_free(&stragglers->by_periods);
    buffer_free(&stragglers->by_collectives);
    ranks_free(&stragglers->suspects);
    ranks_free(&stragglers->delayed);
}

static void list_late(struct stragglers *stragglers, bool by_periods, double run_time)
{
    const struct buffer *rows = by_periods ? &stragglers->by_periods : &stragglers->by_collectives;
    double least_cost = MAX(MIN(run_time * LEAST_SHARE_OF_RUN, ENOUGH_COST), LEAST_COST);
    for (size_t i = 0; i < BUFFER_COUNT(rows, struct rank_lateness); i++) {
        const struct rank_lateness *row = &BUFFER_ITEMS(rows, struct rank_lateness)[i];
        const struct lateness *lateness = &row->lateness;
        enum lateness_kind kind = lateness_classify(lateness, least_cost);
        if (kind == LATE_NEVER || (kind == LATE_TOO_SELDOM && by_periods))
            continue;
        const struct lateness_stretch *stretch =
            kind == LATE_LATELY ? &lateness->latest : &lateness->whole;
        double end = by_periods ? lateness->whole.all.time : run_time;
        struct late_rank late = {
            .rank = row->rank,
            .excuse = kind == LATE_TOO_SELDOM ? EXCUSE_TOO_SELDOM
                      : kind == LATE_AT_FIRST ? EXCUSE_AT_FIRST
                                              : EXCUSE_NONE,
            .by_periods = by_periods,
            .is_lately = kind == LATE_LATELY,
            .is_hub = row->is_hub,
            .sums = stretch->all,
            /* One round in which it waited long does not make up for its lateness in the rest. */
            .cost = stretch->all.cost - MIN(stretch->worst.cost, 0),
            .window = {MAX(end - stretch->all.time, 0), end},
        };
        buffer_append(&stragglers->late, &late, sizeof(late));
    }
}

int stragglers_list(struct stragglers *stragglers, struct timings *timings)
{
    int error = lateness_by_periods(timings, &stragglers->by_periods)
                    ?: lateness_by_collectives(timings, &stragglers->by_collectives);
    if (error)
        return error;
    list_late(stragglers, true, timings->length);
    list_late(stragglers, false, timings->length);
    return buffer_error(&stragglers->late);
}

/* What the ranks are like on average. Shares are of their time. */
struct straggler_trial {
    const struct stragglers *stragglers;
    const struct timings *timings;
    const struct time_uses *uses;
    struct ranks late, late_at_first;

    /* Of all ranks. */
    struct breakdown waits;
    double waiting;
    double starved;

    /* Of those that were not late. */
    double ready, work, loaders_busy;
};

/* The share of the time in which the rank neither waited in a call nor lacked a processor. */
static double work_share(const struct straggler_trial *trial, const struct time_use *use)
{
    double waiting = timings_waiting(trial->timings, use->rank, (struct time_window){0, use->time});
    return 1 - waiting - use->outside_ready / use->time;
}

static void take_averages(struct straggler_trial *trial)
{
    const struct buffer *histories = &trial->timings->histories;
    size_t count = BUFFER_COUNT(histories, struct timings_history), others = 0;
    for (size_t i = 0; i < count; i++)
        trial->starved +=
            BUFFER_ITEMS(histories, struct timings_history)[i].starved / (double)count;

    for (size_t i = 0; i < time_uses_count(trial->uses); i++) {
        const struct time_use *use = time_uses_at(trial->uses, i);
        for (const struct spot *spot = NULL; (spot = time_use_next(use, SPOT_WAIT, spot));) {
            breakdown_add(&trial->waits, spot, spot->time);
            trial->waiting += spot->time;
        }
        if (!use->has_sums || ranks_contain(&trial->late, use->rank))
            continue;
        others++;
        trial->ready += (use->ready / use->time - trial->ready) / (double)others;
        trial->work += (work_share(trial, use) - trial->work) / (double)others;
        trial->loaders_busy += (use->loaders_busy - trial->loaders_busy) / (double)others;
    }
}

/* Whether a rank runs the code in which the others wait. A master and its workers do not. */
static bool has_same_role(const struct straggler_trial *trial, const struct time_use *use)
{
    struct breakdown counted = {0};
    double shared = 0;
    for (const struct spot *spot = NULL; (spot = time_use_next(use, SPOT_WAIT, spot));) {
        shared += breakdown_time(&counted, spot->place) > 0
                      ? 0
                      : breakdown_time(&trial->waits, spot->place);
        breakdown_add(&counted, spot, 1);
    }
    breakdown_free(&counted);
    return shared >= trial->waiting * LEAST_SHARED_WAITING;
}

static bool is_late_by_chance(const struct straggler_trial *trial, const struct late_rank *late,
                              const struct time_use *use)
{
    const struct timings_history *history = timings_history(trial->timings, late->rank);
    if (!history)
        return false;
    if (!use->has_sums) {
        double share = MIN(history->starved, 2 * trial->starved);
        return late->cost < late->sums.time * MIN(share, MOST_SHARE_BY_CHANCE);
    }
    double extra_work = (work_share(trial, use) - trial->work) * use->time;
    return trial->ready >= CROWDED_SHARE &&
           use->ready / use->time < trial->ready * STARVED_FACTOR &&
           extra_work < MAX(trial->work * late->sums.time * LEAST_EXTRA_WORK, late->cost / 4);
}

/*
 * To be last at a collective is no fault in a rank that, over the whole run, has waited about as
 * long as the others have.
 */
static bool has_waited_too(const struct straggler_trial *trial, const struct late_rank *late)
{
    const struct buffer *rows = &trial->stragglers->by_periods;
    size_t index = sorted_find(rows, sizeof(struct rank_lateness), &late->rank, sorted_by_int);
    if (index == BUFFER_COUNT(rows, struct rank_lateness))
        return false;
    const struct rank_lateness *row = &BUFFER_ITEMS(rows, struct rank_lateness)[index];
    const struct lateness *lateness = &row->lateness;
    double waiting = timings_waiting(trial->timings, late->rank,
                                     (struct time_window){0, lateness->whole.all.time});
    return row->rank == late->rank && lateness->whole.all.rounds && waiting >= LEAST_SHARE_OF_RUN &&
           lateness->excess < MAX(late->cost, lateness->latest.all.cost) / 2;
}

static enum excuse find_excuse(struct straggler_trial *trial, const struct late_rank *late)
{
    const struct time_use *use = time_uses_find(trial->uses, late->rank);

    /* Its last collectives may be no later than the start. */
    if (ranks_contain(&trial->late_at_first, late->rank))
        return EXCUSE_AT_FIRST;
    if (late->excuse)
        return late->excuse;
    if (is_late_by_chance(trial, late, use))
        return EXCUSE_PROCESSORS;
    if (trial->loaders_busy >= BUSY_LOADERS && use->input >= late->cost / 2)
        return EXCUSE_INPUT;

    /* A collective shows who came last. Periods show only who waited least. */
    if (!late->by_periods)
        return has_waited_too(trial, late) ? EXCUSE_WAITED_TOO : EXCUSE_NONE;
    return late->is_hub || (use->is_examined && !has_same_role(trial, use)) ? EXCUSE_OTHER_ROLE
                                                                            : EXCUSE_NONE;
}

/* Judges the ranks from `first` on that are of one comparison, and returns where they end. */
static size_t judge_some(struct straggler_trial *trial, struct stragglers *stragglers, size_t first)
{
    bool by_periods = stragglers_at(stragglers, first)->by_periods;
    size_t end = first, examined = 0, in_other_role = 0;
    for (; end < stragglers_count(stragglers); end++) {
        struct late_rank *late = stragglers_at(stragglers, end);
        if (late->by_periods != by_periods)
            break;
        late->excuse = find_excuse(trial, late);
        bool is_examined = time_uses_find(trial->uses, late->rank)->is_examined;
        examined += is_examined;
        in_other_role += is_examined && late->excuse == EXCUSE_OTHER_ROLE;
    }

    /* Of very many, only some are examined. The rest are taken to be as most of those are. */
    for (size_t i = first; i < end; i++) {
        struct late_rank *late = stragglers_at(stragglers, i);
        if (!late->excuse && in_other_role * 2 > examined &&
            !time_uses_find(trial->uses, late->rank)->is_examined)
            late->excuse = EXCUSE_OTHER_ROLE;
        if (!late->excuse)
            ranks_add(&stragglers->suspects, late->rank);
    }
    return end;
}

static void keep_suspects(struct stragglers *stragglers, size_t first, size_t end)
{
    const struct buffer *rows = stragglers_at(stragglers, first)->by_periods
                                    ? &stragglers->by_periods
                                    : &stragglers->by_collectives;
    for (size_t i = 0; i < BUFFER_COUNT(rows, struct rank_lateness); i++) {
        const struct rank_lateness *row = &BUFFER_ITEMS(rows, struct rank_lateness)[i];
        if (row->lateness.excess < 0 && !ranks_contain(&stragglers->suspects, row->rank))
            ranks_add(&stragglers->delayed, row->rank);
    }
    size_t kept = 0;
    for (size_t i = first; i < end; i++)
        if (!stragglers_at(stragglers, i)->excuse)
            *stragglers_at(stragglers, kept++) = *stragglers_at(stragglers, i);
    stragglers->late.size = kept * sizeof(struct late_rank);
}

int stragglers_judge(struct stragglers *stragglers, const struct timings *timings,
                     const struct time_uses *uses)
{
    if (!stragglers_count(stragglers))
        return 0;
    struct straggler_trial trial = {.stragglers = stragglers, .timings = timings, .uses = uses};
    for (size_t i = 0; i < stragglers_count(stragglers); i++) {
        const struct late_rank *late = stragglers_at(stragglers, i);
        if (!late->excuse)
            ranks_add(&trial.late, late->rank);
        if (late->by_periods && late->excuse == EXCUSE_AT_FIRST)
            ranks_add(&trial.late_at_first, late->rank);
    }
    take_averages(&trial);
    for (size_t first = 0, end; first < stragglers_count(stragglers); first = end) {
        end = judge_some(&trial, stragglers, first);
        if (ranks_count(&stragglers->suspects)) {
            keep_suspects(stragglers, first, end);
            break;
        }
    }
    bool failed = trial.late.ranges.failed || trial.late_at_first.ranges.failed ||
                  stragglers->suspects.ranges.failed || stragglers->delayed.ranges.failed;
    ranks_free(&trial.late);
    ranks_free(&trial.late_at_first);
    return breakdown_free(&trial.waits) ?: failed ? -ENOMEM : 0;
}
