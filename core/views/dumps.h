/* A rank's dumps as text. */
#pragma once

#include "formats/run.h"

/*
 * Appends the whole of dumps/rankN.txt, or returns -ENOENT if the rank has no dump. A later call
 * gives the same text and then any newer dumps, unless old ones have expired.
 */
int dumps_text(struct run *run, int rank, struct buffer *out);

/* Changes whenever that text may have, and is 0 while the rank has no dump. */
uint64_t dumps_version(struct run *run, int rank);
