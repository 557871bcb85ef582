#include "diagnosis/solve/graph.h"

#include <stdlib.h>

/* Nodes' numbers share a word with flags, as a large job has millions. */
#define NODE_BITS 29
#define NODE_MASK ((UINT32_C(1) << NODE_BITS) - 1)

/* Links are numbered from 1, and chained from both their ends. */
struct graph_link {
    uint32_t waiter, needed;
    uint32_t next_out, next_in;
};

struct graph_node {
    uint32_t first_out, first_in;
    uint32_t lacking; /* how many more of those it needs must be free before it is */
    uint32_t knot : NODE_BITS, needs_any : 1, is_actor : 1;
};

/* A node's state in Tarjan's search for strongly connected components. */
struct visit {
    uint32_t order; /* from 1; 0 if it has not been reached */
    uint32_t lowest;
    uint32_t next_link;
    uint32_t parent;
    uint32_t below : NODE_BITS; /* on the stack */
    bool placed : 1;            /* in a component */
    bool leads_to_actor : 1;    /* its component holds an actor, or leads to one */
    bool queued : 1;            /* it links to another component that does */
};

struct graph_search {
    struct graph_node *nodes;
    const struct graph_link *links;
    struct visit *visits;
    uint32_t reached;
    uint32_t top;
};

static struct graph_node *graph_nodes(const struct graph *graph)
{
    return BUFFER_ITEMS(&graph->nodes, struct graph_node);
}

static uint32_t graph_size(const struct graph *graph)
{
    return (uint32_t)BUFFER_COUNT(&graph->nodes, struct graph_node);
}

void graph_free(struct graph *graph)
{
    buffer_free(&graph->nodes);
    buffer_free(&graph->links);
}

uint32_t graph_add(struct graph *graph, enum graph_need need, bool is_actor)
{
    uint32_t number = graph_size(graph);
    buffer_append(&graph->nodes,
                  &(struct graph_node){.needs_any = need == GRAPH_ANY, .is_actor = is_actor},
                  sizeof(struct graph_node));
    return number;
}

void graph_set_need(struct graph *graph, uint32_t node, enum graph_need need)
{
    if (!graph->nodes.failed)
        graph_nodes(graph)[node].needs_any = need == GRAPH_ANY;
}

void graph_link(struct graph *graph, uint32_t waiter, uint32_t needed)
{
    if (graph->nodes.failed)
        return;
    struct graph_node *from = &graph_nodes(graph)[waiter], *to = &graph_nodes(graph)[needed];
    struct graph_link link = {waiter, needed, from->first_out, to->first_in};
    buffer_append(&graph->links, &link, sizeof(link));
    from->first_out = to->first_in = (uint32_t)BUFFER_COUNT(&graph->links, struct graph_link);
}

/* Frees what needs nothing, then what needed only that, and so on. */
static int release_nodes(struct graph *graph)
{
    struct graph_node *nodes = graph_nodes(graph);
    const struct graph_link *links = BUFFER_ITEMS(&graph->links, struct graph_link);
    uint32_t *freed = calloc((size_t)graph_size(graph) + 1, sizeof(*freed));
    if (!freed)
        return -ENOMEM;
    size_t count = 0;
    for (uint32_t i = 0; i < graph_size(graph); i++) {
        nodes[i].knot = 0;
        nodes[i].lacking = nodes[i].needs_any;
        for (uint32_t at = nodes[i].first_out; at && !nodes[i].needs_any;
             at = links[at - 1].next_out)
            nodes[i].lacking++;
        if (nodes[i].lacking == 0)
            freed[count++] = i;
    }
    while (count > 0) {
        for (uint32_t at = nodes[freed[--count]].first_in; at; at = links[at - 1].next_in) {
            uint32_t waiter = links[at - 1].waiter;
            if (nodes[waiter].lacking > 0 && --nodes[waiter].lacking == 0)
                freed[count++] = waiter;
        }
    }
    free(freed);
    return 0;
}

static void enter(struct graph_search *search, uint32_t node, uint32_t parent)
{
    search->reached++;
    search->visits[node] = (struct visit){
        .order = search->reached,
        .lowest = search->reached,
        .next_link = search->nodes[node].first_out,
        .parent = parent,
        .below = search->top & NODE_MASK,
    };
    search->top = node;
}

/* Takes the component whose first node is `first` off the stack. */
static void place_component(struct graph_search *search, uint32_t first)
{
    struct visit *visits = search->visits;
    bool has_actor = false, queued = false;
    for (uint32_t node = search->top;; node = visits[node].below) {
        has_actor |= search->nodes[node].is_actor;
        queued |= visits[node].queued;
        if (node == first)
            break;
    }
    while (!visits[first].placed) {
        uint32_t node = search->top;
        visits[node].placed = true;
        visits[node].leads_to_actor = has_actor || queued;
        search->nodes[node].knot = has_actor && !queued ? visits[first].order & NODE_MASK : 0;
        search->top = visits[node].below;
    }
}

/* It keeps its own stack, since a chain of waits can be as long as the job is large. */
static void search_from(struct graph_search *search, uint32_t start)
{
    struct visit *visits = search->visits;
    enter(search, start, start);
    for (uint32_t node = start; !visits[start].placed;) {
        struct visit *visit = &visits[node];
        if (!visit->next_link) {
            if (visit->lowest == visit->order)
                place_component(search, node);
            node = visit->parent;
            continue;
        }
        const struct graph_link *link = &search->links[visit->next_link - 1];
        const struct visit *needed = &visits[link->needed];
        bool stuck = search->nodes[link->needed].lacking > 0;
        if (stuck && !needed->order) {
            /* The link is looked at again on the way back. */
            enter(search, link->needed, node);
            node = link->needed;
            continue;
        }
        if (stuck && needed->placed)
            visit->queued |= needed->leads_to_actor;
        else if (stuck)
            visit->lowest = MIN(visit->lowest, needed->lowest);
        visit->next_link = link->next_out;
    }
}

static int find_knots(struct graph *graph)
{
    struct graph_search search = {
        .nodes = graph_nodes(graph),
        .links = BUFFER_ITEMS(&graph->links, struct graph_link),
        .visits = calloc((size_t)graph_size(graph) + 1, sizeof(struct visit)),
    };
    if (!search.visits)
        return -ENOMEM;
    for (uint32_t node = 0; node < graph_size(graph); node++)
        if (search.nodes[node].lacking > 0 && !search.visits[node].order)
            search_from(&search, node);
    free(search.visits);
    return 0;
}

int graph_solve(struct graph *graph)
{
    if (graph->nodes.failed || graph->links.failed || graph_size(graph) > NODE_MASK)
        return -ENOMEM;
    return release_nodes(graph) ?: find_knots(graph);
}

bool graph_is_stuck(const struct graph *graph, uint32_t node)
{
    return graph_nodes(graph)[node].lacking > 0;
}

uint32_t graph_knot(const struct graph *graph, uint32_t node)
{
    return graph_nodes(graph)[node].knot;
}
