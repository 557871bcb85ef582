#include "export/report/time_axis.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/task.h"
#include "base/text.h"
#include "export/report/html.h"
#include "profile/take.h"

#define COLUMNS SNAPSHOT_PERIOD_LIMIT
#define SHARED_ROW_LIMIT 16
#define SINGLE_ROW_LIMIT 4

#define AXIS_LEFT 96
#define AXIS_WIDTH 768
#define AXIS_HEIGHT 200 /* of all rows, where they are few enough */
#define LEAST_ROW_HEIGHT 18
#define GREATEST_ROW_HEIGHT 48
#define ROW_GAP 3
#define TICKS 4

/* From the bottom of a row to its top. */
enum layer {
    LAYER_RUNNING,
    LAYER_READY,
    LAYER_BLOCKED,
    LAYER_OUTSIDE, /* any of those three, where there are no samples to tell them apart */
    LAYER_WAITING,
    LAYER_COUNT
};

static const struct {
    const char *class, *legend;
} layers[LAYER_COUNT] = {
    {"working", "running"},     {"ready", "ready, with no processor"},  {"blocked", "blocked"},
    {"outside", "not waiting"}, {"waiting", "waiting for other ranks"},
};

/* Nanoseconds, summed over a row's ranks. Waits are timed exactly, and the rest is sampled. */
struct axis_cell {
    double timed, waiting;
    double sampled, outside[LAYER_OUTSIDE];
};

struct axis_row {
    struct rank_range ranks;
    struct axis_cell cells[COLUMNS];
};

struct time_axis {
    double column_time;
    int row_count;
    struct axis_row rows[SINGLE_ROW_LIMIT + SHARED_ROW_LIMIT];
    bool has_layer[LAYER_COUNT];
    bool has_times;
};

static void choose_rows(struct time_axis *axis, int size, struct ranks *singled_out)
{
    int per_row = howmany(size, SHARED_ROW_LIMIT);
    const struct rank_range *ranges;
    size_t count = per_row > 1 ? ranks_ranges(singled_out, &ranges) : 0;
    for (size_t i = 0; i < count; i++)
        for (int rank = ranges[i].first;
             rank <= ranges[i].last && axis->row_count < SINGLE_ROW_LIMIT; rank++)
            axis->rows[axis->row_count++].ranks = (struct rank_range){rank, rank};
    for (int first = 0; first < size; first += per_row)
        axis->rows[axis->row_count++].ranks =
            (struct rank_range){first, MIN(first + per_row, size) - 1};
}

static void cell_add(struct axis_cell *cell, const struct axis_cell *more, double part)
{
    cell->timed += more->timed * part;
    cell->waiting += more->waiting * part;
    cell->sampled += more->sampled * part;
    for (enum layer layer = 0; layer < LAYER_OUTSIDE; layer++)
        cell->outside[layer] += more->outside[layer] * part;
}

/* Shares one of a rank's periods out among the columns that it overlaps. */
static void add_period(struct time_axis *axis, int rank, double start,
                       const struct axis_cell *period)
{
    double first = start / axis->column_time;
    double width = MAX(period->timed, period->sampled) / axis->column_time;
    for (struct axis_row *row = axis->rows; row < axis->rows + axis->row_count; row++) {
        if (rank < row->ranks.first || rank > row->ranks.last || width <= 0)
            continue;
        for (int column = (int)MIN(first, COLUMNS); column < MIN(first + width, COLUMNS); column++)
            cell_add(&row->cells[column], period,
                     (MIN(first + width, column + 1) - MAX(first, column)) / width);
        axis->has_times = true;
    }
}

static void add_waits(struct time_axis *axis, struct run *run, int rank)
{
    struct observation seen;
    struct snapshot snapshot = {0};
    native_observe(run, rank, &seen, &snapshot, NULL);
    const struct snapshot_times *times = snapshot_row(&snapshot, SNAPSHOT_TIMES, 1);
    uint32_t count = MIN(snapshot_count(&snapshot, SNAPSHOT_PERIODS), SNAPSHOT_PERIOD_LIMIT);
    if (times && !times->untimed && times->period > 0 && times->elapsed >= 0) {
        for (uint32_t i = 0; i < count; i++) {
            const struct snapshot_period *row = snapshot_row(&snapshot, SNAPSHOT_PERIODS, i + 1);
            double start = (double)times->period * i;
            double time = MIN((double)times->period, (double)times->elapsed - start);
            add_period(axis, rank, start,
                       &(struct axis_cell){time, .waiting = (double)MAX(row->waiting, 0)});
        }
        double since = (double)profile_time_since_taken(&seen, times);
        add_period(axis, rank, (double)times->elapsed,
                   &(struct axis_cell){since, .waiting = times->waiting_now ? since : 0});
    }
    snapshot_free(&snapshot);
}

static int add_samples(struct rank_samples *samples, void *axis)
{
    const struct resources *resources = samples_resources(samples);
    bool is_sampled = resources->samples && !resources->missing;
    const struct usage *usage;
    for (uint32_t i = 0; is_sampled && (usage = samples_period(samples, i + 1)); i++) {
        double start = (double)resources->period * i;
        struct axis_cell period = {
            .sampled = MIN((double)resources->period,
                           (double)(resources->taken - resources->began) - start),
            .outside = {(double)usage->outside_running, (double)usage->outside_ready,
                        (double)usage->outside_blocked},
        };
        add_period(axis, resources->rank, start, &period);
    }
    return task_check();
}

static double outside_time(const struct axis_cell *cell)
{
    return cell->outside[LAYER_RUNNING] + cell->outside[LAYER_READY] + cell->outside[LAYER_BLOCKED];
}

