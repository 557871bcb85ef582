#include "profile/hotspots.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/sorted.h"
#include "base/task.h"
#include "base/text.h"
#include "formats/native/pass.h"
#include "profile/take.h"
#include "stacks/sites.h"

/* The part of the time outside calls from which a lack of processors is told. */
#define READY_WORTH_TELLING 0.1

/* A trace may hold any numbers. Three times up to this can be added. */
#define TIME_LIMIT (INT64_MAX / 4)

struct hotspot_number {
    uint64_t key;
    uint32_t number; /* counted from 1 */
};

/* The time of one kind of thread of one rank at one place. */
struct hotspot_visit {
    const char *site, *function, *doing;
    enum sample_state state;
    enum sample_role role;
    enum sample_activity activity;
    uint32_t threads;
    uint32_t samples;
    int64_t time;
};

static int64_t bounded(int64_t time)
{
    return MIN(MAX(time, 0), TIME_LIMIT);
}

static struct hotspot *place_at(const struct hotspots *hotspots, uint32_t number)
{
    return &BUFFER_ITEMS(&hotspots->places, struct hotspot)[number - 1];
}

void hotspots_free(struct hotspots *hotspots)
{
    for (uint32_t i = 1; i <= hotspots_count(hotspots); i++) {
        free(place_at(hotspots, i)->site);
        free(place_at(hotspots, i)->function);
        free(place_at(hotspots, i)->doing);
    }
    buffer_free(&hotspots->places);
    buffer_free(&hotspots->ranks);
    ranks_free(&hotspots->unsampled);
    ranks_free(&hotspots->left_out);
    table_free(&hotspots->numbers);
    buffer_free(&hotspots->touched);
}

/* Each rank has its own files and pipes, so those of one system call make one row. */
static uint64_t visit_key(const struct hotspot_visit *visit)
{
    const uint64_t kind[] = {visit->state, visit->role == SAMPLE_CHILD, visit->activity};
    uint64_t key = table_key(kind, sizeof(kind), 0);
    key = table_key(visit->site, strlen(visit->site), key);
    key = table_key(visit->function, strlen(visit->function), key);
    return table_key(visit->doing, strcspn(visit->doing, visit->state ? "(" : ""), key);
}

/* Gives 0 if memory has run out. */
static uint32_t find_place(struct hotspots *hotspots, const struct hotspot_visit *visit)
{
    struct hotspot_number *entry =
        TABLE_ADD(&hotspots->numbers, struct hotspot_number, visit_key(visit));
    if (entry && entry->number)
        return entry->number;

    struct hotspot *place = (void *)buffer_reserve(&hotspots->places, sizeof(*place));
    if (entry && place) {
        *place =
            (struct hotspot){strdup(visit->site), strdup(visit->function), strdup(visit->doing),
                             visit->state,        .role = visit->role,     .least.time = INT64_MAX};
        hotspots->places.size += sizeof(*place);
        if (place->site && place->function && place->doing)
            return entry->number = (uint32_t)hotspots_count(hotspots);
    }
    hotspots->failed = true;
    return 0;
}

static void keep_costliest_file(struct hotspot *place, const struct hotspot_visit *visit)
{
    if (visit->time <= place->doing_time)
        return;
    place->doing_time = visit->time;
    char *doing = strcmp(place->doing, visit->doing) ? strdup(visit->doing) : NULL;
    if (doing) {
        free(place->doing);
        place->doing = doing;
    }
}

static void add_visit(struct hotspots *hotspots, const struct hotspot_visit *visit)
{
    uint32_t number = visit->time > 0 ? find_place(hotspots, visit) : 0;
    if (!number)
        return;
    struct hotspot *place = place_at(hotspots, number);
    if (!place->is_touched)
        buffer_append(&hotspots->touched, &number, sizeof(number));
    place->is_touched = true;
    place->role = MIN(place->role, visit->role);
    place->samples += visit->samples;
    place->thread_time += (double)visit->time;
    keep_costliest_file(place, visit);
    if (visit->role == SAMPLE_MAIN) {
        place->main_time = bounded(place->main_time + visit->time);
        hotspots->outside_time += (double)visit->time;
    } else {
        place->others_time += visit->time / MAX(visit->threads, 1);
    }
}

