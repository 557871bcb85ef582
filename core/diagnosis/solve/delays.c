#include "diagnosis/solve/delays.h"

/* What begins within this many periods was so from the start. */
#define FIRST_PERIODS 4

static bool are_one_matter(const struct delay *a, const struct delay *b)
{
    const struct work_place *here = a->excess.place, *there = b->excess.place;
    if (a->cause != b->cause)
        return false;
    if (!here || !there || (a->cause != CAUSE_COMPUTE && a->cause != CAUSE_BLOCKED))
        return true;
    return here->function == there->function &&
           (here->site == there->site || (a->cause == CAUSE_COMPUTE && *here->function));
}

void delays_add(struct delay_search *search, struct delay delay)
{
    if (!ranks_count(&delay.ranks))
        ranks_add(&delay.ranks, delay.worst);
    for (size_t i = 0; i < BUFFER_COUNT(search->delays, struct delay); i++) {
        struct delay *known = &BUFFER_ITEMS(search->delays, struct delay)[i];
        if (!are_one_matter(known, &delay))
            continue;
        struct ranks all = known->ranks;
        ranks_add_all(&all, &delay.ranks);
        ranks_free(&delay.ranks);
        if (delay.cost > known->cost && known->is_lateness == delay.is_lateness)
            *known = delay;
        known->cost = MAX(known->cost, delay.cost);
        known->ranks = all;
        search->error = search->error ?: buffer_error(&all.ranges);
        return;
    }
    buffer_append(search->delays, &delay, sizeof(delay));
    search->error =
        search->error ?: buffer_error(search->delays) ?: buffer_error(&delay.ranks.ranges);
    if (search->delays->failed)
        ranks_free(&delay.ranks);
}

double delays_onset(const struct delay_search *search, const struct series *series)
{
    size_t count = (size_t)MIN(search->window.until / MAX(series->period, 1), HISTORY_PERIODS),
           onset = 0;
    double all = 0, tail = 0, best = 0, after = 0;
    for (size_t i = 0; i < count; i++)
        all += series->shares[i];

    /* The split into a low part and a high one that leaves the least squared error. */
    for (size_t i = count; i-- > 1;) {
        tail += series->shares[i];
        double rise = tail / (double)(count - i) - (all - tail) / (double)i;
        double fit = rise > 0 ? rise * rise * (double)(i * (count - i)) : 0;
        if (fit > best) {
            best = fit;
            onset = i;
            after = tail;
        }
    }
    bool was_low = onset >= FIRST_PERIODS &&
                   (all - after) / (double)onset < after / (double)(count - onset) / 3;
    return was_low ? (double)onset * series->period : FROM_THE_START;
}

struct series delays_waiting_beyond(const struct delay_search *search, int rank)
{
    struct series sum = {.period = search->timings->period}, one;
    double others = 0;
    for (size_t i = 0; i < time_uses_count(search->uses); i++) {
        const struct time_use *use = time_uses_at(search->uses, i);
        if (use->is_examined && !delays_is_suspect(search, use->rank) &&
            timings_waiting_series(search->timings, use->rank, &one)) {
            series_add(&sum, &one, 1);
            others++;
        }
    }
    if (timings_waiting_series(search->timings, rank, &one))
        series_add(&sum, &one, -others);
    return sum;
}

static bool is_other(const struct delay_search *search, const struct time_use *use, int rank)
{
    return use->is_examined && use->has_sums && use->rank != rank &&
           !delays_is_suspect(search, use->rank);
}

void delays_add_others(const struct delay_search *search, int rank, struct breakdown *breakdown,
                       enum spot_kind kind, struct time_window window)
{
    double count = 0;
    for (size_t i = 0; i < time_uses_count(search->uses); i++)
        count += is_other(search, time_uses_at(search->uses, i), rank);
    for (size_t i = 0; i < time_uses_count(search->uses); i++)
        if (is_other(search, time_uses_at(search->uses, i), rank))
            breakdown_add_rank(breakdown, time_uses_at(search->uses, i), kind, window, 1 / count);
}
