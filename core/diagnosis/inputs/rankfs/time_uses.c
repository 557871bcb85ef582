#include "diagnosis/inputs/rankfs/time_uses.h"

#include "base/task.h"
#include "formats/native/native.h"
#include "profile/hotspots.h"
#include "stacks/sites.h"

/* A place with less of a rank's time explains nothing. */
#define LEAST_SHARE 0.0005

/* A send that was held for less of the time is not worth a look at its receiver. */
#define LEAST_HELD_SHARE 0.05

struct use_reading {
    struct job *job;
    struct ranks *examined;
    struct time_window window;
    struct site_finder finder;
    struct hotspots hotspots;
};

/* Its texts may be NULL, and need not be the job's. */
static const struct work_place *share_place(struct job *job, struct work_place place)
{
    static const struct work_place unknown = {CAUSE_NONE, "", "", "", "", ""};
    const char **texts[] = {&place.site, &place.function, &place.caller, &place.doing,
                            &place.until};
    uint64_t key = table_key("work", strlen("work"), place.cause);
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        *texts[i] = texts_keep(job->texts, *texts[i] ?: "");
        key = table_key(texts[i], sizeof(const char *), key);
    }
    bool is_new;
    struct work_place *shared = job_share(job, key, sizeof(place), &is_new);
    if (is_new)
        *shared = place;
    return shared ?: &unknown;
}

static enum cause cause_of(const struct sampled_place *place)
{
    if (place->state == SAMPLE_IN_CALL || place->state == SAMPLE_STOPPED)
        return CAUSE_NONE;
    if (place->state == SAMPLE_PAGING)
        return CAUSE_PAGING;
    if (place->activity == SAMPLE_INPUT)
        return CAUSE_INPUT;
    if (place->activity == SAMPLE_COLLECTOR)
        return CAUSE_GARBAGE_COLLECTION;
    /* A thread may sleep or spin while its GPU computes. */
    return place->state == SAMPLE_BLOCKED && place->activity != SAMPLE_DEVICE ? CAUSE_BLOCKED
                                                                              : CAUSE_COMPUTE;
}

/*
 * The stored shares are rounded and have a top, so they are scaled to the place's time. There is a
 * limit to that, as some of the time may be from before the first period.
 */
static struct series read_shares(const struct sampled_place *place, int64_t period)
{
    struct series series = {.period = (double)period};
    double sum = 0;
    for (size_t i = 0; i < HISTORY_PERIODS; i++)
        sum += place->shares[i] * series.period / SAMPLED_PLACE_FULL;
    double scale = MIN((double)place->time / MAX(sum, 1), 2) / SAMPLED_PLACE_FULL;
    for (size_t i = 0; i < HISTORY_PERIODS; i++)
        series.shares[i] = (float)(place->shares[i] * scale);
    return series;
}

static void read_place(struct use_reading *reading, struct time_use *use,
                       const struct rank_samples *samples, const struct sampled_place *place)
{
    const struct snapshot *texts = &samples->summary;
    enum cause cause = cause_of(place);
    bool is_lack = place->role == SAMPLE_MAIN && (cause == CAUSE_INPUT || cause == CAUSE_PAGING);
    if (!cause || (!is_lack && !use->is_examined) || (double)place->time < use->time * LEAST_SHARE)
        return;
    struct spot spot = {
        .kind = place->role == SAMPLE_MAIN     ? SPOT_MAIN
                : place->role == SAMPLE_THREAD ? SPOT_THREADS
                                               : SPOT_CHILDREN,
        .time = (double)place->time,
        .ready = (double)place->ready,
        .count = place->samples,
        .shares = read_shares(place, samples_resources(samples)->period),
        .before_short_wait = (double)place->before_short_wait,
        .before_long_wait = (double)place->before_long_wait,
    };
    if (is_lack)
        *(cause == CAUSE_INPUT ? &use->input : &use->paging) +=
            spot_time(&spot, reading->window) * (1 - spot.ready / MAX(spot.time, 1));
    if (!use->is_examined)
        return;
    spot.place = share_place(reading->job, (struct work_place){
                                               .cause = cause,
                                               .site = snapshot_text(texts, place->site),
                                               .function = snapshot_text(texts, place->function),
                                               .caller = snapshot_text(texts, place->caller),
                                               .doing = snapshot_text(texts, place->doing),
                                           });
    buffer_append(&use->spots, &spot, sizeof(spot));
}

