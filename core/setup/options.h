/* What -o takes, in every program that has it. Adding an option is one row of a table. */
#pragma once

#include "setup/config.h"
#include "views/tree.h"

#define EXIT_USAGE 2

/* Start it zeroed. */
struct options {
    struct buffer words; /* as given, each with its NUL; the strings below point into it */
    bool sloppy;         /* pass over unknown options, as mount -s asks */

    struct config config;
    struct tree_options tree;
    bool no_locks;
    bool allow_other;
    struct buffer for_fuse; /* those that libfuse takes, each after a comma */
};

/* Notes the argument of one -o. A comma after a backslash or in double quotes is no separator. */
void options_add(struct options *options, const char *list);

/*
 * Reads the configuration, puts the noted options over it, and sets up the log. Returns an exit
 * status, and logs the cause of a failure.
 */
int options_apply(struct options *options);

void options_free(struct options *options);

/*
 * Opens the source at `path` as the options say, and the tree on it. Logs the cause of a failure.
 */
int options_open_tree(const struct options *options, const char *path, struct source **source,
                      struct tree **tree);

/* Logs what getopt found wrong, given what it returned. Returns EXIT_USAGE. */
int options_misused(int found, char *const argv[]);
