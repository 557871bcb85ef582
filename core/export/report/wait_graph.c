/*
 * Ranks that wait alike share a box. The boxes stand in one column, with arrows that lead down on
 * its right and up on its left. So nothing overlaps at any size of job, and a cycle is a loop.
 */
#include "export/report/wait_graph.h"

#include <stdlib.h>

#include "export/report/html.h"

#define WAIT_LIMIT 8 /* boxes of waiting ranks; up to two more show whom they wait for */

#define WIDTH 560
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

struct graph {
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

static void add_waits(struct graph *graph)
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
static void add_rest(struct graph *graph, struct ranks *ranks, const char *note)
{
    struct box *box = &graph->boxes[graph->count];
    ranks_add_difference(&box->ranks, ranks, &graph->drawn);
    ranks_add_all(&graph->drawn, &box->ranks);
    box->note = note;
    graph->count += ranks_count(&box->ranks) > 0;
}

static void add_boxes(struct graph *graph)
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

static void put_box(struct buffer *out, struct graph *graph, int row)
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

static void put_picture(struct buffer *out, struct graph *graph)
{
    html_begin_svg(out, "Who waits for whom", WIDTH, graph->count * ROW_HEIGHT - 10);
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

void wait_graph_put(struct buffer *out, struct diagnosis *diagnosis)
{
    struct graph graph = {.diagnosis = diagnosis};
    add_boxes(&graph);
    if (graph.count)
        put_picture(out, &graph);
    else
        buffer_puts(out, "<p class=\"note\">No rank is seen to wait for another.</p>\n");

    for (size_t i = 0; i < COUNT_OF(graph.boxes); i++) {
        ranks_free(&graph.boxes[i].ranks);
        ranks_free(&graph.boxes[i].awaited);
    }
    ranks_free(&graph.drawn);
    ranks_free(&graph.awaited);
}
