/* The words in the note of a rank's status. Each call adds a clause, and may change the state. */
#pragma once

#include "formats/native/segment.h"
#include "formats/native/sighting.h"

void notes_add_error(struct rank_status *status, const char *format, ...) PRINTF_LIKE(2);
void notes_add_writer(struct rank_status *status, int rank, const struct sighting *sighting);
void notes_add_segment(struct rank_status *status, const char *name,
                       const struct segment_summary *summary);
