/* One file or folder of the tree. */
#pragma once

#include "formats/run.h"

struct tree;
struct node_type;

/* A file or folder, as it was found. */
struct node {
    struct tree *tree;
    const struct node_type *type;
    int rank;              /* of a file that each rank has */
    struct run *run;       /* held: the one shown when a file was found, or NULL */
    struct run *other;     /* held: the one that a file in compare/ is named after; else NULL */
    struct stream *stream; /* held: a growing file's bytes; else NULL */
};
