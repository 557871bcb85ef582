/* A run made of another tool's files. Whoever lists the source tells it which those are. */
#pragma once

#include "formats/foreign/rank_file.h"

/* One rank as a listing found it. */
struct rank_plan {
    int rank;
    char *problem; /* why it cannot be read, or NULL */
    const struct rank_source *sources;
    size_t count;
    bool shares_path; /* its files' names would be the same on every rank */
};

int foreign_run_create(const struct decoding_context *shared, const char *name, enum format format,
                       struct run **created);

/* `plans` are in rising order of rank. A rank keeps its stream if its files are only added to. */
int foreign_run_update(struct run *base, const struct rank_plan *plans, size_t count, int job_size);
