#include "views/tree.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/table.h"
#include "base/task.h"
#include "export/export.h"
#include "views/control.h"
#include "views/node_type.h"
#include "views/text_streams.h"

/* Numbers below this stand for names, and the rest for streams. */
#define FIRST_STREAM_NUMBER ((uint64_t)NODE_TYPE_LIMIT * RANK_LIMIT + 1)

/* No stream's number gets this far. From here on they are hashes of the names in compare/. */
#define FIRST_HASHED_NUMBER (UINT64_C(1) << 62)

struct entry {
    const struct node_type *type;
    int rank;
    struct run *other; /* borrowed */
};

int tree_create(struct source *source, const struct tree_options *options, struct tree **created)
{
    struct tree *tree = malloc(sizeof(*tree));
    if (!tree)
        return -ENOMEM;
    *tree = (struct tree){.source = source, .mutex = PTHREAD_MUTEX_INITIALIZER};
    int error = control_choose_run(tree, options->run);
    if (!error)
        error = reports_create(source, &tree->reports);
    if (!error)
        error = rolling_texts_create(&tree->texts);
    if (!error && options->exports)
        error = exports_create(&tree->exports);
    if (error)
        tree_destroy(tree);
    else
        *created = tree;
    return error;
}

void tree_destroy(struct tree *tree)
{
    if (tree->exports)
        exports_destroy(tree->exports);
    rolling_texts_destroy(tree->texts);
    reports_destroy(tree->reports);
    free(tree->chosen_run);
    free(tree);
}

bool tree_has_chosen_run(struct tree *tree)
{
    return control_has_chosen_run(tree);
}

struct node tree_root(struct tree *tree)
{
    return (struct node){.tree = tree, .type = &node_types[0]};
}

/* Whether `name` is one of this type's. A rank has one spelling: rank01.jsonl is no name. */
static bool parse_name(const struct node_type *type, const char *name, int *rank)
{
    if (!type->suffix)
        return !strcmp(name, type->name);
    if (strncmp(name, type->name, strlen(type->name)))
        return false;
    long number = strtol(name + strlen(type->name), NULL, 10);
    if (number < 0 || number >= RANK_LIMIT)
        return false;
    *rank = (int)number;
    return !strcmp(name, node_name(&(struct node){.type = type, .rank = *rank}).text);
}

bool tree_could_have(const char *path)
{
    char name[NAME_MAX + 1];
    snprintf(name, sizeof(name), "%s", path);
    name[strcspn(name, "/")] = '\0';
    for (const struct node_type *type = node_types; type < node_types + node_type_count; type++)
        if (type->parent == FOLDER_ROOT && parse_name(type, name, &(int){0}))
            return true;
    return !strcmp(path, ".");
}

/* Completes a node that has its type, rank and runs, or releases it. */
static int node_resolve(struct node *node)
{
    const struct node_type *type = node->type;
    int error = 0;
    if ((type->suffix && !node->run) || (type->exists && !type->exists(node)))
        error = -ENOENT;
    else if (type->follow)
        error = type->follow(node, &node->stream);
    if (error)
        node_release(node);
    return error;
}

/* The mount's own files and its folders stay usable when SOURCE is not. */
static bool needs_run(const struct node_type *type)
{
    return type->scope != SCOPE_SOURCE && type->scope != SCOPE_MOUNT;
}

static int node_locate(struct tree *tree, struct entry entry, struct node *node)
{
    *node = (struct node){.tree = tree, .type = entry.type, .rank = entry.rank};
    int error = needs_run(entry.type) ? control_shown_run(tree, &node->run) : 0;
    if (error)
        return error;
    node->other = entry.other ? run_hold(entry.other) : NULL;
    return node_resolve(node);
}

static int node_find_as(struct tree *tree, const struct node_type *type, const char *name,
                        struct node *node)
{
    struct entry entry = {.type = type};
    int error = type->by_run ? node_type_find_other_run(tree, name, type->name, &entry.other)
                : parse_name(type, name, &entry.rank) ? 0
                                                      : -ENOENT;
    if (!error)
        error = node_locate(tree, entry, node);
    run_release(entry.other);
    return error;
}

int node_find(const struct node *folder, const char *name, struct node *node)
{
    if (!folder->type->folder)
        return -ENOTDIR;
    int error = -ENOENT;
    for (size_t i = 0; i < node_type_count && error == -ENOENT; i++)
        if (node_types[i].parent == folder->type->folder)
            error = node_find_as(folder->tree, &node_types[i], name, node);
    return error;
}

int tree_find(struct tree *tree, const char *path, struct node *node)
{
    char *copy = strdup(path), *rest = copy;
    int error = copy ? 0 : -ENOMEM;
    *node = tree_root(tree);
    for (const char *name; !error && (name = strsep(&rest, "/"));) {
        if (!*name || !strcmp(name, "."))
            continue;
        struct node folder = *node;
        error = node_find(&folder, name, node);
        node_release(&folder);
    }
    free(copy);
    return error;
}

