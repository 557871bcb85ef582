/*
 * The file on which the ranks of one run and host post their state for relay.h.
 *
 * It is read and written with system calls, so nothing that happens to it can harm a rank. All who
 * use it are of one build. Everything in it has a checksum, as a read may overlap a write.
 */
#pragma once

#include "rank/log/trace.h"

#define BOARD_SLOTS 1024
#define POSTED_SNAPSHOT_LIMIT (256 << 10)

/* The room that one heartbeat has in the host's file. It divides a sector. */
#define RELAYED_BEAT_SIZE 256

struct board {
    int fd; /* -1 if the rank has none */
    uint32_t slot;
    uint64_t posted_checksum; /* of the snapshot in the slot */
    uint32_t posted_side;     /* a slot has room for two, so that one is always whole */
};

/* What the last turn has left for the other ranks. */
struct turn {
    uint64_t checksum;
    int64_t time;
    uint32_t slots;        /* that it relayed */
    int64_t control_size;  /* or -1 if each rank should look for itself */
    int64_t checked_at;    /* when a turn last checked that SOURCE has not been emptied */
    int64_t snapshots_at;  /* when one last wrote snapshots */
    uint64_t snapshots[2]; /* the offset and size of those in the host's file */
};

struct post {
    uint64_t checksum;
    uint64_t trace;
    struct heartbeat heartbeat;

    bool has_snapshot; /* one that is newer than that in the rank's state file */
    uint32_t snapshot_size;
    uint32_t snapshot_side;
    uint64_t snapshot_checksum;
};

/* Opens or makes the board at `path`, and takes the next slot. */
int board_open(struct board *board, const char *path);

/* How many ranks have taken a slot. */
uint32_t board_count_slots(const struct board *board);

/* Writes the rank's slot. `snapshot` is NULL, or within the limit. */
int board_post(struct board *board, const struct state_file *state, const struct buffer *snapshot);

/* These return false, and change nothing, if what they find is not whole. */
bool board_read_post(const struct board *board, uint32_t slot, struct post *post);
bool board_read_snapshot(const struct board *board, uint32_t slot, const struct post *post,
                         struct buffer *out);
bool board_read_turn(const struct board *board, struct turn *turn);

/* One rank at a time takes a turn. Beginning never waits, and fails if another's is under way. */
bool board_begin_turn(const struct board *board);
void board_end_turn(const struct board *board);
int board_write_turn(const struct board *board, struct turn *turn);

/* The board keeps a copy of the heartbeats in the host's file, from one turn to the next. */
void board_read_relayed(const struct board *board, char *beats, size_t size);
int board_write_relayed(const struct board *board, const char *beats, size_t size);
