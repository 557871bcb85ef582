/* A rank's dumps as text. */
#pragma once

#include "formats/run.h"

/*
 * Appends the whole of dumps/rankN.txt, or returns -ENOENT if the rank has no dump. A later call
 * gives the same text and then any newer dumps, unless old ones have expired.
 */
int dumps_text(struct run *run, int rank, struct buffer *out);
