/* The files that ranks keep on their own host, and the locks that tell it whether they live. */
#pragma once

#include "store/spool.h"

#define SPOOL_PREFIX "rankfs-" /* begins the name of a spool */

struct spool_path {
    char text[PATH_MAX];
};

/* Where a rank's spool is: an absolute path, or for SPOOL_IN_SOURCE a name in its run's folder. */
struct spool_path spool_path(const struct state_file *file);

/* Where the ranks of one run and host leave their heartbeats to be relayed. */
#define BOARD_SUFFIX ".board"
struct spool_path board_path(const struct identity *identity);

/* Removes this user's board `name` in the folder `dir`, unless a rank has it open. */
void board_remove_if_unused(int dir, const char *name);

/*
 * Takes the lock that shows a writer to be alive, on its spool or its state file. It lasts until
 * the last descriptor or mapping made from `fd` is gone.
 */
int writer_lock_take(int fd);

enum liveness {
    LIVENESS_UNKNOWN, /* only its heartbeat can tell */
    LIVENESS_ALIVE,
    LIVENESS_ENDED,
};

/* What that lock says. */
enum liveness writer_lock_test(int fd);

/*
 * Finds out what this host can about a writer whose state is not settled. If it has ended and left
 * a spool, opens that as `*spool`; else that is negative, and -ENOENT only if there is
 * no spool. After LIVENESS_ENDED read `state` again, as the writer may have ended since.
 */
enum liveness spool_probe(int run, const struct state *state, int *spool);

/* Keeps other sealers out until `spool` is closed. */
int spool_claim_for_sealing(int spool);
