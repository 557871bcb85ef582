/* The report's flame graph, which has callers above their callees. Its size has a fixed limit. */
#pragma once

#include "profile/flame.h"

/* Appends nothing if `flame` is empty. */
void flame_graph_put(struct buffer *out, const struct flame *flame);
