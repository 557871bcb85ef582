#include "diagnosis/finding.h"

void finding_add_wait(struct diagnosis *diagnosis, int rank, const char *call, struct ranks *on,
                      const char *site)
{
    struct edge edge = {.call = texts_keep(&diagnosis->texts, call),
                        .site = texts_keep(&diagnosis->texts, site)};
    size_t count = BUFFER_COUNT(&diagnosis->edges, struct edge);
    struct edge *last = count ? BUFFER_ITEMS(&diagnosis->edges, struct edge) + count - 1 : NULL;
    if (last && last->call == edge.call && last->site == edge.site &&
        ranks_count(on) == ranks_count(&last->to) && ranks_lowest(on) == ranks_lowest(&last->to)) {
        ranks_add(&last->from, rank);
    } else {
        ranks_add(&edge.from, rank);
        ranks_add_all(&edge.to, on);
        buffer_append(&diagnosis->edges, &edge, sizeof(edge));
        count++;
    }
    struct edge_waiter waiter = {rank, (uint32_t)count - 1};
    buffer_append(&diagnosis->waiters, &waiter, sizeof(waiter));
}