static void keep_least(struct hotspot *place, struct profile_extreme here)
{
    if ((COMPARE(here.time, place->least.time) ?: COMPARE(here.rank, place->least.rank)) < 0)
        place->least = here;
}

/* Finds a rank that was never at the place without keeping, for each place, all that were. */
static void note_absence(const struct hotspots *hotspots, struct hotspot *place)
{
    if (place->next_rank < BUFFER_COUNT(&hotspots->ranks, int))
        keep_least(place, (struct profile_extreme){
                              .rank = BUFFER_ITEMS(&hotspots->ranks, int)[place->next_rank]});
}

static void add_rank(struct hotspots *hotspots, int rank, int64_t time)
{
    for (size_t i = 0; i < BUFFER_COUNT(&hotspots->touched, uint32_t); i++) {
        struct hotspot *place = place_at(hotspots, BUFFER_ITEMS(&hotspots->touched, uint32_t)[i]);
        struct profile_extreme here = {rank, MAX(place->main_time, place->others_time)};
        note_absence(hotspots, place);
        keep_least(place, here);
        if ((COMPARE(here.time, place->most.time) ?: COMPARE(place->most.rank, rank)) > 0)
            place->most = here;
        place->time += (double)here.time;
        place->next_rank = BUFFER_COUNT(&hotspots->ranks, int) + 1;
        place->main_time = place->others_time = 0;
        place->is_touched = false;
    }
    hotspots->touched.size = 0;
    hotspots->whole_time += (double)time;
    hotspots->longest = MAX(hotspots->longest, time);
    buffer_append(&hotspots->ranks, &rank, sizeof(rank));
}

static const char *activity_text(enum sample_activity activity)
{
    static const char *const texts[] = {[SAMPLE_INPUT] = "in a DataLoader",
                                        [SAMPLE_COLLECTOR] = "garbage collection",
                                        [SAMPLE_DEVICE] = "waiting for a GPU"};
    return activity && activity < COUNT_OF(texts) ? texts[activity] : "";
}

static void add_sampled_place(struct hotspots *hotspots, const struct snapshot *summary,
                              const struct sampled_place *row)
{
    struct hotspot_visit visit = {
        .site = snapshot_text(summary, row->site),
        .function = snapshot_text(summary, row->function),
        .doing = snapshot_text(summary, row->doing),
        .state = row->state,
        .role = row->role,
        .activity = row->activity,
        .threads = (uint32_t)__builtin_popcountll(row->threads),
        .samples = row->samples,
        .time = row->time,
    };
    char doing[320];
    if (*activity_text(row->activity)) {
        snprintf(doing, sizeof(doing), "%.256s%s%s", visit.doing, *visit.doing ? ", " : "",
                 activity_text(row->activity));
        visit.doing = doing;
    }
    /* As Python exits, it has no line, and the collector's own functions tell a user nothing. */
    if (row->activity == SAMPLE_COLLECTOR && !*visit.site)
        visit.function = "gc";
    add_visit(hotspots, &visit);
    hotspots->ready_time += row->role == SAMPLE_MAIN ? (double)row->ready : 0;
}

void hotspots_add_samples(struct hotspots *hotspots, const struct rank_samples *samples)
{
    const struct snapshot *summary = &samples->summary;
    const struct resources *resources = samples_resources(samples);
    if (resources->missing && !*hotspots->why)
        snprintf(hotspots->why, sizeof(hotspots->why), "%s",
                 snapshot_text(summary, resources->missing));
    if (resources->missing || !resources->samples)
        return;

    const struct sampled_place *row;
    for (uint32_t i = 1; (row = samples_place(samples, i)); i++)
        if (*hotspot_state_name(row->state))
            add_sampled_place(hotspots, summary, row);
    hotspots->samples += resources->samples;
    add_rank(hotspots, resources->rank, MAX(resources->elapsed - resources->unsampled, 0));
}

static void put_call(struct buffer *out, const char *word, const char *call, const char *site)
{
    buffer_printf(out, "%s %s%s%s", word, call, *site ? " at " : "", site);
}

