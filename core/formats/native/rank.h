/* One rank of a rankfs run: its state, and which segments are its files. Safe from any thread. */
#pragma once

#include "formats/native/observation.h"

struct rank;

/*
 * Reads nothing. `silence` is what any look so far has left. What `files` points to outlives the
 * rank. Returns NULL if memory ran out.
 */
struct rank *rank_create(const struct rank_files *files, struct silence silence);
void rank_destroy(struct rank *rank);

/* Follows the rank to another slot, as when its own trace has hidden a provisional one. */
void rank_move(struct rank *rank, struct rank_slot slot);

/* Appends its last snapshot to `snapshot`, unless that is NULL. */
void rank_observe(struct rank *rank, struct observation *seen, struct buffer *snapshot);

/* Whether it has a file. A rank that had one at the last look is taken to have it still. */
bool rank_has_file(struct rank *rank);

/* As run_status, run_lines and run_files. */
void rank_status(struct rank *rank, struct rank_status *status);
int rank_lines(struct rank *rank, enum rank_part part, struct stream **lines);
int rank_paths(struct rank *rank, run_file_visitor *visit, void *context);
