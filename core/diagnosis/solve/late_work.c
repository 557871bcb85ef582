#include "diagnosis/solve/late_work.h"

#include "diagnosis/solve/turns.h"

/* On a noisy host the same work takes now more time and now less, so that must cost more. */
#define LEAST_SHARE_IN_SAME_CODE 0.15

/* A cause explains a straggler if it is this much of its cost. */
#define LEAST_PART 0.2

/* A call that is made less often is part of a job's start or end. */
#define LEAST_CALLS 8

/* So many ranks that are late for one call are explained. Each takes a pass over all the others. */
#define LATE_CALL_LIMIT 32

/* The causes that places have. */
static const enum cause place_causes[] = {CAUSE_COMPUTE, CAUSE_BLOCKED,
                                          CAUSE_INPUT,   CAUSE_GARBAGE_COLLECTION,
                                          CAUSE_PAGING,  CAUSE_SHARED_PROCESSOR};

static struct excess compare_rank(struct delay_search *search, const struct time_use *use,
                                  enum spot_kind kind, struct time_window window,
                                  const struct breakdown *others, enum cause cause)
{
    struct breakdown own = {0};
    breakdown_add_rank(&own, use, kind, window, 1);
    struct excess excess = excess_find(&own, others, cause);
    delays_note_error(search, breakdown_free(&own));
    return excess;
}

static bool is_placed(const struct excess *excess)
{
    const struct work_place *place = excess->place;
    return place && (*place->site || *place->function || *place->doing ||
                     place->cause == CAUSE_SHARED_PROCESSOR);
}

/* What stragglers are compared with. */
struct usual_rank {
    struct time_window window;
    struct breakdown main, threads, stretches;
    double asleep; /* outside calls */
};

/* A main thread that sleeps until other threads are done is not where the time goes. */
static void follow_to_threads(struct delay_search *search, struct delay *delay,
                              const struct time_use *use, const struct usual_rank *usual)
{
    if (delay->cause != CAUSE_BLOCKED ||
        strncmp(delay->excess.place->doing, "futex", strlen("futex")) != 0)
        return;
    struct excess found =
        compare_rank(search, use, SPOT_THREADS, usual->window, &usual->threads, CAUSE_COMPUTE);
    if (found.time < delay->excess.time / 2 || !is_placed(&found))
        return;
    found.at_place *= delay->excess.time / found.time;
    found.time = delay->excess.time;
    delay->cause = CAUSE_COMPUTE;
    delay->excess = found;
}

static void explain_straggler(struct delay_search *search, const struct late_rank *late,
                              const struct usual_rank *usual)
{
    const struct time_use *use = time_uses_find(search->uses, late->rank);
    struct series beyond = delays_waiting_beyond(search, late->rank);
    struct delay model = {
        .worst = late->rank, .is_lateness = true, .since = delays_onset(search, &beyond)};
    double outside = MAX(use->time - delays_waiting_of(search, late->rank) - use->asleep, 1);
    double queueing = outside / MAX(outside - use->outside_ready, outside / 8);

    double explained = 0, ready_explained = 0;
    for (size_t i = 0; i < COUNT_OF(place_causes); i++) {
        struct delay delay = model;
        delay.cause = place_causes[i];
        delay.excess =
            compare_rank(search, use, SPOT_MAIN, usual->window, &usual->main, delay.cause);
        double time = delay.excess.time * (delay.cause == CAUSE_COMPUTE ? queueing : 1);
        time -= delay.cause == CAUSE_SHARED_PROCESSOR ? ready_explained : 0;
        if (!is_placed(&delay.excess) || time < late->cost * LEAST_PART)
            continue;
        delay.cost = MIN(time, late->cost);
        explained += delay.cost;
        ready_explained +=
            delay.cause == CAUSE_COMPUTE ? MAX(delay.cost - delay.excess.time, 0) : 0;
        follow_to_threads(search, &delay, use, usual);
        delays_add(search, delay);
    }
    search->ready_explained = MAX(search->ready_explained, ready_explained);

    /* Where samples do not tell, the stretch is known all the same. */
    model.excess =
        compare_rank(search, use, SPOT_STRETCH, usual->window, &usual->stretches, CAUSE_NONE);
    model.cost = MIN(model.excess.time, late->cost);
    model.cause =
        use->asleep - usual->asleep > model.excess.time / 2 ? CAUSE_BLOCKED : CAUSE_COMPUTE;
    if (explained <= 0 && model.excess.place && model.cost >= late->cost / 2)
        delays_add(search, model);
}

