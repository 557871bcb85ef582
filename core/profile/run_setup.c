#include "profile/run_setup.h"

#include <stdio.h>

#include "base/ranks.h"
#include "base/table.h"
#include "base/task.h"
#include "formats/native/native_run.h"

#define NAMED_LIMIT 4

/* The different values that the ranks have of one thing. */
struct setup_tally {
    struct table seen;
    uint64_t key; /* of that set, in whatever order it was met */
    struct named_value {
        char text[96];
        uint64_t key;
        struct ranks ranks;
    } named[NAMED_LIMIT]; /* the first that were met */
};

static void tally_add(struct setup_tally *tally, const char *text, int rank)
{
    uint64_t key = table_key(text, strlen(text), 0);
    size_t known = tally->seen.count;
    if (!*text || !TABLE_ADD(&tally->seen, uint64_t, key))
        return;
    tally->key += tally->seen.count > known ? key : 0;
    if (tally->seen.count > known && known < NAMED_LIMIT) {
        snprintf(tally->named[known].text, sizeof(tally->named[known].text), "%s", text);
        tally->named[known].key = key;
    }
    for (struct named_value *value = tally->named; value < tally->named + NAMED_LIMIT; value++)
        if (value->key == key)
            ranks_add(&value->ranks, rank);
}

static int compare_lowest_ranks(const void *left, const void *right)
{
    return ranks_lowest(&((struct named_value *)left)->ranks) -
           ranks_lowest(&((struct named_value *)right)->ranks);
}

/* Gives "0-3", or "0 (rank 0), 1 (rank 1)", and frees the tally. */
static void tally_finish(struct setup_tally *tally, struct setup_value *value)
{
    size_t count = tally->seen.count, named = MIN(count, NAMED_LIMIT);
    qsort(tally->named, named, sizeof(*tally->named), compare_lowest_ranks);
    for (size_t i = 0; i < named; i++) {
        buffer_printf(&value->text, "%s%s", i ? ", " : "", tally->named[i].text);
        if (count > 1) {
            buffer_puts(&value->text, " (");
            ranks_put_text(&value->text, &tally->named[i].ranks);
            buffer_putc(&value->text, ')');
        }
        ranks_free(&tally->named[i].ranks);
    }
    if (count > named)
        buffer_printf(&value->text, " and %zu more", count - named);
    value->key = tally->key;
    value->text.failed |= tally->seen.slots.failed;
    table_free(&tally->seen);
}

static int add_resources(struct rank_samples *samples, void *context)
{
    struct setup_tally *tallies = context;
    const struct resources *resources = samples_resources(samples);
    char threads[16] = "";
    if (resources->threads)
        snprintf(threads, sizeof(threads), "%u", resources->threads);
    tally_add(&tallies[SETUP_BINDING], snapshot_text(&samples->summary, resources->processors),
              resources->rank);
    tally_add(&tallies[SETUP_THREADS], threads, resources->rank);
    return task_check();
}

static void add_host_and_runtimes(struct setup_tally *tallies, struct run *run, int rank)
{
    struct observation seen;
    struct snapshot snapshot = {0};
    native_observe(run, rank, &seen, &snapshot, NULL);
    tally_add(&tallies[SETUP_HOSTS], seen.host, rank);
    const struct snapshot_runtime *runtime;
    for (uint32_t i = 1; (runtime = snapshot_row(&snapshot, SNAPSHOT_RUNTIMES, i)); i++)
        tally_add(&tallies[SETUP_RUNTIME], snapshot_text(&snapshot, runtime->version), rank);
    snapshot_free(&snapshot);
}

static int add_native(struct setup_tally *tallies, struct run *run, const struct buffer *ranks)
{
    for (size_t i = 0; i < BUFFER_COUNT(ranks, int) && !task_check(); i++)
        add_host_and_runtimes(tallies, run, BUFFER_ITEMS(ranks, int)[i]);
    int error = native_samples(run, SAMPLES_SUMMARY, add_resources, tallies);
    return error == -ENOMEM ? error : task_check();
}

int run_setup_take(struct run_setup *setup, struct run *run)
{
    struct setup_tally tallies[SETUP_ASPECT_COUNT] = {0};
    struct buffer ranks = {0};
    int size = run_ranks(run, &ranks), error = MIN(size, 0);
    if (!error && run->format == FORMAT_RANKFS) {
        error = add_native(tallies, run, &ranks);
        buffer_puts(&setup->values[SETUP_COMMAND].text, native_run_of(run)->manifest.command);
    }
    size = MAX(size, (int)BUFFER_COUNT(&ranks, int));
    if (size > 0)
        buffer_printf(&setup->values[SETUP_RANKS].text, "%d", size);

    for (enum setup_aspect aspect = 0; aspect < SETUP_ASPECT_COUNT; aspect++) {
        struct setup_value *value = &setup->values[aspect];
        if (value->text.size)
            value->key = table_key(value->text.data, value->text.size, 0);
        else
            tally_finish(&tallies[aspect], value);
        error = error ?: buffer_error(&value->text);
    }
    buffer_free(&ranks);
    return error;
}

void run_setup_free(struct run_setup *setup)
{
    for (enum setup_aspect aspect = 0; aspect < SETUP_ASPECT_COUNT; aspect++)
        buffer_free(&setup->values[aspect].text);
}

const char *setup_aspect_name(enum setup_aspect aspect)
{
    static const char *const names[] = {"command", "ranks",   "hosts",
                                        "binding", "threads", "runtime"};
    return names[aspect];
}
