/*
 * The one interface to a run's storage. Only core/store knows which files a run has:
 *
 *     rankfs.next          settings kept for the next run
 *     RUN/rankfs.run       the run's manifest, which marks the folder as a run
 *     RUN/control          settings for its ranks
 *     RUN/host-ID.ranks    all that one host's ranks store but for the next, as host_file.h says
 *     RUN/rank0.N.log      segment N of the events of a rank that began by recording them all
 *     RUN/rank0.claim      for a moment, while the rank finds out whether the run has its place
 *     RUN/host-ID.beats    on a network filesystem, the latest heartbeats of one host's ranks
 *     RUN/host-ID.names    the names of the addresses that one host's ranks have met
 *     RUN/host-ID.samples  the samples and resources of one host's ranks
 *     RUN/rankfs.lease     held by the rankfs-run that is finding out whether the job hangs
 *     RUN/rankfs.ended     made by the one that ends it, or reads it when a rank has failed
 *     RUN/rankfs.told      the verdicts that have been printed in the job's log
 *
 * Before format 3 a rank has rank0.state, .dumps, .stacks and .crash instead, and in format 1 a
 * rank0.spool. rank_store.h reads all alike. `run` is always a descriptor of the run's folder, and
 * `source` of its parent.
 */
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include "base/file.h"
#include "store/host_file.h"

struct run_file {
    enum file_kind kind;
    int rank;
    uint64_t number; /* of a log's segment, or of a host */
    bool is_draft;   /* it is being written, and will replace the file by a rename */
};

#define RUN_FILE(kind_) ((struct run_file){.kind = (kind_)})
#define RANK_FILE(kind_, rank_) ((struct run_file){.kind = (kind_), .rank = (rank_)})
#define LOG_FILE(rank_, segment) ((struct run_file){FILE_LOG, (rank_), (segment), false})
#define HOST_FILE(kind_, id) ((struct run_file){.kind = (kind_), .number = (id)})

struct run_file run_file_of_names(const char *host);
struct run_file run_file_of_state(struct rank_slot slot);

struct run_file_name {
    char text[48];
};

struct run_file_name run_file_name(struct run_file file);

/* Whether `name` is exactly what run_file_name gives for some file. */
bool run_file_parse(const char *name, struct run_file *file);

/* As file_open. */
int run_file_open(int run, struct run_file file, int flags, struct stat *status);
void run_file_remove(int run, struct run_file file);

/*
 * Puts a file of `header` and `blocks` in the place of the one of that kind whose host has the
 * number `header.trace`, so that a reader finds either whole.
 */
int run_file_replace(int run, struct header header, const struct buffer *blocks);

/* Begins the name of what is made in a source only for a moment, and is no part of it. */
#define RUN_DRAFT_PREFIX ".rankfs-"

/* Whether `name` is one that a run has while it is being made. */
bool run_folder_is_draft(const char *name);

/* Whether a setgid bit or a default ACL says that what is made in `folder` is for others too. */
bool run_folder_is_shared(int folder);

/* Whether whoever may read one of these runs may read the other, and so may be told of it. */
bool run_folders_have_same_rights(int source, const char *one, const char *other);

/*
 * Makes the run `name`, which appears whole, by a rename, once `fill` has written its manifest.
 * It holds the command line and the texts of errors, so it is its owner's alone unless the source
 * is shared. No two callers share `random`.
 */
int run_folder_create(int source, const char *name, uint64_t random,
                      int (*fill)(int run, void *context), void *context);

/*
 * The same on a shared filesystem, where callers take turns: GlusterFS can lose a name to which two
 * hosts rename their folders at once. One that gets no turn for seconds goes on without.
 */
int run_folder_create_in_turn(int source, const char *name, uint64_t random,
                              int (*fill)(int run, void *context), void *context);

/* Whether `folder` is itself a run. */
bool run_folder_is_run(int folder);

/* Whether `name` in `source` is a run, or another file of rankfs's. */
bool run_folder_is_ours(int source, const char *name);

/* Calls `visit` with the slot of each trace, in no order, until it returns other than 0. */
int run_folder_each_slot(int run, slot_visitor *visit, void *context);

/* The same for one host's file, as host_file_visit. */
int run_folder_each_slot_of(int run, uint64_t host, slot_visitor *visit, void *context);

/* The highest number that any log of the rank's own has. */
uint32_t run_folder_last_segment(int run, int rank);

/*
 * Calls `visit` with each file that may hold something of the rank, until it returns other than 0.
 */
int run_folder_each_file_of(struct rank_slot slot, uint32_t last_segment,
                            int (*visit)(struct run_file file, void *context), void *context);

/*
 * Removes the files that rankfs wrote from the run or the draft `name`, and then its folder.
 * Returns -ENOTEMPTY if that stays because it holds others.
 */
int run_folder_remove(int source, const char *name, int run);