/* Where samples do not tell what lay outside calls, the scheduler's sums and the waits must do. */
static void estimate_outside(struct use_reading *reading, struct time_use *use, double running)
{
    const struct job_runtime *runtime = job_member(reading->job, use->rank)->runtime;
    double waiting = timings_waiting(&reading->job->timings, use->rank, reading->window);
    double awake = MAX(running + use->ready, 1);
    double spinning = runtime && runtime->sleeps_in_waits ? 0 : MIN(waiting * use->time, awake);
    use->outside_ready = use->ready * (1 - spinning / awake);
    use->asleep = MAX(use->time * (1 - waiting) - (awake - spinning), 0);
}

/* The time with no processor is a spot too, so that it is compared as any other is. */
static void read_periods(struct use_reading *reading, struct time_use *use,
                         const struct rank_samples *samples)
{
    const struct resources *all = samples_resources(samples);
    struct series ready = {.period = (double)all->period};
    struct series outside_ready = ready, asleep = ready, running = ready;
    const struct usage *usage;
    for (uint32_t i = 0; (usage = samples_period(samples, i + 1)); i++) {
        running.shares[i] = (float)usage->main_running / (float)all->period;
        ready.shares[i] = (float)usage->main_ready / (float)all->period;
        outside_ready.shares[i] = (float)usage->outside_ready / (float)all->period;
        asleep.shares[i] = (float)usage->outside_blocked / (float)all->period;
    }
    use->ready = series_sum(&ready, reading->window);
    use->outside_ready = series_sum(&outside_ready, reading->window);
    use->asleep = series_sum(&asleep, reading->window);
    if (!all->samples || all->unsampled > all->elapsed / 2) {
        estimate_outside(reading, use, series_sum(&running, reading->window));
        for (size_t i = 0; i < HISTORY_PERIODS; i++)
            outside_ready.shares[i] =
                (float)(ready.shares[i] * use->outside_ready / MAX(use->ready, 1));
    }
    if (!use->is_examined)
        return;
    struct spot spot = {
        .place = share_place(reading->job, (struct work_place){.cause = CAUSE_SHARED_PROCESSOR}),
        .kind = SPOT_MAIN,
        .time = use->outside_ready,
        .shares = outside_ready,
    };
    buffer_append(&use->spots, &spot, sizeof(spot));
}

/* The last period is left out: it is not full, and the rank may have been ending in it. */
static void read_memory(struct time_use *use, const struct rank_samples *samples)
{
    uint32_t stored = snapshot_count(&samples->summary, SNAPSHOT_USAGE);
    if (stored < MEMORY_READINGS / 2)
        return;
    use->memory_time = (double)samples_resources(samples)->period * (stored - 1);
    for (uint32_t i = 0; i < MEMORY_READINGS; i++) {
        uint32_t row = 1 + i * (stored - 2) / (MEMORY_READINGS - 1);
        use->memory[i] = (float)samples_period(samples, row)->memory;
    }
}

static struct processor_facts read_processors(struct job *job, const struct rank_samples *samples)
{
    const struct resources *all = samples_resources(samples);
    const struct snapshot *texts = &samples->summary;
    return (struct processor_facts){
        .host = texts_keep(job->texts, snapshot_text(texts, all->host)),
        .processors = texts_keep(job->texts, snapshot_text(texts, all->processors)),
        .idle_processors = texts_keep(job->texts, snapshot_text(texts, all->idle_processors)),
        .processor_count = all->processor_count,
        .busy_threads = all->busy_threads,
        .quota = all->throttled * 10 > all->watched ? all->quota / 1000.0 : 0,
        .neighbour = texts_keep(job->texts, snapshot_text(texts, all->neighbour)),
        .neighbour_pid = all->neighbour_pid,
    };
}

