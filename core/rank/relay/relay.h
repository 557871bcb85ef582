/*
 * Lets the ranks of one host share their routine traffic with a network filesystem.
 *
 * Each rank posts its heartbeats and snapshots in a file beside the spools. Once a second one of
 * them does a round: it copies all the posts to the host's beats in the run, and notes in the post
 * file how long the control file is. Any rank takes over a round that is late. While no rounds are
 * done, each rank uses its own slot, as a rank that is alone on its host does.
 */
#pragma once

#include "rank/relay/post_file.h"

/* Only the helper uses it. Times are CLOCK_MONOTONIC, which the host's ranks share. */
struct relay {
    struct post_file post_file;
    struct relay_round round; /* the last that this rank has seen */
    int64_t looked_at;
    int64_t large_snapshot_at; /* when the rank last wrote one that is too large to post */
    int beats;                 /* open while this rank does the rounds; else -1 */
};

/* Notes in `trace->state` where the rank's posts will be. Failing that, the rank goes alone. */
void relay_join(struct relay *relay, struct trace *trace);
void relay_leave(struct relay *relay, const struct trace *trace);

/* Looks in the post file, and does a round if one is due. */
void relay_work(struct relay *relay, const struct trace *trace);

/* Posts the heartbeat and snapshot. Returns false if the rank has to write them itself. */
bool relay_post(struct relay *relay, const struct trace *trace);

/* Whether this rank's posts are reaching the host's beats. */
bool relay_is_working(const struct relay *relay);

/* Whether the last round found SOURCE in order, and nothing new in the control file. */
bool relay_found_no_change(const struct relay *relay, const struct trace *trace);
