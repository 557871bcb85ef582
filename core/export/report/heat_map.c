#include "export/report/heat_map.h"

#include <stdlib.h>

#include "export/report/html.h"

#define SIDE_LIMIT 64 /* cells; in a larger job, each is the sum over a block of ranks */
#define LABEL_LIMIT 8

#define LEFT 84
#define TOP 40
#define PLOT_SIDE 384

/* The faintest cell must still differ from one with no traffic. */
#define LEAST_OPACITY 0.12

struct cell {
    double messages;
    double bytes;
};

struct map {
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
static bool map_fill(struct map *map, const struct profile *profile)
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

static void put_block_of_ranks(struct buffer *out, const struct map *map, int index)
{
    buffer_printf(out, "%d", index * map->per_cell);
    if (map->per_cell > 1)
        buffer_printf(out, "-%d", MIN((index + 1) * map->per_cell, map->size) - 1);
}

static void put_cell(struct buffer *out, const struct map *map, int from, int to)
{
    const struct cell *cell = &map->cells[from][to];
    double side = (double)PLOT_SIDE / map->side;
    double opacity = LEAST_OPACITY + (1 - LEAST_OPACITY) * cell->bytes / MAX(map->most_bytes, 1);
    buffer_printf(
        out, "<rect x=\"%.1f\" y=\"%.1f\" width=\"%.1f\" height=\"%.1f\" opacity=\"%.2f\"><title>",
        LEFT + side * to, TOP + side * from, side, side, opacity);
    put_block_of_ranks(out, map, from);
    buffer_puts(out, " to ");
    put_block_of_ranks(out, map, to);
    buffer_puts(out, ": ");
    html_put_bytes(out, cell->bytes);
    buffer_printf(out, ", %.0f message%s</title></rect>\n", cell->messages,
                  cell->messages > 1 ? "s" : "");
}

static void put_axes(struct buffer *out, const struct map *map)
{
    buffer_printf(out, "<path class=\"grid\" d=\"M%d %dh%dv%dh-%dz\"/>\n", LEFT, TOP, PLOT_SIDE,
                  PLOT_SIDE, PLOT_SIDE);
    buffer_printf(out, "<text class=\"middle\" x=\"%d\" y=\"12\">to rank</text>\n",
                  LEFT + PLOT_SIDE / 2);
    buffer_printf(
        out, "<text class=\"middle\" transform=\"translate(12 %d)rotate(-90)\">from rank</text>\n",
        TOP + PLOT_SIDE / 2);
    for (int index = 0; index < map->side; index += howmany(map->side, LABEL_LIMIT)) {
        double at = (index + 0.5) * PLOT_SIDE / map->side;
        int rank = index * map->per_cell;
        buffer_printf(out, "<text class=\"middle\" x=\"%.1f\" y=\"%d\">%d</text>", LEFT + at,
                      TOP - 8, rank);
        buffer_printf(out, "<text class=\"end\" x=\"%d\" y=\"%.1f\">%d</text>\n", LEFT - 8,
                      TOP + at + 4, rank);
    }
}

static void put_map(struct buffer *out, const struct map *map)
{
    html_begin_svg(out, "Bytes sent between ranks", LEFT + PLOT_SIDE + 12, TOP + PLOT_SIDE + 2);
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

void heat_map_put(struct buffer *out, const struct profile *profile)
{
    struct map *map = calloc(1, sizeof(*map));
    if (!map)
        out->failed = true;
    else if (map_fill(map, profile))
        put_map(out, map);
    else
        buffer_puts(
            out, "<p class=\"note\">The trace shows no point-to-point or one-sided traffic.</p>\n");
    free(map);
}
