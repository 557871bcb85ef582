#include "export/report/charts.h"

#include <stdlib.h>

#include "base/text.h"
#include "export/report/html.h"

#define WAIT_LIMIT 8 /* boxes of waiting ranks; up to two more show whom they wait for */

#define GRAPH_WIDTH 560
#define BOX_LEFT 80
#define BOX_WIDTH 400
#define BOX_HEIGHT 46
#define ROW_HEIGHT 62
#define BOX_CHARACTERS 50

struct box {
    struct ranks ranks;
    struct ranks awaited;
    const struct edge *edge; /* or NULL, with a note */
    const char *note;
};

/*
 * Ranks that wait alike share a box. The boxes stand in one column, with arrows that lead down on
 * its right and up on its left. So nothing overlaps at any size of job, and a cycle is a loop.
 */
struct wait_graph {
    struct diagnosis *diagnosis;
    struct box boxes[WAIT_LIMIT + 2];
    int count;
    struct ranks drawn;
    struct ranks awaited;
};

/* Of the waits that there is room for, those at fault come first, then those next to a suspect. */
static int edge_priority(struct diagnosis *diagnosis, struct edge *edge)
{
    return edge->at_fault ? 0 : ranks_overlap(&edge->to, &diagnosis->suspects) ? 1 : 2;
}

static void add_waits(struct wait_graph *graph)
{
    struct buffer *edges = &graph->diagnosis->edges;
    for (int priority = 0; priority <= 2; priority++) {
        for (size_t i = 0; i < BUFFER_COUNT(edges, struct edge) && graph->count < WAIT_LIMIT; i++) {
            struct edge *edge = &BUFFER_ITEMS(edges, struct edge)[i];
            if (edge_priority(graph->diagnosis, edge) != priority)
                continue;
            struct box *box = &graph->boxes[graph->count++];
            box->edge = edge;
            ranks_add_all(&box->ranks, &edge->from);
            ranks_add_all(&box->awaited, &edge->to);
            ranks_add_all(&graph->drawn, &edge->from);
            ranks_add_all(&graph->awaited, &edge->to);
        }
    }
}

/* Adds a box for those of `ranks` that have none yet, if there are any. */
static void add_rest(struct wait_graph *graph, struct ranks *ranks, const char *note)
{
    struct box *box = &graph->boxes[graph->count];
    ranks_add_difference(&box->ranks, ranks, &graph->drawn);
    ranks_add_all(&graph->drawn, &box->ranks);
    box->note = note;
    graph->count += ranks_count(&box->ranks) > 0;
}

static void add_boxes(struct wait_graph *graph)
{
    struct diagnosis *diagnosis = graph->diagnosis;
    if (diagnosis->verdict == VERDICT_STRAGGLER) {
        ranks_add_all(&graph->boxes[0].awaited, &diagnosis->suspects);
        add_rest(graph, &diagnosis->delayed, "kept waiting, step after step");
        add_rest(graph, &diagnosis->suspects, "slow");
        return;
    }
    add_waits(graph);
    if (!graph->count)
        return;
    bool is_whole = BUFFER_COUNT(&diagnosis->edges, struct edge) <= WAIT_LIMIT;
    add_rest(graph, &diagnosis->suspects, is_whole ? "not waiting for another rank" : "suspected");
    add_rest(graph, &graph->awaited, is_whole ? "not waiting for another rank" : "not drawn");
}

/* The place of the box's lowest rank, if the diagnosis has it. */
static const struct suspect_place *find_place(const struct diagnosis *diagnosis, struct box *box)
{
    const struct suspect_place *places = BUFFER_ITEMS(&diagnosis->places, struct suspect_place);
    for (size_t i = 0; i < BUFFER_COUNT(&diagnosis->places, struct suspect_place); i++)
        if (ranks_count(&box->ranks) == 1 && places[i].rank == ranks_lowest(&box->ranks))
            return &places[i];
    return NULL;
}

static void put_box(struct buffer *out, struct wait_graph *graph, int row)
{
    struct box *box = &graph->boxes[row];
    const struct suspect_place *place = find_place(graph->diagnosis, box);
    const char *what = box->edge ? box->edge->call
                       : place   ? place_state_name(place->state)
                                 : box->note;
    const char *site = box->edge ? box->edge->site : place ? place->site : "";
    struct buffer detail = {0};
    buffer_printf(&detail, "%s%s%s", what, *site ? " at " : "", site);

    int top = row * ROW_HEIGHT + 2;
    bool is_suspect = ranks_include(&graph->diagnosis->suspects, &box->ranks);
    buffer_printf(
        out, "<g class=\"box%s\"><rect x=\"%d\" y=\"%d\" width=\"%d\" height=\"%d\" rx=\"6\"/>",
        is_suspect ? " suspect" : "", BOX_LEFT, top, BOX_WIDTH, BOX_HEIGHT);
    buffer_printf(out, "<text class=\"name\" x=\"%d\" y=\"%d\">", BOX_LEFT + 12, top + 19);
    html_put_ranks(out, &box->ranks, BOX_CHARACTERS);
    buffer_printf(out, "</text><text x=\"%d\" y=\"%d\">", BOX_LEFT + 12, top + 37);
    html_put_text(out, buffer_string(&detail), BOX_CHARACTERS);
    buffer_puts(out, "</text></g>\n");
    out->failed |= detail.failed;
    buffer_free(&detail);
}