/* Gives each layer's part of the cell. One that no sample fell in is split as its whole row is. */
static void split_cell(const struct axis_cell *cell, const struct axis_cell *whole,
                       double parts[LAYER_COUNT])
{
    memset(parts, 0, LAYER_COUNT * sizeof(*parts));
    if (cell->timed <= 0 && cell->sampled <= 0)
        return;
    double waiting =
        cell->timed > 0 ? cell->waiting / cell->timed : 1 - outside_time(cell) / cell->sampled;
    parts[LAYER_WAITING] = MIN(MAX(waiting, 0), 1);
    const struct axis_cell *guide = outside_time(cell) > 0 ? cell : whole;
    if (outside_time(guide) <= 0)
        parts[LAYER_OUTSIDE] = 1 - parts[LAYER_WAITING];
    for (enum layer layer = 0; layer < LAYER_OUTSIDE && outside_time(guide) > 0; layer++)
        parts[layer] = (1 - parts[LAYER_WAITING]) * guide->outside[layer] / outside_time(guide);
}

static void put_title(struct buffer *out, const char *label, const struct axis_cell *whole)
{
    double parts[LAYER_COUNT];
    split_cell(whole, whole, parts);
    buffer_printf(out, "<title>%s", label);
    for (enum layer layer = 0; layer < LAYER_COUNT; layer++)
        if (parts[layer] >= 0.005)
            buffer_printf(out, "\n%.0f%% %s", 100 * parts[layer], layers[layer].legend);
    buffer_puts(out, "</title>");
}

/* Each layer is drawn from the row's bottom, and the next lower one covers it, so no seams show. */
static void put_row(struct buffer *out, struct time_axis *axis, const struct axis_row *row, int top,
                    int height)
{
    struct axis_cell whole = {0};
    double parts[COLUMNS][LAYER_COUNT];
    for (int column = 0; column < COLUMNS; column++)
        cell_add(&whole, &row->cells[column], 1);
    for (int column = 0; column < COLUMNS; column++)
        split_cell(&row->cells[column], &whole, parts[column]);

    char label[40];
    if (row->ranks.first == row->ranks.last)
        snprintf(label, sizeof(label), "rank %d", row->ranks.first);
    else
        snprintf(label, sizeof(label), "%d-%d", row->ranks.first, row->ranks.last);
    buffer_puts(out, "<g>");
    put_title(out, label, &whole);
    buffer_printf(out, "<text class=\"end\" x=\"%d\" y=\"%d\">%s</text>\n", AXIS_LEFT - 6,
                  top + height / 2 + 4, label);
    for (int layer = LAYER_COUNT - 1; layer >= 0; layer--) {
        buffer_printf(out, "<path class=\"%s\" d=\"M%d %d", layers[layer].class, AXIS_LEFT,
                      top + height);
        for (int column = 0; column < COLUMNS; column++) {
            double level = 0;
            for (int below = 0; below <= layer && parts[column][layer] > 0; below++)
                level += parts[column][below];
            axis->has_layer[layer] |= parts[column][layer] > 0.02;
            buffer_printf(out, "V%.1fh%d", top + height * (1 - level), AXIS_WIDTH / COLUMNS);
        }
        buffer_printf(out, "V%dz\"/>\n", top + height);
    }
    buffer_puts(out, "</g>");
}

static void put_axis(struct buffer *out, struct time_axis *axis, int64_t length)
{
    int pitch = MIN(MAX(AXIS_HEIGHT / axis->row_count, LEAST_ROW_HEIGHT), GREATEST_ROW_HEIGHT);
    int bottom = pitch * axis->row_count;
    html_begin_svg(out, "What the ranks did over the run", AXIS_LEFT + AXIS_WIDTH + 24,
                   bottom + 22);
    for (int row = 0; row < axis->row_count; row++)
        put_row(out, axis, &axis->rows[row], row * pitch, pitch - ROW_GAP);
    for (int tick = 0; tick <= TICKS; tick++) {
        int x = AXIS_LEFT + tick * AXIS_WIDTH / TICKS;
        buffer_printf(out, "<path class=\"grid\" d=\"M%d %dv5\"/>", x, bottom - 1);
        buffer_printf(out, "<text class=\"middle\" x=\"%d\" y=\"%d\">%s</text>\n", x, bottom + 17,
                      tick ? duration_text(length / TICKS * tick).text : "0");
    }
    buffer_puts(out, "</svg>\n<p class=\"note\">");
    for (enum layer layer = 0; layer < LAYER_COUNT; layer++)
        if (axis->has_layer[layer])
            buffer_printf(out, "<i class=\"%s\"></i>%s ", layers[layer].class,
                          layers[layer].legend);
    buffer_puts(out, "</p>\n");
}

void time_axis_put(struct buffer *out, struct run *run, int64_t length, struct ranks *singled_out)
{
    struct time_axis *axis = calloc(1, sizeof(*axis));
    struct buffer ranks = {0};
    if (axis && run && run->format == FORMAT_RANKFS && length > 0 && run_ranks(run, &ranks) >= 0 &&
        ranks.size) {
        size_t count = BUFFER_COUNT(&ranks, int);
        axis->column_time = (double)length / COLUMNS;
        choose_rows(axis, BUFFER_ITEMS(&ranks, int)[count - 1] + 1, singled_out);
        for (size_t i = 0; i < count && !task_check(); i++)
            add_waits(axis, run, BUFFER_ITEMS(&ranks, int)[i]);
        out->failed |= native_samples(run, SAMPLES_SUMMARY, add_samples, axis) == -ENOMEM;
    }
    if (axis && axis->has_times)
        put_axis(out, axis, length);
    else
        buffer_puts(out,
                    "<p class=\"note\">The trace does not show how the run went over time.</p>\n");
    out->failed |= !axis;
    buffer_free(&ranks);
    free(axis);
}