static int read_samples(struct rank_samples *samples, void *context)
{
    struct use_reading *reading = context;
    struct job *job = reading->job;
    const struct resources *all = samples_resources(samples);
    if (!job_has_rank(job, all->rank))
        return 0;
    hotspots_add_samples(&reading->hotspots, samples);
    double since_start = time_between(all->began, all->taken);
    if (!all->began || all->period <= 0 || since_start <= 0)
        return 0;

    struct time_use use = {
        .rank = all->rank,
        .has_sums = true,
        .time = MIN(MIN(since_start, (double)all->elapsed), reading->window.until),
        .loaders_busy = (double)all->loader_busy / (double)MAX(all->loader_time, 1),
        .processors = read_processors(job, samples),
        .is_examined = ranks_contain(reading->examined, all->rank),
    };
    read_periods(reading, &use, samples);
    read_memory(&use, samples);
    const struct sampled_place *place;
    for (uint32_t row = 1; (place = samples_place(samples, row)); row++)
        read_place(reading, &use, samples, place);
    buffer_append(&job->uses.ranks, &use, sizeof(use));
    if (job->uses.ranks.failed)
        buffer_free(&use.spots);
    return buffer_error(&job->uses.ranks) ?: task_check();
}

/* One rank's profile, as it is read. */
struct profile_reading {
    struct use_reading *reading;
    struct time_use *use;
    struct snapshot rows;
    struct site_origin origin;
    double least; /* time that a row must have */
};

static const struct work_place *read_call_place(struct profile_reading *profile, uint32_t site,
                                                struct work_place place)
{
    struct place found;
    site_place(&profile->reading->finder, &profile->origin, &profile->rows, site, &found);

    /* In code that has no lines, a function's name says more than an offset does. */
    place.site = *found.function && strstr(found.site, "+0x") ? "" : found.site;
    place.function = found.function;
    return share_place(profile->reading->job, place);
}

static void read_waits(struct profile_reading *profile)
{
    const struct snapshot_total *total;
    for (uint32_t row = 1; (total = snapshot_row(&profile->rows, SNAPSHOT_TOTALS, row)); row++) {
        if (!(total->flags & SNAPSHOT_WAITS) || row > SAMPLED_PLACE_LIMIT * 4)
            continue;
        struct work_place call = {.doing = snapshot_text(&profile->rows, total->call)};
        struct spot spot = {
            .place = read_call_place(profile, total->site, call),
            .kind = SPOT_WAIT,
            .time = (double)MAX(total->time, 0),
            .count = (double)total->count,
        };
        buffer_append(&profile->use->spots, &spot, sizeof(spot));
    }
}

static void read_stretches(struct profile_reading *profile)
{
    struct texts *texts = profile->reading->job->texts;
    const struct snapshot *rows = &profile->rows;
    const struct snapshot_stretch *stretch;
    for (uint32_t row = 1;
         row <= SAMPLED_PLACE_LIMIT && (stretch = snapshot_row(rows, SNAPSHOT_STRETCHES, row));
         row++) {
        if (!stretch->to_call || (double)stretch->time < profile->least)
            continue;
        const struct work_place *end =
            read_call_place(profile, stretch->to_site, (struct work_place){0});
        struct work_place place = {
            .doing = snapshot_text(rows, stretch->from_call),
            .until = texts_format(texts, "%s%s%s", snapshot_text(rows, stretch->to_call),
                                  *end->site       ? " at "
                                  : *end->function ? " in "
                                                   : "",
                                  *end->site ? end->site : end->function),
        };
        struct spot spot = {
            .place = read_call_place(profile, stretch->from_site, place),
            .kind = SPOT_STRETCH,
            .time = (double)stretch->time,
            .count = (double)stretch->count,
            .short_waits = stretch->short_waits,
            .long_waits = stretch->long_waits,
            .turns = stretch->turns,
            .is_sampled = stretch->is_sampled,
        };
        buffer_append(&profile->use->spots, &spot, sizeof(spot));
    }
}

static void observe_profile(struct run *run, int rank, struct observation *seen,
                            struct snapshot *profile)
{
    struct snapshot snapshot = {0};
    if (native_observe(run, rank, seen, &snapshot, profile))
        snapshot_free(profile);
    snapshot_free(&snapshot);
}

