/* What the files of the tree are made of. Only the views include this. */
#pragma once

#include "store/settings.h"
#include "views/node.h"
#include "views/reports.h"

struct tree {
    struct source *source;
    struct reports *reports;
    struct rolling_texts *texts;
    struct exports *exports; /* NULL if export/ is not shown */

    pthread_mutex_t mutex; /* guards the rest */
    char *chosen_run;      /* NULL for the latest */
};

enum folder {
    FOLDER_NONE,
    FOLDER_ROOT,
    FOLDER_DUMPS,
    FOLDER_COMPARE,
    FOLDER_CONTROL,
    FOLDER_EXPORT,
    FOLDER_KINETO,
};

/* The part of SOURCE that a file shows or changes, which decides who else may use it. */
enum scope {
    SCOPE_SOURCE,   /* the folder itself */
    SCOPE_RANK,     /* one rank's files */
    SCOPE_RUN,      /* all the files of the run shown */
    SCOPE_STATUS,   /* those, and the names of ignored files */
    SCOPE_TWO_RUNS, /* all the files of the run shown, and of the other */
    SCOPE_ALL_RUNS, /* all the files of every run */
    SCOPE_SETTINGS, /* the file that settings go through */
    SCOPE_MOUNT,    /* none: it is the business of whoever mounted */
};

/* One row of the tree's table. */
struct node_type {
    enum folder parent;
    const char *name;
    const char *suffix; /* if set, each rank has a file: `name`, the rank, `suffix` */
    bool by_run;        /* each other run has a file: its name, and then `name` */
    enum folder folder; /* which folder this is, if any */
    enum scope scope;
    int variant; /* tells apart the rows that share functions */

    /* Optional. */
    bool (*exists)(const struct node *node);

    /* A file has one of these three. The first may return -ENOENT. */
    int (*follow)(const struct node *node, struct stream **stream);
    int (*generate)(const struct node *node, struct stream **stream);
    int (*print)(const struct node *node, struct buffer *line);

    /* What `generate` calls, for a file that speaks of one run, of all, or of two. */
    struct report_maker report;
    int (*from_source)(struct source *source, const struct source_listing *listing,
                       const struct run *shown, struct buffer *out);
    int (*from_two_runs)(struct run *shown, struct run *other, struct buffer *out);

    int (*write)(const struct node *node, const char *value);
};

#define NODE_TYPE_LIMIT 64

/* That table, in the order of listing. The first row is the top folder. */
extern const struct node_type node_types[];
extern const size_t node_type_count;

/* Gives a reference to the run that `name` is of, if that has the `ending`; or -ENOENT. */
int node_type_find_other_run(struct tree *tree, const char *name, const char *ending,
                             struct run **other);
