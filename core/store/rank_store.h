/*
 * All that one rank has stored, in any format version, and the files that its parts are in.
 *
 * state.h, dumps.h, stacks.h and crash.h take this. Files are opened when they are first needed,
 * and then serve the host's other ranks too: set `slot` to theirs.
 */
#pragma once

#include <sys/stat.h>

#include "store/host_file.h"

/* Where a snapshot may be written. */
struct snapshot_room {
    uint32_t unit, size;
};

struct rank_store {
    int run; /* the run's folder, which stays the caller's; or a negative errno */
    struct rank_slot slot;
    int flags; /* O_RDONLY or O_RDWR */

    int fd; /* the file that has the rank's state, once it is open */
    struct stat status;
    int beats; /* its host's relayed heartbeats, likewise */

    /* Of a writer. */
    struct host_file_share share;
    struct snapshot_room snapshots[2];
};

/* Opens nothing. To write more than a state's parts, take host/slots.h's instead. */
struct rank_store rank_store_of(int run, struct rank_slot slot, int flags);
void rank_store_close(struct rank_store *store);

/* Returns `fd`, which it opens if need be; or a negative errno. */
int rank_store_fd(struct rank_store *store);

/* Opens that file once more. It is -ENOENT if another file has taken its name. */
int rank_store_open_again(struct rank_store *store);

/* Writes the slot's entry. */
int rank_store_set_state(struct rank_store *store, enum slot_state state);
