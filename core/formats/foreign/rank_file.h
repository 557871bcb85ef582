/*
 * One rank's file: the decoded files of its profiling cycles, one after another, as a stream.
 *
 * Once lines that it has shown turn out to have changed, it is out of date for good, and a
 * successor takes its name. Every call is safe from any thread, but only one thread adds files.
 */
#pragma once

#include "formats/foreign/decoded_file.h"

#define RANK_CONFLICT "%s: rank %d is also in %s; choose with -o pattern="

struct rank_file;

/* A `problem` makes the rank `error`, and its files are then not read. NULL if memory runs out. */
struct rank_file *rank_file_create(const struct decoding_context *shared, int rank,
                                   const char *problem);

/* A new one with the same files, or NULL. */
struct rank_file *rank_file_successor(const struct rank_file *file);

/* The stream counts the references to both. */
struct stream *rank_file_stream(struct rank_file *file);
int rank_file_rank(const struct rank_file *file);

/* A file of the source, and how to read it. */
struct rank_source {
    const char *path;
    const struct reader *reader;
    bool may_overlap; /* its name does not show that it is the next cycle: its times must */
};

/*
 * Adds the new files in `sources`, if `problem` is unchanged and the present files are the first of
 * them. Otherwise returns -ESTALE, and is out of date. It does not wait for a read.
 */
int rank_file_extend(struct rank_file *file, const struct rank_source *sources, size_t count,
                     const char *problem);
void rank_file_retire(struct rank_file *file);

/* Looks at its files only briefly, since the kernel holds up other lookups until this returns. */
bool rank_file_is_out_of_date(struct rank_file *file);

/* Returns the job's size as far as the files tell, or -ESTALE with `status` left alone. */
int rank_file_status(struct rank_file *file, struct rank_status *status);

/* As far as rank_file_status has found. */
bool rank_file_has_collectives(const struct rank_file *file);

int rank_file_visit(const struct rank_file *file, run_file_visitor *visit, void *context);
int rank_file_header(const struct rank_file *file, struct buffer *json);
