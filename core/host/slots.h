/*
 * How a process comes to write in its host's file: as a new rank, or on behalf of one.
 *
 * Processes share a file only if they can lock one another out without the filesystem's help, and
 * see one another's writes at once. So its number is made from the file that their locks are on,
 * and from the mount through which they reach the run.
 *
 * A provisional trace is one that rankfs-run has opened for a process which has not reached
 * MPI_Init or init_process_group. Until it does, nothing proves that the process is a rank. So the
 * trace is hidden by the rank's own, and is taken back if the process turns out to be none.
 */
#pragma once

#include "store/state.h"

struct slot_request {
    int run;
    uint64_t manifest; /* the checksum of the run's */
    int rank;
    bool is_provisional;
    pid_t pid;
    const char *spool_folder;

    /* Optional. It is shown this rank's other slots in the file, and may return an error. */
    slot_visitor *check;
    void *context;
};

/*
 * Claims a slot, and notes in `identity` where the locks are. It is -EEXIST if another process is
 * claiming the same. Close the store either way.
 */
int slot_claim(struct rank_store *store, struct identity *identity,
               const struct slot_request *request);

/* Opens a rank's store to add to it, and reads its state. Close the store either way. */
int slot_open(struct rank_store *store, struct state *state, int run, struct rank_slot slot);

/* Closes either kind. The last on a host to do so removes the file that the locks were on. */
void slot_close(struct rank_store *store, const struct identity *identity);

/* Takes back a provisional trace, with its spool. Returns whether there was one. */
bool slot_take_back(int run, struct rank_slot slot);