static void put_arrow(struct buffer *out, int from, int to, bool any)
{
    bool leads_down = to >= from;
    int x = leads_down ? BOX_LEFT + BOX_WIDTH : BOX_LEFT;
    int reach = (leads_down ? 1 : -1) * (34 + 7 * abs(to - from));
    int step = leads_down ? 9 : -9; /* an arrow leaves a box beside those that arrive at it */
    int start = from * ROW_HEIGHT + 2 + BOX_HEIGHT / 2 + step;
    int end = to * ROW_HEIGHT + 2 + BOX_HEIGHT / 2 - step;
    buffer_printf(out, "<path class=\"arrow%s\" d=\"M%d %dC%d %d %d %d %d %d\"/>\n",
                  any ? " any" : "", x, start, x + reach, start, x + reach, end, x + step / 3, end);
}

static void put_graph(struct buffer *out, struct wait_graph *graph)
{
    html_begin_svg(out, "Who waits for whom", GRAPH_WIDTH, graph->count * ROW_HEIGHT - 10);
    buffer_puts(out,
                "<marker id=\"head\" viewBox=\"0 0 8 8\" refX=\"7\" refY=\"4\" markerWidth=\"6\" "
                "markerHeight=\"6\" orient=\"auto\"><path d=\"M0 0L8 4L0 8z\"/></marker>\n");
    for (int from = 0; from < graph->count; from++) {
        struct box *box = &graph->boxes[from];
        put_box(out, graph, from);
        for (int to = 0; to < graph->count; to++)
            if (ranks_overlap(&box->awaited, &graph->boxes[to].ranks))
                put_arrow(out, from, to, box->edge && box->edge->any);
    }
    buffer_puts(out, "</svg>\n<p class=\"note\">An arrow leads to the ranks that are waited for. "
                     "Along dashed arrows, any one rank would do.");
    size_t waits = BUFFER_COUNT(&graph->diagnosis->edges, struct edge);
    if (waits > WAIT_LIMIT)
        buffer_printf(out, " Of %zu different waits, %d are drawn.", waits, WAIT_LIMIT);
    buffer_puts(out, "</p>\n");
}

void charts_put_waits(struct buffer *out, struct diagnosis *diagnosis)
{
    struct wait_graph graph = {.diagnosis = diagnosis};
    add_boxes(&graph);
    if (graph.count)
        put_graph(out, &graph);
    else
        buffer_puts(out, "<p class=\"note\">No rank is seen to wait for another.</p>\n");

    for (size_t i = 0; i < COUNT_OF(graph.boxes); i++) {
        ranks_free(&graph.boxes[i].ranks);
        ranks_free(&graph.boxes[i].awaited);
    }
    ranks_free(&graph.drawn);
    ranks_free(&graph.awaited);
}

#define BAR_LIMIT 128
#define BAR_LABEL_LIMIT 16

#define BARS_LEFT 64
#define BARS_TOP 10
#define BARS_WIDTH 800
#define BARS_HEIGHT 160

/*
 * In a large job one bar stands for many ranks. It then shows their mean, with a mark for the one
 * that worked longest, so that a single slow rank still stands out.
 */
struct bar_chart {
    double scale; /* pixels for a nanosecond */
    double bar_width;
};

static double working_time(const struct profile_rank *rank)
{
    return (double)MAX(MAX(rank->time, 0) - MAX(rank->waiting, 0), 0);
}

static void put_block(struct buffer *out, const struct bar_chart *chart, const char *class,
                      double x, double top, double height)
{
    buffer_printf(out, "<rect class=\"%s\" x=\"%.1f\" y=\"%.1f\" width=\"%.1f\" height=\"%.1f\"/>",
                  class, x + chart->bar_width * 0.1, BARS_TOP + BARS_HEIGHT - top,
                  chart->bar_width * 0.8, height);
}

