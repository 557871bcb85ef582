#include "diagnosis/solve/shortages.h"

/* Memory that has grown by less, or by less of what there was, is no leak to speak of. */
#define LEAST_GROWTH (128 << 20)
#define LEAST_GROWTH_SHARE 0.2

static double lack_of(const struct time_use *use, enum cause cause, bool counts_calls)
{
    return cause == CAUSE_INPUT    ? use->input
           : cause == CAUSE_PAGING ? use->paging
           : counts_calls          ? use->ready
                                   : use->outside_ready;
}

/*
 * A rank that spins in a call with no processor may be holding a message up. But if some rank
 * sleeps much, the others may as well be waiting for that.
 */
static bool does_ready_count_in_calls(const struct delay_search *search)
{
    for (size_t i = 0; i < time_uses_count(search->uses); i++)
        if (time_uses_at(search->uses, i)->asleep > search->window.until * DELAY_LEAST_SHARE)
            return false;
    return true;
}

/* Where and since when the examined ranks among the delay's have lacked it. */
static void place_lack(struct delay_search *search, struct delay *delay)
{
    struct breakdown lacking = {0};
    struct series sum = {.period = search->timings->period};
    for (size_t i = 0; i < time_uses_count(search->uses); i++) {
        const struct time_use *use = time_uses_at(search->uses, i);
        if (!use->is_examined || !ranks_contain(&delay->ranks, use->rank))
            continue;
        breakdown_add_rank(&lacking, use, SPOT_MAIN, search->window, 1);
        for (const struct spot *spot = NULL; (spot = time_use_next(use, SPOT_MAIN, spot));)
            if (spot->place->cause == delay->cause)
                series_add(&sum, &spot->shares, 1);
    }
    delay->excess = excess_find(&lacking, &(struct breakdown){0}, delay->cause);
    delay->since = delays_onset(search, &sum);
    delays_note_error(search, breakdown_free(&lacking));
}

/* What a rank lacks costs the job only as far as the rank had no time to spare. */
static void weigh_lack(const struct delay_search *search, struct delay *delay, bool counts_calls)
{
    for (size_t i = 0; i < time_uses_count(search->uses); i++) {
        const struct time_use *use = time_uses_at(search->uses, i);
        double lack = lack_of(use, delay->cause, counts_calls);
        if (lack <= delay->cost || !timings_history(search->timings, use->rank))
            continue;
        double cost = lack - (delays_waiting_of(search, use->rank) - search->least_waiting);
        if (delay->cause == CAUSE_SHARED_PROCESSOR && delays_is_suspect(search, use->rank))
            cost -= search->ready_explained;
        delay->worst = cost > delay->cost ? use->rank : delay->worst;
        delay->cost = MIN(MAX(cost, delay->cost), search->window.until);
    }
}

/* With no times of waits, any rank may have time to spare. What all lack is lost for certain. */
static void weigh_untimed_lack(const struct delay_search *search, struct delay *delay)
{
    for (size_t i = 0; i < time_uses_count(search->uses); i++) {
        const struct time_use *use = time_uses_at(search->uses, i);
        double lack = lack_of(use, delay->cause, false);
        if (!i || lack < delay->cost) {
            delay->cost = lack;
            delay->worst = use->rank;
        }
    }
}

static void find_lack(struct delay_search *search, enum cause cause)
{
    bool counts_calls = does_ready_count_in_calls(search);
    struct delay delay = {.cause = cause};
    if (search->timings->histories.size)
        weigh_lack(search, &delay, counts_calls);
    else
        weigh_untimed_lack(search, &delay);
    if (!delays_is_costly(search, delay.cost, DELAY_LEAST_SHARE))
        return;
    for (size_t i = 0; i < time_uses_count(search->uses); i++) {
        const struct time_use *use = time_uses_at(search->uses, i);
        if (lack_of(use, cause, counts_calls) >= delay.cost / 2 ||
            (cause == CAUSE_INPUT && use->loaders_busy >= BUSY_LOADERS))
            ranks_add(&delay.ranks, use->rank);
    }
    place_lack(search, &delay);
    delays_add(search, delay);
}

int shortages_growth_start(const struct time_use *use)
{
    const int last = MEMORY_READINGS - 1, parts = 4;
    const float *memory = use->memory;
    for (int first = 1; first <= last / 2 + 2; first++) {
        float growth = memory[last] - memory[first];
        bool is_steady = growth >= MAX(LEAST_GROWTH, memory[first] * LEAST_GROWTH_SHARE) &&
                         memory[first + 1] - memory[first] >= growth / (float)(last - first) / 4;
        for (int part = 0; part < parts && is_steady; part++)
            is_steady = memory[first + (last - first) * (part + 1) / parts] -
                            memory[first + (last - first) * part / parts] >=
                        growth / (float)(3 * parts);
        if (is_steady)
            return first;
    }
    return -1;
}

static void find_growth(struct delay_search *search)
{
    struct delay delay = {.cause = CAUSE_MEMORY_GROWTH};
    float most = 0;
    for (size_t i = 0; i < time_uses_count(search->uses); i++) {
        const struct time_use *use = time_uses_at(search->uses, i);
        int first = shortages_growth_start(use);
        if (first < 0)
            continue;
        ranks_add(&delay.ranks, use->rank);
        if (use->memory[MEMORY_READINGS - 1] - use->memory[first] <= most)
            continue;
        most = use->memory[MEMORY_READINGS - 1] - use->memory[first];
        delay.worst = use->rank;
        delay.since =
            first <= 2 ? FROM_THE_START : use->memory_time * first / (MEMORY_READINGS - 1);
    }
    if (most > 0)
        delays_add(search, delay);
}

void shortages_find(struct delay_search *search)
{
    find_lack(search, CAUSE_INPUT);
    find_lack(search, CAUSE_PAGING);
    find_lack(search, CAUSE_SHARED_PROCESSOR);
    find_growth(search);
}
