/*
 * Where one rank's files are. They are opened for each look and closed after it, so that ranks cost
 * no descriptors, and so that a network filesystem checks its caches.
 */
#pragma once

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "store/run_folder.h"
#include "store/stored_file.h"

struct rank_files {
    int source;      /* the source's folder, which outlives this */
    const char *run; /* the run's folder in that, or "." */
    struct rank_slot slot;
    int job_size;
    bool shared; /* other hosts may write them, so what is read can lag */
    bool is_by_host;
};

/* The last look at a file that is not expected to change. Zeroed, there has been none. */
struct last_look {
    struct stamp stamp;
    int64_t time;
};

/* Neither follows a link. */
int rank_files_open_run(const struct rank_files *files);
int rank_files_open(const struct rank_files *files, struct run_file file, struct stat *status);

/* Opens `own`, unless it gives the store that this thread keeps. */
struct rank_store *rank_files_open_store(const struct rank_files *files, struct rank_store *own);
void rank_files_close_store(struct rank_store *store);

/*
 * Between these, the thread keeps the host's file that it last used open, for that host's other
 * ranks. It is for one look at one run: what changes meanwhile may not be seen. They nest.
 */
void rank_files_begin_keeping(void);
void rank_files_end_keeping(void);

/* As stored_file_open. */
int rank_files_open_log(const struct rank_files *files, uint32_t segment, struct stored_file *log,
                        struct stat *status);

/*
 * Of the file that has its FILE_STATE, or of a segment of its FILE_LOG. On a shared filesystem it
 * opens the file, since a plain stat may be a minute old.
 */
int rank_files_stat(const struct rank_files *files, enum file_kind kind, uint32_t segment,
                    struct stat *status);

/* What to call either, in a note. */
struct run_file_name rank_files_name(const struct rank_files *files, enum file_kind kind,
                                     uint32_t segment);

struct last_look last_look_take(const struct stat *status);

/* Whether the look is so recent that it stands with no check. */
bool last_look_is_recent(const struct last_look *look, const struct rank_files *files);

/* Whether the file is still as it was. If so, the look counts as recent again. */
bool last_look_renew(struct last_look *look, const struct rank_files *files, enum file_kind kind,
                     uint32_t segment);