static double read_awaited(struct run *run, int receiver, int sender)
{
    struct observation seen;
    struct snapshot rows = {0};
    observe_profile(run, receiver, &seen, &rows);
    double awaited = 0;
    const struct snapshot_traffic *traffic;
    for (uint32_t row = 1; (traffic = snapshot_row(&rows, SNAPSHOT_TRAFFIC, row)); row++)
        awaited += traffic->peer == sender ? (double)traffic->awaited : 0;
    snapshot_free(&rows);
    return awaited;
}

static void read_held_send(struct profile_reading *profile)
{
    struct job *job = profile->reading->job;
    const struct snapshot_traffic *traffic, *longest = NULL;
    for (uint32_t row = 1; (traffic = snapshot_row(&profile->rows, SNAPSHOT_TRAFFIC, row)); row++)
        if (job_has_rank(job, traffic->peer) && (!longest || traffic->held > longest->held))
            longest = traffic;
    if (!longest || (double)longest->held <= profile->use->time * LEAST_HELD_SHARE)
        return;
    profile->use->send = (struct held_send){
        .place = read_call_place(profile, longest->held_site,
                                 (struct work_place){.cause = CAUSE_LATE_SEND}),
        .peer = longest->peer,
        .held = (double)longest->held,
        .awaited = read_awaited(job->run, longest->peer, profile->use->rank),
    };
}

static int read_profile(struct use_reading *reading, struct time_use *use)
{
    struct observation seen;
    struct profile_reading profile = {reading, use, .least = use->time * LEAST_SHARE};
    observe_profile(reading->job->run, use->rank, &seen, &profile.rows);
    profile.origin = (struct site_origin){reading->job->run, seen.host, seen.owner, seen.group};
    read_waits(&profile);
    read_stretches(&profile);
    read_held_send(&profile);
    snapshot_free(&profile.rows);
    return buffer_error(&use->spots) ?: task_check();
}

/* A rank with no samples still has a profile. */
static int add_unsampled(struct time_uses *uses, struct ranks *examined)
{
    struct ranks sampled = {0}, rest = {0};
    for (size_t i = 0; i < time_uses_count(uses); i++)
        if (time_uses_at(uses, i)->is_examined)
            ranks_add(&sampled, time_uses_at(uses, i)->rank);
    ranks_add_difference(&rest, examined, &sampled);
    const struct rank_range *ranges;
    for (size_t count = ranks_ranges(&rest, &ranges), i = 0; i < count; i++)
        for (int rank = ranges[i].first; rank <= ranges[i].last; rank++)
            buffer_append(&uses->ranks, &(struct time_use){.rank = rank, .is_examined = true},
                          sizeof(struct time_use));
    int error = buffer_error(&sampled.ranges) ?: buffer_error(&rest.ranges);
    ranks_free(&sampled);
    ranks_free(&rest);
    return error ?: buffer_error(&uses->ranks);
}

static int note_first_hotspot(struct use_reading *reading)
{
    struct buffer words = {0};
    int error = hotspots_finish(&reading->hotspots);
    if (!error && hotspots_put_first(&words, &reading->hotspots))
        reading->job->uses.first_hotspot = texts_keep(reading->job->texts, buffer_string(&words));
    buffer_free(&words);
    return error;
}

int native_read_time_uses(struct job *job, struct ranks *examined, struct time_window window)
{
    struct use_reading reading = {.job = job, .examined = examined, .window = window};
    int error = native_samples(job->run, SAMPLES_SUMMARY, read_samples, &reading);

    /* Samples that cannot be read leave a run its verdict. */
    error = error == -ENOMEM ? error : task_check();
    error = error ?: note_first_hotspot(&reading) ?: add_unsampled(&job->uses, examined);
    time_uses_sort(&job->uses);
    for (size_t i = 0; i < time_uses_count(&job->uses) && !error; i++)
        if (time_uses_at(&job->uses, i)->is_examined)
            error = read_profile(&reading, time_uses_at(&job->uses, i));
    hotspots_free(&reading.hotspots);
    site_finder_close(&reading.finder);
    return error;
}
