/*
 * Lets the ranks of one host share their routine traffic with a network filesystem.
 *
 * Each rank posts its heartbeats and snapshots on a board, which is a file beside the spools. Once
 * a second one of them takes a turn: it copies all the posts to the host's file in the run, and
 * notes on the board how long the control file is. Any rank takes over a turn that is late. While
 * no turn is taken, each rank uses its own state file, as a rank that is alone on its host does.
 */
#pragma once

#include "rank/relay/board.h"

/* Only the helper uses it. Times are CLOCK_MONOTONIC, which the host's ranks share. */
struct relay {
    struct board board;
    struct turn turn; /* the last that this rank has seen */
    int64_t looked_at;
    int64_t large_snapshot_at; /* when the rank last wrote one that is too large to post */
    int host_file;             /* open while this rank takes the turns; else -1 */
};

/* Notes in `trace->state` where the rank's posts will be. Failing that, the rank goes alone. */
void relay_join(struct relay *relay, struct trace *trace);
void relay_leave(struct relay *relay, const struct trace *trace);

/* Looks at the board, and takes a turn if one is due. */
void relay_work(struct relay *relay, const struct trace *trace);

/* Posts the heartbeat and snapshot. Returns false if the rank has to write them itself. */
bool relay_post(struct relay *relay, const struct trace *trace);

/* Whether this rank's posts are reaching the host's file. */
bool relay_is_working(const struct relay *relay);

/* Whether the last turn found SOURCE in order, and no more in the control file than was applied. */
bool relay_found_no_change(const struct relay *relay, const struct trace *trace);
