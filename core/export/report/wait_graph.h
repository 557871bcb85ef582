/* The report's picture of who waits for whom. */
#pragma once

#include "diagnosis/result.h"

void wait_graph_put(struct buffer *out, struct diagnosis *diagnosis);