static void put_bar(struct buffer *out, const struct bar_chart *chart, double x,
                    const struct profile_rank *ranks, size_t count)
{
    const struct profile_rank *busiest = ranks;
    double working = 0, waiting = 0;
    bool is_known = true;
    for (const struct profile_rank *rank = ranks; rank < ranks + count; rank++) {
        working += working_time(rank) / (double)count;
        waiting += (double)MIN(MAX(rank->waiting, 0), MAX(rank->time, 0)) / (double)count;
        busiest = working_time(rank) > working_time(busiest) ? rank : busiest;
        is_known &= rank->waiting != PROFILE_UNKNOWN;
    }

    if (count > 1)
        buffer_printf(out, "<g><title>ranks %d-%d; the busiest is ", ranks->rank,
                      ranks[count - 1].rank);
    else
        buffer_puts(out, "<g><title>");
    buffer_printf(out, "rank %d: waited %s of %s</title>", busiest->rank,
                  busiest->waiting < 0 ? "an unknown part" : duration_text(busiest->waiting).text,
                  duration_text(MAX(busiest->time, 0)).text);
    working *= chart->scale;
    waiting *= chart->scale;
    put_block(out, chart, is_known ? "working" : "untimed", x, working, working);
    put_block(out, chart, "waiting", x, working + waiting, waiting);
    if (count > 1 && is_known)
        put_block(out, chart, "busiest", x, working_time(busiest) * chart->scale + 1.5, 3);
    buffer_puts(out, "</g>\n");
}

static void put_time_axis(struct buffer *out, int64_t longest)
{
    for (int half = 0; half <= 2; half++) {
        int y = BARS_TOP + BARS_HEIGHT - half * BARS_HEIGHT / 2;
        buffer_printf(out, "<path class=\"grid\" d=\"M%d %dh%d\"/>", BARS_LEFT, y, BARS_WIDTH);
        buffer_printf(out, "<text class=\"end\" x=\"%d\" y=\"%d\">%s</text>\n", BARS_LEFT - 8,
                      y + 4, half ? duration_text(longest / 2 * half).text : "0");
    }
}

void charts_put_times(struct buffer *out, const struct profile *profile)
{
    const struct profile_rank *ranks = BUFFER_ITEMS(&profile->ranks, struct profile_rank);
    size_t count = BUFFER_COUNT(&profile->ranks, struct profile_rank);
    if (!count)
        return;
    size_t per_bar = howmany(count, BAR_LIMIT), bars = howmany(count, per_bar);
    int64_t longest = MAX(profile_longest(profile), 1);
    struct bar_chart chart = {BARS_HEIGHT / (double)longest, BARS_WIDTH / (double)bars};

    html_begin_svg(out, "Time by rank", BARS_LEFT + BARS_WIDTH + 24, BARS_TOP + BARS_HEIGHT + 24);
    put_time_axis(out, longest);
    for (size_t bar = 0; bar < bars; bar++) {
        size_t first = bar * per_bar;
        double x = BARS_LEFT + chart.bar_width * (double)bar;
        put_bar(out, &chart, x, ranks + first, MIN(per_bar, count - first));
        if (bar % howmany(bars, BAR_LABEL_LIMIT) == 0)
            buffer_printf(out, "<text class=\"middle\" x=\"%.1f\" y=\"%d\">%d</text>\n",
                          x + chart.bar_width / 2, BARS_TOP + BARS_HEIGHT + 18, ranks[first].rank);
    }
    buffer_puts(out, "</svg>\n<p class=\"note\"><i class=\"working\"></i>working "
                     "<i class=\"waiting\"></i>waiting for other ranks");
    if (per_bar > 1)
        buffer_printf(
            out,
            " <i class=\"busiest\"></i>the busiest rank's work. A bar is the mean of %zu ranks.",
            per_bar);
    buffer_puts(out, "</p>\n");
}

#define SIDE_LIMIT 64 /* cells; in a larger job, each is the sum over a block of ranks */
#define MAP_LABEL_LIMIT 8

#define MAP_LEFT 84
#define MAP_TOP 40
#define MAP_SIDE 384

/* The faintest cell must still differ from one with no traffic. */
#define LEAST_OPACITY 0.12

struct cell {
    double messages;
    double bytes;
};

struct heat_map {
    int size; /* of the job */
    int per_cell;
    int side;
    double most_bytes;
    struct cell cells[SIDE_LIMIT][SIDE_LIMIT]; /* by sender, then receiver */
};

static bool has_place(const struct profile_pair *pair)
{
    return pair->from != PROFILE_OTHER_PEERS && pair->to != PROFILE_OTHER_PEERS;
}

