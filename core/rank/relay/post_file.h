/*
 * The file in which the ranks of one run and host post their state for relay.h.
 *
 * It is read and written with system calls, so nothing that happens to it can harm a rank. All who
 * use it are of one build. Everything in it has a checksum, as a read may overlap a write.
 */
#pragma once

#include "rank/log/trace.h"

#define POST_FILE_SLOTS 1024
#define POSTED_SNAPSHOT_LIMIT (256 << 10)

/* The room that one heartbeat has in the host's beats. It divides a sector. */
#define RELAYED_BEAT_SIZE 256

struct post_file {
    int fd; /* -1 if the rank has none */
    uint32_t slot;
    uint64_t posted_checksum; /* of the snapshot in the slot */
    uint32_t posted_side;     /* a slot has room for two, so that one is always whole */
};

/* What the last round has left for the other ranks. */
struct relay_round {
    uint64_t checksum;
    int64_t time;
    uint32_t slots;        /* that it relayed */
    int64_t control_size;  /* or -1 if each rank should look for itself */
    int64_t checked_at;    /* when a round last checked that SOURCE has not been emptied */
    int64_t snapshots_at;  /* when one last wrote snapshots */
    uint64_t snapshots[2]; /* the offset and size of those in the host's beats */
};

struct relay_post {
    uint64_t checksum;
    uint64_t trace;
    struct heartbeat heartbeat;

    bool has_snapshot; /* one that is newer than that in the rank's slot */
    uint32_t snapshot_size;
    uint32_t snapshot_side;
    uint64_t snapshot_checksum;
};

/* Takes the next slot of the post file `fd`, which stays the caller's. */
void post_file_open(struct post_file *post_file, int fd);

/* How many ranks have taken a slot. */
uint32_t post_file_count_slots(const struct post_file *post_file);

/* Writes the rank's slot. `snapshot` is NULL, or within the limit. */
int post_file_post(struct post_file *post_file, const struct state_file *state,
                   const struct buffer *snapshot);

/* These return false, and change nothing, if what they find is not whole. */
bool post_file_read_post(const struct post_file *post_file, uint32_t slot, struct relay_post *post);
bool post_file_read_snapshot(const struct post_file *post_file, uint32_t slot,
                             const struct relay_post *post, struct buffer *out);
bool post_file_read_round(const struct post_file *post_file, struct relay_round *round);

/* One rank at a time does a round. Beginning never waits, and fails if another's is under way. */
bool post_file_begin_round(const struct post_file *post_file);
void post_file_end_round(const struct post_file *post_file);
int post_file_write_round(const struct post_file *post_file, struct relay_round *round);

/* The post file keeps a copy of the heartbeats in the host's beats, from one round to the next. */
void post_file_read_relayed(const struct post_file *post_file, char *beats, size_t size);
int post_file_write_relayed(const struct post_file *post_file, const char *beats, size_t size);