/* A stretch's site is that of the call that ends it, which follows the code that took the time. */
static void add_stretch(struct hotspots *hotspots, const struct snapshot *totals,
                        const struct snapshot_stretch *row, int64_t time,
                        struct site_finder *finder, const struct site_origin *origin)
{
    struct place from, to;
    struct buffer doing = {0};
    site_place(finder, origin, totals, row->from_site, &from);
    site_place(finder, origin, totals, row->to_site, &to);
    if (row->from_call)
        put_call(&doing, row->to_call ? "from" : "since", snapshot_text(totals, row->from_call),
                 from.site);
    if (row->to_call)
        put_call(&doing, row->from_call ? " to" : "before", snapshot_text(totals, row->to_call),
                 to.site);
    const struct place *place = row->to_call ? &to : &from;
    add_visit(hotspots,
              &(struct hotspot_visit){place->site, place->function,
                                      doing.size ? buffer_string(&doing) : "between other calls",
                                      .role = SAMPLE_MAIN, .time = time});
    hotspots->failed |= doing.failed;
    buffer_free(&doing);
}

static void add_stretches(struct hotspots *hotspots, struct run *run, const struct rank_look *look,
                          struct site_finder *finder)
{
    const struct observation *seen = &look->seen;
    const struct snapshot_times *times = snapshot_row(look->snapshot, SNAPSHOT_TIMES, 1);
    uint32_t count = snapshot_count(look->profile, SNAPSHOT_STRETCHES);
    hotspots->failed |= look->error == -ENOMEM;
    if (look->error || !times || !count)
        return;
    struct site_origin origin = {run, seen->host, seen->owner, seen->group};
    int64_t since_taken = bounded(profile_time_since_taken(seen, times));
    for (uint32_t i = 1; i <= count; i++) {
        const struct snapshot_stretch *row = snapshot_row(look->profile, SNAPSHOT_STRETCHES, i);
        bool is_under_way = row->from_call && !row->to_call;
        add_stretch(hotspots, look->profile, row,
                    bounded(row->time) + (is_under_way ? since_taken : 0), finder, &origin);
    }
    add_rank(hotspots, look->rank, bounded(times->elapsed) + since_taken);
    ranks_add(&hotspots->unsampled, look->rank);
}

static int compare_places(const void *left, const void *right)
{
    const struct hotspot *a = left, *b = right;
    int order = COMPARE(b->time, a->time) ?: strverscmp(a->site, b->site);
    return order ?: strcmp(a->function, b->function) ?: strcmp(a->doing, b->doing);
}

int hotspots_finish(struct hotspots *hotspots)
{
    if (hotspots->failed || hotspots->ranks.failed || hotspots->touched.failed ||
        hotspots->unsampled.ranges.failed || hotspots->left_out.ranges.failed)
        return -ENOMEM;
    for (uint32_t i = 1; i <= hotspots_count(hotspots); i++)
        note_absence(hotspots, place_at(hotspots, i));
    sorted_sort(&hotspots->places, sizeof(struct hotspot), compare_places);
    return 0;
}

static int visit_samples(struct rank_samples *samples, void *hotspots)
{
    hotspots_add_samples(hotspots, samples);
    return task_check();
}

static void add_ranks_to_set(struct ranks *set, const struct buffer *list)
{
    for (size_t i = 0; i < BUFFER_COUNT(list, int); i++)
        ranks_add(set, BUFFER_ITEMS(list, int)[i]);
}

static int add_ranks_without_samples(struct hotspots *hotspots, struct run *run)
{
    struct buffer list = {0}, unsampled = {0};
    struct ranks all = {0}, added = {0};
    struct site_finder finder = {0};
    int size = run_ranks(run, &list), error = MIN(size, 0);
    add_ranks_to_set(&added, &hotspots->ranks);
    for (size_t i = 0; i < BUFFER_COUNT(&list, int) && !error; i++)
        if (!ranks_contain(&added, BUFFER_ITEMS(&list, int)[i]))
            buffer_append(&unsampled, &BUFFER_ITEMS(&list, int)[i], sizeof(int));
    struct rank_pass pass = rank_pass_begin(run, &unsampled, LOOK_AT_PROFILE);
    for (const struct rank_look *look; (look = rank_pass_next(&pass));)
        add_stretches(hotspots, run, look, &finder);
    error = rank_pass_end(&pass) ?: buffer_error(&unsampled) ?: error;
    if (size > 0)
        ranks_add_range(&all, (struct rank_range){0, size - 1});
    add_ranks_to_set(&all, &list);
    ranks_add_all(&added, &hotspots->unsampled);
    ranks_add_difference(&hotspots->left_out, &all, &added);

    site_finder_close(&finder);
    ranks_free(&all);
    ranks_free(&added);
    buffer_free(&list);
    buffer_free(&unsampled);
    return error;
}

