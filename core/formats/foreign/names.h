/* What a file's name says: its rank, and which other files it belongs with. Case never matters. */
#pragma once

#include "formats/run.h"

#define NAME_NO_RANK (-1)

/* Whether the name ends with `suffix`, before any ".gz". */
bool name_ends_with(const char *name, const char *suffix);

/* The rank in "rank-3", "3.json" or the format's own names; or NAME_NO_RANK. It may be huge. */
int64_t name_rank(const char *path, enum format format);

/*
 * Appends the stem, and a NUL: the path without ".gz" and without the numbers that count profiling
 * cycles. Files with one stem come from one process.
 */
void name_put_stem(struct buffer *out, const char *path);

/* Whether it is the name of a folder for one profiling cycle, such as torchtitan's iteration_10. */
bool name_is_cycle(const char *name);

/* Orders stems as strcmp does, but takes all numbers for equal. */
int name_compare_shapes(const char *one, const char *other);

/* The value of the stem's number at `index`, counting from 0; or NAME_NO_RANK. */
int64_t name_number(const char *stem, unsigned index);

/* For two stems of one shape: bit N is set if their numbers at index N differ. */
uint64_t name_differences(const char *one, const char *other);

/* Why `pattern` is not one, or NULL. It has the wildcards of the shell, and {rank}. */
const char *pattern_fault(const char *pattern);

/*
 * Whether a name matches one component of a pattern. Each {rank} must equal `*rank`, or sets it if
 * that is NAME_NO_RANK.
 */
bool pattern_matches(const char *component, const char *name, int64_t *rank);
