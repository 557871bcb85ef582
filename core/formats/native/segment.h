/*
 * A segment is the stream of lines that one of a rank's log files holds.
 *
 * It shows the longest prefix of valid blocks, and after them what a dead writer left in its spool.
 * Once the file no longer has what was shown, the segment is retired: it stops growing, and its
 * rank makes another.
 */
#pragma once

#include "formats/native/segment_state.h"

/* Reads nothing. Returns NULL if memory ran out. */
struct segment *segment_create(const struct rank_files *files, uint32_t number, uint64_t trace);

/*
 * Catches up with the log, and fills `summary`. `writer` is a look that has just been taken, or
 * NULL. With no `summary` it only finds out whether the segment is retired, and is always quick.
 * A long log that nobody has read is counted from its writer's summary, and so is not checked.
 */
void segment_update(struct segment *segment, const struct writer *writer,
                    struct segment_summary *summary);