void node_release(struct node *node)
{
    stream_release(node->stream);
    run_release(node->run);
    run_release(node->other);
    node->stream = NULL;
    node->run = node->other = NULL;
}

enum node_kind node_kind(const struct node *node)
{
    if (node->type->folder)
        return NODE_FOLDER;
    if (node->type->follow)
        return NODE_GROWING;
    return node->type->write ? NODE_CONTROL : NODE_GENERATED;
}

struct node_name node_name(const struct node *node)
{
    const struct node_type *type = node->type;
    struct node_name name;
    if (type->suffix)
        snprintf(name.text, sizeof(name.text), "%s%d%s", type->name, node->rank, type->suffix);
    else
        snprintf(name.text, sizeof(name.text), "%s%s", node->other ? node->other->name : "",
                 type->name);
    return name;
}

int node_rank(const struct node *node)
{
    return node->type->suffix ? node->rank : -1;
}

uint64_t node_number(const struct node *node)
{
    if (node->stream)
        return FIRST_STREAM_NUMBER + node->stream->id;
    if (node->other) {
        struct node_name name = node_name(node);
        return FIRST_HASHED_NUMBER +
               table_key(name.text, strlen(name.text), 0) % FIRST_HASHED_NUMBER;
    }
    return 1 + (uint64_t)(node->type - node_types) + node_type_count * (uint64_t)node->rank;
}

int node_find_again(const struct node *old, struct node *node)
{
    return node_locate(old->tree, (struct entry){old->type, old->rank, old->other}, node);
}

static int generate_line(const struct node *node, struct stream **stream)
{
    struct buffer line = {0};
    int error = node->type->print(node, &line);
    buffer_putc(&line, '\n');
    if (!error)
        error = fixed_text_create(&line, stream);
    buffer_free(&line);
    return error;
}

int node_contents(const struct node *node, struct stream **contents)
{
    if (node->stream) {
        *contents = stream_hold(node->stream);
        return 0;
    }
    if (!node->type->generate && !node->type->print)
        return -EISDIR;
    int error = (node->type->generate ? node->type->generate : generate_line)(node, contents);
    if (!error && (error = task_check())) {
        stream_release(*contents);
        *contents = NULL;
    }
    return error;
}

int node_write(const struct node *node, const char *data, size_t size)
{
    return node->type->write ? control_write(node, data, size) : -EROFS;
}

static struct node node_of_entry(const struct listing *listing, struct entry entry)
{
    return (struct node){listing->tree, entry.type, entry.rank, .other = entry.other,
                         .run = needs_run(entry.type) ? listing->run : NULL};
}

static void list_entry(struct listing *listing, struct entry entry)
{
    struct node node = node_of_entry(listing, entry);
    if (!entry.type->exists || entry.type->exists(&node))
        buffer_append(&listing->entries, &entry, sizeof(entry));
}

int node_list(const struct node *folder, struct listing *listing)
{
    *listing = (struct listing){.tree = folder->tree};
    if (!folder->type->folder)
        return -ENOTDIR;
    struct buffer ranks = {0};
    struct source_listing *others = &listing->others;
    int error = control_shown_run(folder->tree, &listing->run);
    if (listing->run && folder->type->folder == FOLDER_COMPARE)
        error = source_list(folder->tree->source, others);
    else if (listing->run)
        error = run_ranks(listing->run, &ranks);

    for (const struct node_type *type = node_types; type < node_types + node_type_count; type++) {
        if (type->parent != folder->type->folder)
            continue;
        if (!type->suffix && !type->by_run)
            list_entry(listing, (struct entry){.type = type});
        for (size_t i = 0; type->by_run && i < source_listing_count(others); i++)
            list_entry(listing, (struct entry){type, .other = source_listing_run(others, i)});
        for (size_t i = 0; type->suffix && i < BUFFER_COUNT(&ranks, int); i++)
            list_entry(listing, (struct entry){type, .rank = BUFFER_ITEMS(&ranks, int)[i]});
    }
    buffer_free(&ranks);
    return error < 0 ? error : buffer_error(&listing->entries);
}

size_t listing_count(const struct listing *listing)
{
    return BUFFER_COUNT(&listing->entries, struct entry);
}

void listing_free(struct listing *listing)
{
    run_release(listing->run);
    source_listing_free(&listing->others);
    buffer_free(&listing->entries);
    listing->run = NULL;
}

struct node listing_entry(const struct listing *listing, size_t index)
{
    return node_of_entry(listing, BUFFER_ITEMS(&listing->entries, struct entry)[index]);
}

int listing_find(const struct listing *listing, size_t index, struct node *node)
{
    *node = listing_entry(listing, index);
    if (node->run)
        run_hold(node->run);
    if (node->other)
        run_hold(node->other);
    return node_resolve(node);
}