int hotspots_take(struct hotspots *hotspots, struct run *run)
{
    int error = 0;
    if (run && run->format == FORMAT_RANKFS) {
        /* Ranks whose samples cannot be read are like those that have none. */
        error = native_samples(run, SAMPLES_SUMMARY, visit_samples, hotspots);
        error = error == -ENOMEM ? error : task_check() ?: add_ranks_without_samples(hotspots, run);
    }
    if (!*hotspots->why && !hotspots->samples)
        snprintf(hotspots->why, sizeof(hotspots->why), "%s", hotspots_why_none(run));
    return error ?: hotspots_finish(hotspots);
}

double hotspots_share(const struct hotspots *hotspots, const struct hotspot *place)
{
    if (place->state && place->samples < HOTSPOT_ENOUGH_SAMPLES)
        return PROFILE_UNKNOWN;
    return profile_percent(place->time, hotspots->whole_time);
}

const char *hotspot_state_name(enum sample_state state)
{
    static const char *const names[] = {[SAMPLE_RUNNING] = "running",
                                        [SAMPLE_BLOCKED] = "blocked",
                                        [SAMPLE_PAGING] = "paging",
                                        [SAMPLE_STOPPED] = "stopped"};
    return state && state < COUNT_OF(names) ? names[state] : "";
}

const char *hotspot_role_name(enum sample_role role)
{
    return role == SAMPLE_MAIN ? "main" : role == SAMPLE_CHILD ? "children" : "threads";
}

const char *hotspots_why_none(const struct run *run)
{
    if (!run)
        return "there is no run";
    if (run->format != FORMAT_RANKFS)
        return "this is another tool's trace, and only rankfs-run samples a job";
    return "the run has only just begun, or was recorded without rankfs-run or by an earlier "
           "release";
}

static void put_coverage(struct buffer *out, const struct hotspots *hotspots)
{
    size_t count = BUFFER_COUNT(&hotspots->ranks, int);
    buffer_printf(out, "%zu rank%s spent %.0f%% of %s outside calls", count, count == 1 ? "" : "s",
                  profile_percent(hotspots->outside_time, hotspots->whole_time),
                  duration_text(hotspots->longest).text);
    if (hotspots->ready_time > READY_WORTH_TELLING * hotspots->outside_time)
        buffer_printf(out, ", and %.0f%% of that with no processor",
                      profile_percent(hotspots->ready_time, hotspots->outside_time));
    if (hotspots->samples)
        buffer_printf(out, ", by %" PRIu64 " samples", hotspots->samples);
}

void hotspots_put_summary(struct buffer *out, struct hotspots *hotspots)
{
    if (!hotspots->ranks.size) {
        buffer_puts(out, "no rank has samples");
    } else {
        put_coverage(out, hotspots);
        if (ranks_count(&hotspots->unsampled)) {
            buffer_puts(out, "; for want of samples, the stretches between calls are given of ");
            ranks_put_text(out, &hotspots->unsampled);
        }
        if (ranks_count(&hotspots->left_out)) {
            buffer_puts(out, "; left out for want of data: ");
            ranks_put_text(out, &hotspots->left_out);
        }
    }
    buffer_puts(out, *hotspots->why ? ": " : "");
    text_put_printable(out, hotspots->why);
}

/* The job need not have waited for a child process, or for a thread that slept. */
static const struct hotspot *find_ranks_first(const struct hotspots *hotspots)
{
    for (size_t i = 0; i < hotspots_count(hotspots); i++) {
        const struct hotspot *place = hotspots_at(hotspots, i);
        if (place->role == SAMPLE_MAIN ||
            (place->role == SAMPLE_THREAD && place->state == SAMPLE_RUNNING))
            return place;
    }
    return NULL;
}

bool hotspots_put_first(struct buffer *out, const struct hotspots *hotspots)
{
    const struct hotspot *place = find_ranks_first(hotspots);
    if (!place || hotspots_share(hotspots, place) < 0 || !(*place->site || *place->function))
        return false;
    buffer_printf(out, "%.0f%% of the time goes to %s%s%s%s%s", hotspots_share(hotspots, place),
                  place->function, *place->function && *place->site ? " at " : "", place->site,
                  *place->doing ? ", " : "", place->doing);
    return true;
}
