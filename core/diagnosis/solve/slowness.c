#include "diagnosis/solve/slowness.h"

#include <math.h>

#include "base/sorted.h"
#include "diagnosis/solve/late_work.h"
#include "diagnosis/solve/shortages.h"

/* So many ranks stand for the job, and so many for its stragglers. Each costs an open. */
#define EXAMINED_LIMIT 256

/* What one finding must cost for the job to be `slow`. */
#define SLOW_SHARE 0.2
#define SLOW_COST SECOND

void slowness_free(struct slowness *slowness)
{
    for (size_t i = 0; i < slowness_count(slowness); i++)
        ranks_free(&slowness_at(slowness, i)->ranks);
    buffer_free(&slowness->delays);
    stragglers_free(&slowness->stragglers);
}

static void measure_waiting(struct slowness *slowness, struct delay_search *search)
{
    const struct buffer *histories = &search->timings->histories;
    size_t count = BUFFER_COUNT(histories, struct timings_history);
    slowness->waiting = count ? 0 : -1;
    for (size_t i = 0; i < count; i++) {
        double waiting =
            delays_waiting_of(search, BUFFER_ITEMS(histories, struct timings_history)[i].rank);
        search->least_waiting = i ? MIN(search->least_waiting, waiting) : waiting;
        slowness->waiting += waiting / MAX(search->window.until, 1) / (double)count;
    }
}

/* A call that is made once or twice, as MPI_Init is, is not where ranks keep waiting. */
static void find_wait(struct slowness *slowness, struct delay_search *search)
{
    struct breakdown waits = {0};
    for (size_t i = 0; i < time_uses_count(search->uses); i++) {
        const struct time_use *use = time_uses_at(search->uses, i);
        for (const struct spot *spot = NULL; (spot = time_use_next(use, SPOT_WAIT, spot));)
            if (!delays_is_suspect(search, use->rank) && (spot->count < 1 || spot->count > 2))
                breakdown_add(&waits, spot, spot->time);
    }
    slowness->wait = excess_find(&waits, &(struct breakdown){0}, CAUSE_NONE).place;
    delays_note_error(search, breakdown_free(&waits));
}

static void find_stretch(struct slowness *slowness, struct delay_search *search)
{
    struct breakdown stretches = {0};
    delays_add_others(search, -1, &stretches, SPOT_STRETCH, search->window);
    slowness->stretch = excess_find(&stretches, &(struct breakdown){0}, CAUSE_NONE);
    delays_note_error(search, breakdown_free(&stretches));
}

/* The k-th of the examined among `count`. No stride picks only the first rank of each host. */
static size_t spread_evenly(size_t k, size_t count)
{
    size_t first = k * count / MIN(count, EXAMINED_LIMIT);
    return first + table_key(&k, sizeof(k), 0) % MAX(count / EXAMINED_LIMIT, 1);
}

/* Where waits were not timed, as a GPU's may not be, only the samples tell how long the run is. */
static int read_untimed_uses(struct slowness *slowness, struct job *job, struct ranks *examined)
{
    struct timings *timings = &job->timings;
    int error = job->read_uses(job, examined, (struct time_window){0, INFINITY});
    for (size_t i = 0; i < time_uses_count(&job->uses); i++)
        timings->length = MAX(timings->length, time_uses_at(&job->uses, i)->time);
    timings->period = timings->length / HISTORY_PERIODS;
    slowness->window.until = timings->length;
    for (size_t i = 0; i < stragglers_count(&slowness->stragglers); i++) {
        struct late_rank *late = stragglers_at(&slowness->stragglers, i);
        late->window =
            (struct time_window){MAX(timings->length - late->sums.time, 0), timings->length};
    }
    return error;
}

static int read_uses(struct slowness *slowness, struct job *job)
{
    size_t count = job_member_count(job), late = stragglers_count(&slowness->stragglers);
    struct ranks examined = {0};
    for (size_t k = 0; k < MIN(count, EXAMINED_LIMIT); k++)
        ranks_add(&examined, job_member_at(job, spread_evenly(k, count))->rank);
    for (size_t k = 0; k < MIN(late, EXAMINED_LIMIT); k++)
        ranks_add(&examined, stragglers_at(&slowness->stragglers, spread_evenly(k, late))->rank);
    int error = buffer_error(&examined.ranges);
    if (!error && !job->timings.histories.size && !slowness->has_failed)
        error = read_untimed_uses(slowness, job, &examined);
    else if (!error)
        error = job->read_uses(job, &examined, slowness->window);
    ranks_free(&examined);
    return error;
}

static int compare_delays(const void *left, const void *right)
{
    const struct delay *a = left, *b = right;
    return COMPARE(b->cost, a->cost) ?: COMPARE(a->cause, b->cause) ?: COMPARE(a->worst, b->worst);
}

static void give_verdict(struct slowness *slowness, struct diagnosis *diagnosis)
{
    const struct delay *first = slowness_count(slowness) ? slowness_at(slowness, 0) : NULL;
    if (ranks_count(&slowness->stragglers.suspects)) {
        diagnosis->verdict = VERDICT_STRAGGLER;
        ranks_add_all(&diagnosis->suspects, &slowness->stragglers.suspects);
        ranks_add_all(&diagnosis->delayed, &slowness->stragglers.delayed);
    } else if (first && first->cost >= MAX(slowness->window.until * SLOW_SHARE, SLOW_COST)) {
        diagnosis->verdict = VERDICT_SLOW;
    }
    if (first && first->cost > 0 && diagnosis->verdict != VERDICT_OK)
        diagnosis->cause = first->cause;
}

int slowness_find(struct slowness *slowness, struct job *job, struct diagnosis *diagnosis)
{
    bool has_failed = diagnosis->verdict != VERDICT_OK;
    double time = has_failed ? job->timings.last_call : job->timings.length;
    *slowness = (struct slowness){.has_failed = has_failed, .window = {0, time}};
    int error = stragglers_list(&slowness->stragglers, &job->timings);
    if (!error && job->read_uses)
        error = read_uses(slowness, job);
    error = error ?: stragglers_judge(&slowness->stragglers, &job->timings, &job->uses);
    if (error)
        return error;

    struct delay_search search = {&job->timings, &job->uses, &slowness->stragglers,
                                  slowness->window, .delays = &slowness->delays};
    measure_waiting(slowness, &search);
    find_wait(slowness, &search);
    find_stretch(slowness, &search);
    late_work_of_stragglers(&search);
    shortages_find(&search);
    late_work_in_turn(&search);
    late_work_with_held_sends(&search);
    late_work_before_one_call(&search);
    sorted_sort(&slowness->delays, sizeof(struct delay), compare_delays);
    if (!has_failed)
        give_verdict(slowness, diagnosis);
    return search.error;
}
