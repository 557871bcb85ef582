/*
 * A wait-for graph, in which a node needs all, or any one, of the nodes that it links to.
 *
 * Many waiters can share one node for a set of ranks, so the graph is about as large as the job.
 * Every call takes time in proportion to the nodes and links.
 */
#pragma once

#include "base/buffer.h"

enum graph_need {
    GRAPH_ALL, /* with no links, it is free */
    GRAPH_ANY, /* with no links, it is stuck */
};

/* Zeroed, it is empty. If memory runs out while it is built, graph_solve says so. */
struct graph {
    struct buffer nodes;
    struct buffer links;
};

void graph_free(struct graph *graph);

/* Nodes are numbered from 0. An actor is one that can be to blame, not just a junction. */
uint32_t graph_add(struct graph *graph, enum graph_need need, bool is_actor);
void graph_set_need(struct graph *graph, uint32_t node, enum graph_need need);
void graph_link(struct graph *graph, uint32_t waiter, uint32_t needed);

/* Works out what the next two calls answer. It may be called again after a change. */
int graph_solve(struct graph *graph);

/* Whether nothing that any node might yet do would release it. */
bool graph_is_stuck(const struct graph *graph, uint32_t node);

/*
 * A knot is a largest set of stuck nodes that all lead to one another, and that leads to no other
 * stuck actor: all else that is stuck is queued behind one. Returns a number that the nodes of
 * one knot share, or 0 for a node that is in none.
 */
uint32_t graph_knot(const struct graph *graph, uint32_t node);
