#include "views/resources.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/sorted.h"
#include "base/task.h"
#include "formats/native/native.h"
#include "profile/hotspots.h"
#include "views/seconds.h"
#include "json/write.h"

/* Fewer periods than this do not show whether memory grows. */
#define GROWTH_PERIODS 8

struct resource_row {
    int rank;
    uint32_t host, processors; /* in the table's text */
    uint32_t threads;
    int64_t running, ready;
    uint64_t memory, peak_memory, read, written;
    int64_t growth; /* bytes a second */
    bool has_growth;
};

struct resource_table {
    struct buffer rows; /* of struct resource_row, by rank */
    struct snapshot text;
    size_t left_out; /* of the job's ranks */
    const char *why; /* there are no rows, or NULL */
};

static double most_memory(const struct rank_samples *samples, uint32_t first, uint32_t count)
{
    uint64_t most = 0;
    for (uint32_t row = first; row < first + count; row++)
        most = MAX(most, samples_period(samples, row)->memory);
    return (double)most;
}

/*
 * Between the peaks of the run's last two quarters, since every program grows while it starts, and
 * may free all that it had before it ends. The last period is not full, and is left out.
 */
static void measure_growth(struct resource_row *row, const struct rank_samples *samples)
{
    uint32_t count = snapshot_count(&samples->summary, SNAPSHOT_USAGE);
    int64_t period = samples_resources(samples)->period;
    if (count < GROWTH_PERIODS || period < SNAPSHOT_FIRST_PERIOD)
        return;
    uint32_t quarter = count / 4;
    double from = most_memory(samples, count - 2 * quarter, quarter);
    double to = most_memory(samples, count - quarter, quarter);
    double growth = (to - from) * SECOND / ((double)period * quarter);
    row->has_growth =
        from > 0 && to > 0 && growth > (double)INT64_MIN && growth < (double)INT64_MAX;
    row->growth = row->has_growth ? (int64_t)growth : 0;
}

static int add_rank(struct rank_samples *samples, void *context)
{
    struct resource_table *table = context;
    const struct resources *resources = samples_resources(samples);
    struct resource_row row = {
        .rank = resources->rank,
        .host = snapshot_add_text(&table->text, snapshot_text(&samples->summary, resources->host)),
        .processors = snapshot_add_text(&table->text,
                                        snapshot_text(&samples->summary, resources->processors)),
        .threads = resources->threads,
        .running = resources->total.running,
        .ready = resources->total.ready,
        .memory = resources->total.memory,
        .peak_memory = resources->peak_memory,
        .read = resources->total.read,
        .written = resources->total.written,
    };
    measure_growth(&row, samples);
    buffer_append(&table->rows, &row, sizeof(row));
    return task_check();
}

static int take_rows(struct resource_table *table, struct run *run)
{
    int error = native_samples(run, SAMPLES_SUMMARY, add_rank, table);
    if (error == -ENOMEM || table->rows.failed || table->text.tables[SNAPSHOT_TEXT].failed)
        return -ENOMEM;
    sorted_sort(&table->rows, sizeof(struct resource_row), sorted_by_int);

    struct buffer ranks = {0};
    int size = run_ranks(run, &ranks);
    size_t all = MAX((size_t)MAX(size, 0), BUFFER_COUNT(&ranks, int));
    table->left_out = all - MIN(all, BUFFER_COUNT(&table->rows, struct resource_row));
    buffer_free(&ranks);
    return task_check() ?: MIN(size, 0);
}

static void add_row(struct columns *cells, const struct resource_table *table,
                    const struct resource_row *row)
{
    char growth[24] = "";
    if (row->has_growth)
        snprintf(growth, sizeof(growth), "%" PRId64, row->growth);
    columns_add_number(cells, (uint64_t)row->rank);
    columns_add_text(cells, snapshot_text(&table->text, row->host));
    columns_add_text(cells, snapshot_text(&table->text, row->processors));
    columns_add_number(cells, row->threads);
    seconds_add(cells, (double)row->running, 3);
    seconds_add(cells, (double)row->ready, 3);
    columns_add_number(cells, row->memory);
    columns_add_number(cells, row->peak_memory);
    columns_add_text(cells, *growth ? growth : "-");
    columns_add_number(cells, row->read);
    columns_add_number(cells, row->written);
}

static void put_text(struct buffer *out, const struct resource_table *table)
{
    static const struct column columns[] = {
        {"rank", true},    {"host", false}, {"processors", false}, {"threads", true},
        {"running", true}, {"ready", true}, {"memory", true},      {"peak_memory", true},
        {"growth", true},  {"read", true},  {"written", true},
    };
    struct columns cells;
    columns_init(&cells, columns, COUNT_OF(columns));
    for (size_t i = 0; i < BUFFER_COUNT(&table->rows, struct resource_row); i++)
        add_row(&cells, table, &BUFFER_ITEMS(&table->rows, struct resource_row)[i]);
    columns_finish(&cells, out);
    if (table->why)
        buffer_printf(out, "# no rank's resources are known: %s\n", table->why);
    else if (table->left_out)
        buffer_printf(out, "# left out for want of data: %zu of the job's ranks\n",
                      table->left_out);
}

static void put_json(struct buffer *out, const struct resource_table *table)
{
    json_begin_object(out, NULL);
    json_begin_array(out, "ranks");
    for (size_t i = 0; i < BUFFER_COUNT(&table->rows, struct resource_row); i++) {
        const struct resource_row *row = &BUFFER_ITEMS(&table->rows, struct resource_row)[i];
        json_begin_object(out, NULL);
        json_write_integer(out, "rank", row->rank);
        json_write_text_if_any(out, "host", snapshot_text(&table->text, row->host));
        json_write_text_if_any(out, "processors", snapshot_text(&table->text, row->processors));
        json_write_unsigned(out, "threads", row->threads);
        seconds_write(out, "running", (double)row->running);
        seconds_write(out, "ready", (double)row->ready);
        json_write_unsigned(out, "memory", row->memory);
        json_write_unsigned(out, "peak_memory", row->peak_memory);
        json_write_integer_if(out, "growth", row->has_growth, row->growth);
        json_write_unsigned(out, "read", row->read);
        json_write_unsigned(out, "written", row->written);
        json_end_object(out);
    }
    json_end_array(out);
    json_write_unsigned(out, "ranks_left_out", table->left_out);
    json_write_text(out, "why", table->why);
    json_end_document(out);
}

static int render(struct run *run,
                  void (*put)(struct buffer *out, const struct resource_table *table),
                  struct buffer *out)
{
    struct resource_table table = {0};
    int error = run && run->format == FORMAT_RANKFS ? take_rows(&table, run) : 0;
    table.why = table.rows.size ? NULL : hotspots_why_none(run);
    if (!error)
        put(out, &table);
    buffer_free(&table.rows);
    snapshot_free(&table.text);
    return error ?: buffer_error(out);
}

int resources_text(struct run *run, struct buffer *out)
{
    return render(run, put_text, out);
}

int resources_json(struct run *run, struct buffer *out)
{
    return render(run, put_json, out);
}