void late_work_of_stragglers(struct delay_search *search)
{
    const struct stragglers *stragglers = search->stragglers;
    if (!ranks_count(&search->stragglers->suspects))
        return;
    struct usual_rank usual = {.window = {search->window.until, 0}};
    for (size_t i = 0; i < stragglers_count(stragglers); i++) {
        usual.window.from = MIN(usual.window.from, stragglers_at(stragglers, i)->window.from);
        usual.window.until = MAX(usual.window.until, stragglers_at(stragglers, i)->window.until);
    }
    delays_add_others(search, -1, &usual.main, SPOT_MAIN, usual.window);
    delays_add_others(search, -1, &usual.threads, SPOT_THREADS, usual.window);
    delays_add_others(search, -1, &usual.stretches, SPOT_STRETCH, usual.window);
    double others = 0;
    for (size_t i = 0; i < time_uses_count(search->uses); i++) {
        const struct time_use *use = time_uses_at(search->uses, i);
        if (use->has_sums && !delays_is_suspect(search, use->rank))
            usual.asleep += (use->asleep - usual.asleep) / ++others;
    }

    for (size_t i = 0; i < stragglers_count(stragglers) && others > 0; i++) {
        const struct time_use *use =
            time_uses_find(search->uses, stragglers_at(stragglers, i)->rank);
        if (use->is_examined && use->has_sums)
            explain_straggler(search, stragglers_at(stragglers, i), &usual);
    }
    delays_note_error(search, breakdown_free(&usual.main));
    delays_note_error(search, breakdown_free(&usual.threads));
    delays_note_error(search, breakdown_free(&usual.stretches));
}

static double onset_of_waits(const struct delay_search *search)
{
    struct series waits = delays_waiting_beyond(search, -1);
    return delays_onset(search, &waits);
}

/* For how long every rank has waited, for no reason that has been found so far. */
static double waiting_left(const struct delay_search *search)
{
    return search->least_waiting - search->waiting_explained;
}

static void add_turns(struct delay_search *search, struct turns *turns, enum cause cause,
                      struct excess excess)
{
    /* The examined ranks stand for all. */
    double all = (double)time_uses_count(search->uses), examined = (double)turns->examined;
    double extra = MIN(excess.time, turns->extra) * all / examined;
    double waiting =
        MIN(turns->waiting, search->least_waiting) * MIN(excess.time / turns->extra * 2, 1);

    /* Work that only the late rank does could be dropped. Other work can only be evened out. */
    struct delay delay = {
        .cause = cause,
        .worst = turns->worst,
        .in_turn = true,
        .cost = MIN(extra, excess.is_distinct ? waiting * all / (all - 1) : waiting),
        .since = onset_of_waits(search),
        .excess = excess,
    };
    if (!delays_is_costly(search, delay.cost,
                          excess.is_distinct ? DELAY_LEAST_SHARE : LEAST_SHARE_IN_SAME_CODE))
        return;
    search->waiting_explained = MAX(search->waiting_explained, waiting);
    ranks_add_all(&delay.ranks, &turns->ranks);
    for (size_t i = 0; all > examined && (double)ranks_count(&turns->ranks) > examined * 0.9 &&
                       i < time_uses_count(search->uses);
         i++)
        if (!time_uses_at(search->uses, i)->is_examined)
            ranks_add(&delay.ranks, time_uses_at(search->uses, i)->rank);
    delays_add(search, delay);
}

void late_work_in_turn(struct delay_search *search)
{
    struct turns turns = {0};
    delays_note_error(search, turns_measure(&turns, search->uses));
    bool has_places = false;
    for (size_t i = 0; i < COUNT_OF(place_causes) && ranks_count(&turns.ranks); i++) {
        struct excess excess = excess_find(&turns.late, &turns.early, place_causes[i]);
        if (!is_placed(&excess))
            continue;
        has_places = true;
        add_turns(search, &turns, place_causes[i], excess);
    }
    if (ranks_count(&turns.ranks) && !has_places) {
        struct excess excess =
            excess_find(&turns.late_stretches, &turns.early_stretches, CAUSE_NONE);
        excess.time -= turns.ready;
        excess.is_distinct = false;
        const struct time_use *use = time_uses_find(search->uses, turns.worst);
        bool sleeps = use->asleep * 2 > use->time - delays_waiting_of(search, use->rank);
        if (excess.place && excess.time > 0)
            add_turns(search, &turns, sleeps ? CAUSE_BLOCKED : CAUSE_COMPUTE, excess);
    }
    delays_note_error(search, turns_free(&turns));
}

