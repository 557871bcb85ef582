/*
 * The files that ranks keep on their own host, and the locks that tell it whether they live.
 *
 * A spool whose run cannot be found may be all that is left of a rank's last events, since the run
 * may only have been moved. It is then kept, under another suffix and if possible on disk, where
 * whoever comes with the run still finds it.
 */
#pragma once

#include "store/spool.h"

#define SPOOL_PREFIX "rankfs-" /* begins the name of a spool */
#define SPOOL_SUFFIX ".spool"
#define KEPT_SUFFIX ".kept"

#define SPOOL_VARIABLE "RANKFS_SPOOL_DIR"
#define DEFAULT_SPOOL_FOLDER "/dev/shm"

/* Where spools are: that variable's `value`, unless it is NULL, relative or too long to store. */
const char *spool_folder(const char *value);

/* For those that are kept, and those for which the default folder has no room. */
#define SPARE_SPOOL_FOLDER "/var/tmp"

struct spool_path {
    char text[PATH_MAX];
};

/* Where a rank's spool is: an absolute path, or for SPOOL_IN_SOURCE a name in its run's folder. */
struct spool_path spool_path(const struct state_file *file);

/* Whether `name` is exactly that of a spool, a kept spool or a post file, as `suffix` chooses. */
bool spool_name_is(const char *name, const char *suffix);

/* Removes it, also if it has been kept. */
void spool_remove(int run, const struct state_file *file);

/* Keeps the spool `name` of the folder `dir`. It is open as `spool`, and begins with `head`. */
void spool_keep(int dir, const char *name, int spool, const struct spool_head *head);

/* Where the ranks that share a host's file take their locks, and leave heartbeats to be relayed. */
#define POST_FILE_SUFFIX ".board"
struct spool_path post_file_path(const struct identity *identity);

/* Removes this user's post file `name` in the folder `dir`, unless a rank has it open. */
void post_file_remove_if_unused(int dir, const char *name);

/*
 * Takes the lock that shows a writer to be alive, on the first `byte` of its spool or its state. It
 * lasts until the last descriptor or mapping made from `fd` is gone.
 */
int writer_lock_take(int fd, uint64_t byte);

enum liveness {
    LIVENESS_UNKNOWN, /* only its heartbeat can tell */
    LIVENESS_ALIVE,
    LIVENESS_ENDED,
};

/* What that lock says. */
enum liveness writer_lock_test(int fd, uint64_t byte);

/*
 * Finds out what this host can about a writer whose state is not settled. If it has ended and left
 * a spool, opens that as `*spool`; else that is negative, and -ENOENT only if no host has one.
 * After LIVENESS_ENDED read `state` again, as the writer may have ended since.
 */
enum liveness spool_probe(struct rank_store *store, const struct state *state, int *spool);

/* Keeps other sealers out until `spool` is closed. */
int spool_claim_for_sealing(int spool);
