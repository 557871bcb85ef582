/*
 * The files that a user sees of a source, for the mount and for rankfs-cat.
 *
 * Finding a name is quick; the work is done when its contents are asked for. Every call is safe
 * from any thread, but a node belongs to its caller.
 */
#pragma once

#include <limits.h>

#include "views/node.h"
#include "views/status.h"

enum node_kind {
    NODE_FOLDER,
    NODE_GROWING,   /* one stream, for as long as the name stands for it */
    NODE_GENERATED, /* made anew for each reader */
    NODE_CONTROL,   /* the same, and it can be written */
};

struct node_name {
    char text[NAME_MAX + 1];
};

/* The names in a folder at one moment. */
struct listing {
    struct tree *tree;
    struct run *run;
    struct source_listing others; /* holds the runs that entries are named after */
    struct buffer entries;
};

struct tree_options {
    const char *run; /* the one to show, or NULL for the latest */
    bool exports;
};

/* Reads nothing yet. `source` outlives the tree, and the tree outlives its nodes. */
int tree_create(struct source *source, const struct tree_options *options, struct tree **created);
void tree_destroy(struct tree *tree);
struct node tree_root(struct tree *tree);

/* False only if a run was chosen by name and the source has none of that name. */
bool tree_has_chosen_run(struct tree *tree);

/* Whether `path` is the top folder, or begins with a name that it has for some run. */
bool tree_could_have(const char *path);

/* Each fills a node that the caller releases, or returns -ENOENT or -ENOTDIR. */
int tree_find(struct tree *tree, const char *path, struct node *node);
int node_find(const struct node *folder, const char *name, struct node *node);
int node_find_again(const struct node *old, struct node *node); /* what has its name now */
void node_release(struct node *node);

enum node_kind node_kind(const struct node *node);
struct node_name node_name(const struct node *node);
bool node_is_log(const struct node *node);

/* Whether the file tells what state ranks are in, which for another host's takes time to see. */
bool node_judges_ranks(const struct node *node);
bool node_judges_runs(const struct node *node); /* the same, of every run in the source */

/* Whether it is a control file that acts on the job, and not on the mount. */
bool node_reaches_ranks(const struct node *node);

/* Whether it is a rank file or an export, which may be of any size. */
bool node_has_events(const struct node *node);

/* The rank whose file it is, or -1. */
int node_rank(const struct node *node);

/* An inode number. It stays with a generated file's name, and with a growing file's stream. */
uint64_t node_number(const struct node *node);

/* Gives a reference to a file's bytes. */
int node_contents(const struct node *node, struct stream **contents);

/* The same for a file that tells of every run, as if the source had only those of `listing`. */
int node_contents_for_runs(const struct node *node, const struct source_listing *listing,
                           struct stream **contents);

/* Gives a control file one value, with or without white space around it. Logs a refusal. */
int node_write(const struct node *node, const char *data, size_t size);

/* The caller frees `listing` either way. */
int node_list(const struct node *folder, struct listing *listing);
size_t listing_count(const struct listing *listing);
void listing_free(struct listing *listing);

/* An entry's name and kind. The node borrows from the listing, and has no contents. */
struct node listing_entry(const struct listing *listing, size_t index);

/* As node_find, for an entry. */
int listing_find(const struct listing *listing, size_t index, struct node *node);