void late_work_with_held_sends(struct delay_search *search)
{
    double most = 0;
    for (size_t i = 0; i < time_uses_count(search->uses); i++) {
        const struct time_use *use = time_uses_at(search->uses, i);
        const struct held_send *send = &use->send;

        /* A receiver waits all the same for a sender that is slow, or that has no processor. */
        double cost = MIN(MIN(send->held, send->awaited - use->ready), waiting_left(search));
        if (!send->place || send->awaited < send->held / 2 ||
            delays_is_suspect(search, use->rank) ||
            !delays_is_costly(search, cost, DELAY_LEAST_SHARE))
            continue;
        most = MAX(most, cost);
        delays_add(search, (struct delay){.cause = CAUSE_LATE_SEND,
                                          .worst = use->rank,
                                          .cost = cost,
                                          .since = onset_of_waits(search),
                                          .excess = {.time = send->held, .place = send->place}});
    }
    search->waiting_explained += most;
}

/* What a rank does while its GPU is busy makes it late for nothing, and counts as its waiting. */
static double hidden_work(struct delay_search *search, const struct time_use *use)
{
    double outside_calls = delays_waiting_of(search, use->rank);
    for (const struct spot *spot = NULL; (spot = time_use_next(use, SPOT_WAIT, spot));)
        outside_calls -= spot->time;
    return MAX(outside_calls, 0);
}

/*
 * Stretches cannot stand in for samples here. Ranks that make other calls have other stretches,
 * though they do the same work.
 */
static void explain_late_call(struct delay_search *search, const struct time_use *use,
                              const struct work_place *call)
{
    struct breakdown waits = {0}, samples = {0};
    delays_add_others(search, use->rank, &samples, SPOT_MAIN, search->window);
    delays_add_others(search, use->rank, &waits, SPOT_WAIT, search->window);
    breakdown_add_rank(&waits, use, SPOT_WAIT, search->window, -1);
    double lateness = breakdown_time(&waits, call) - hidden_work(search, use);

    /* Unless every rank waits about as long as that, this one is simply the slowest. */
    for (size_t i = 0; i < COUNT_OF(place_causes) && lateness <= 2 * waiting_left(search); i++) {
        struct delay delay = {
            .cause = place_causes[i],
            .worst = use->rank,
            .in_turn = true,
            .excess =
                compare_rank(search, use, SPOT_MAIN, search->window, &samples, place_causes[i]),
            .call = call,
        };
        delay.cost = MIN(lateness, delay.excess.time);
        if (delay.cause == CAUSE_SHARED_PROCESSOR || !is_placed(&delay.excess) ||
            !delay.excess.is_distinct || delay.excess.at_place < lateness / 2 ||
            !delays_is_costly(search, delay.cost, DELAY_LEAST_SHARE))
            continue;
        delay.since = onset_of_waits(search);
        delays_add(search, delay);
    }
    delays_note_error(search, breakdown_free(&waits));
    delays_note_error(search, breakdown_free(&samples));
}

/* Of the calls that the rank keeps making, the one in which it waits least beside the mean. */
static const struct work_place *find_late_call(struct delay_search *search,
                                               const struct time_use *use,
                                               const struct breakdown *mean)
{
    const struct work_place *call = NULL;
    struct breakdown own = {0};
    breakdown_add_rank(&own, use, SPOT_WAIT, search->window, 1);

    /* The mean has the rank in it, which halves the difference where there are two. */
    double most = MAX(search->window.until * DELAY_LEAST_SHARE, DELAY_LEAST_COST) / 2;
    for (const struct spot *spot = NULL; (spot = time_use_next(use, SPOT_WAIT, spot));) {
        double usual = breakdown_time(mean, spot->place), time = breakdown_time(&own, spot->place);
        if (spot->count >= LEAST_CALLS && time < usual / 2 && usual - time > most) {
            most = usual - time;
            call = spot->place;
        }
    }
    delays_note_error(search, breakdown_free(&own));
    return call;
}

void late_work_before_one_call(struct delay_search *search)
{
    if (ranks_count(&search->stragglers->suspects) ||
        !delays_is_costly(search, 2 * waiting_left(search), DELAY_LEAST_SHARE))
        return;
    struct breakdown mean = {0};
    delays_add_others(search, -1, &mean, SPOT_WAIT, search->window);
    for (size_t i = 0, explained = 0;
         i < time_uses_count(search->uses) && explained < LATE_CALL_LIMIT; i++) {
        const struct time_use *use = time_uses_at(search->uses, i);
        const struct work_place *call = use->has_sums ? find_late_call(search, use, &mean) : NULL;
        if (call) {
            explain_late_call(search, use, call);
            explained++;
        }
    }
    delays_note_error(search, breakdown_free(&mean));
}