/* Returns false if there is nothing to draw. */
static bool map_fill(struct heat_map *map, const struct profile *profile)
{
    const struct profile_pair *pairs = BUFFER_ITEMS(&profile->pairs, struct profile_pair);
    size_t count = BUFFER_COUNT(&profile->pairs, struct profile_pair);
    for (size_t i = 0; i < count; i++)
        if (has_place(&pairs[i]))
            map->size = MAX(map->size, MAX(pairs[i].from, pairs[i].to) + 1);
    if (!map->size)
        return false;
    for (size_t i = 0; i < BUFFER_COUNT(&profile->ranks, struct profile_rank); i++)
        map->size = MAX(map->size, BUFFER_ITEMS(&profile->ranks, struct profile_rank)[i].rank + 1);
    map->per_cell = howmany(map->size, SIDE_LIMIT);
    map->side = howmany(map->size, map->per_cell);

    for (size_t i = 0; i < count; i++) {
        if (!has_place(&pairs[i]))
            continue;
        struct cell *cell = &map->cells[pairs[i].from / map->per_cell][pairs[i].to / map->per_cell];
        cell->messages += (double)pairs[i].messages;
        cell->bytes += (double)pairs[i].bytes;
        map->most_bytes = MAX(map->most_bytes, cell->bytes);
    }
    return true;
}

static void put_block_of_ranks(struct buffer *out, const struct heat_map *map, int index)
{
    buffer_printf(out, "%d", index * map->per_cell);
    if (map->per_cell > 1)
        buffer_printf(out, "-%d", MIN((index + 1) * map->per_cell, map->size) - 1);
}

static void put_cell(struct buffer *out, const struct heat_map *map, int from, int to)
{
    const struct cell *cell = &map->cells[from][to];
    double side = (double)MAP_SIDE / map->side;
    double opacity = LEAST_OPACITY + (1 - LEAST_OPACITY) * cell->bytes / MAX(map->most_bytes, 1);
    buffer_printf(
        out, "<rect x=\"%.1f\" y=\"%.1f\" width=\"%.1f\" height=\"%.1f\" opacity=\"%.2f\"><title>",
        MAP_LEFT + side * to, MAP_TOP + side * from, side, side, opacity);
    put_block_of_ranks(out, map, from);
    buffer_puts(out, " to ");
    put_block_of_ranks(out, map, to);
    buffer_puts(out, ": ");
    html_put_bytes(out, cell->bytes);
    buffer_printf(out, ", %.0f message%s</title></rect>\n", cell->messages,
                  cell->messages > 1 ? "s" : "");
}

static void put_axes(struct buffer *out, const struct heat_map *map)
{
    buffer_printf(out, "<path class=\"grid\" d=\"M%d %dh%dv%dh-%dz\"/>\n", MAP_LEFT, MAP_TOP,
                  MAP_SIDE, MAP_SIDE, MAP_SIDE);
    buffer_printf(out, "<text class=\"middle\" x=\"%d\" y=\"12\">to rank</text>\n",
                  MAP_LEFT + MAP_SIDE / 2);
    buffer_printf(
        out, "<text class=\"middle\" transform=\"translate(12 %d)rotate(-90)\">from rank</text>\n",
        MAP_TOP + MAP_SIDE / 2);
    for (int index = 0; index < map->side; index += howmany(map->side, MAP_LABEL_LIMIT)) {
        double at = (index + 0.5) * MAP_SIDE / map->side;
        int rank = index * map->per_cell;
        buffer_printf(out, "<text class=\"middle\" x=\"%.1f\" y=\"%d\">%d</text>", MAP_LEFT + at,
                      MAP_TOP - 8, rank);
        buffer_printf(out, "<text class=\"end\" x=\"%d\" y=\"%.1f\">%d</text>\n", MAP_LEFT - 8,
                      MAP_TOP + at + 4, rank);
    }
}

static void put_map(struct buffer *out, const struct heat_map *map)
{
    html_begin_svg(out, "Bytes sent between ranks", MAP_LEFT + MAP_SIDE + 12,
                   MAP_TOP + MAP_SIDE + 2);
    put_axes(out, map);
    buffer_puts(out, "<g class=\"cells\">\n");
    for (int from = 0; from < map->side; from++)
        for (int to = 0; to < map->side; to++)
            if (map->cells[from][to].messages > 0)
                put_cell(out, map, from, to);
    buffer_puts(out, "</g></svg>\n<p class=\"note\">Point-to-point and one-sided traffic. The "
                     "strongest colour is ");
    html_put_bytes(out, map->most_bytes);
    if (map->per_cell > 1)
        buffer_printf(out, ", and a cell is %d by %d ranks", map->per_cell, map->per_cell);
    buffer_puts(out, ".</p>\n");
}

void charts_put_traffic(struct buffer *out, const struct profile *profile)
{
    struct heat_map *map = calloc(1, sizeof(*map));
    if (!map)
        out->failed = true;
    else if (map_fill(map, profile))
        put_map(out, map);
    else
        buffer_puts(
            out, "<p class=\"note\">The trace shows no point-to-point or one-sided traffic.</p>\n");
    free(map);
}
