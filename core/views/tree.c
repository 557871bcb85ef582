#include "views/tree.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/table.h"
#include "base/task.h"
#include "diagnosis/diagnosis.h"
#include "export/export.h"
#include "export/report/report.h"
#include "formats/native/native.h"
#include "views/compare.h"
#include "views/control.h"
#include "views/hotspots.h"
#include "views/node_type.h"
#include "views/profile.h"
#include "views/reports.h"
#include "views/resources.h"
#include "views/run_verdicts.h"
#include "views/runs.h"
#include "views/stacks.h"
#include "views/status.h"
#include "views/text_streams.h"

/* Numbers below this stand for names, and the rest for streams. */
#define FIRST_STREAM_NUMBER (UINT64_C(1) << 30)

/* No stream's number gets this far. From here on they are hashes of the names in compare/. */
#define FIRST_HASHED_NUMBER (UINT64_C(1) << 62)

struct entry {
    const struct node_type *type;
    int rank;
    struct run *other; /* borrowed */
};

static int follow_lines(const struct node *node, struct stream **stream)
{
    return run_lines(node->run, node->rank, (enum rank_part)node->type->variant, stream);
}

static bool has_lines(const struct node *node)
{
    struct stream *lines;
    if (follow_lines(node, &lines))
        return false;
    stream_release(lines);
    return true;
}

static bool has_dumps(const struct node *node)
{
    return node->run->format == FORMAT_RANKFS && native_version(node->run, node->rank, FILE_DUMPS);
}

static int follow_dumps(const struct node *node, struct stream **stream)
{
    return rolling_texts_dumps(node->tree->texts, node->run, node->rank, stream);
}

static int follow_log(const struct node *node, struct stream **stream)
{
    return rolling_texts_log(node->tree->texts, stream);
}

static int generate_report(const struct node *node, struct stream **stream)
{
    return reports_get(node->tree->reports, node->run, &node->type->report, stream);
}

static int copy_line(char *line, size_t size, void *text)
{
    buffer_append(text, line, size);
    buffer_putc(text, '\n');
    return 0;
}

/* The report may be a kept one, but what it says of other runs changes with them. */
static int generate_diagnosis(const struct node *node, struct stream **stream)
{
    struct stream *report;
    int error = generate_report(node, &report);
    if (error)
        return error;
    struct buffer text = {0};
    error = stream_each_line(report, copy_line, &text);
    stream_release(report);
    run_verdicts_put_other_failures(node->tree->source, node->run, &text);
    error = error ?: fixed_text_create(&text, stream);
    buffer_free(&text);
    return error;
}

int node_contents_for_runs(const struct node *node, const struct source_listing *listing,
                           struct stream **contents)
{
    struct buffer text = {0};
    int error = node->type->from_source(node->tree->source, listing, node->run, &text);
    if (!error)
        error = fixed_text_create(&text, contents);
    buffer_free(&text);
    return error;
}

static int generate_from_source(const struct node *node, struct stream **stream)
{
    struct source_listing listing = {0};
    int error = source_list(node->tree->source, &listing);
    if (!error)
        error = node_contents_for_runs(node, &listing, stream);
    source_listing_free(&listing);
    return error;
}

/* Gives a reference to the run that `name` is of, if that has the `ending`; or -ENOENT. */
static int find_other_run(struct tree *tree, const char *name, const char *ending,
                          struct run **other)
{
    char run_name[NAME_MAX + 1];
    size_t length = strlen(name), stem = length - MIN(length, strlen(ending));
    if (length > NAME_MAX || !stem || strcmp(name + stem, ending))
        return -ENOENT;
    snprintf(run_name, sizeof(run_name), "%.*s", (int)stem, name);
    return source_find_run(tree->source, run_name, other);
}

/* With the runs "a" and "a.json", compare/a.json is the JSON of the first. */
static bool can_compare(const struct node *node)
{
    struct run *namesake = NULL;
    const struct run *other = node->other;
    if (!*node->type->name)
        find_other_run(node->tree, other->name, ".json", &namesake);
    run_release(namesake);
    return !namesake && node->run && other->format == FORMAT_RANKFS &&
           strcmp(other->name, node->run->name) &&
           strlen(other->name) + strlen(node->type->name) <= NAME_MAX;
}

static int generate_comparison(const struct node *node, struct stream **stream)
{
    struct buffer text = {0};
    int error = node->type->from_two_runs(node->run, node->other, &text);
    if (!error)
        error = fixed_text_create(&text, stream);
    buffer_free(&text);
    return error;
}

static bool has_exports(const struct node *node)
{
    return node->tree->exports;
}

static bool has_run(const struct node *node)
{
    return node->run;
}

static int generate_timeline(const struct node *node, struct stream **stream)
{
    return exports_timeline(node->tree->exports, node->run, stream);
}

static int generate_kineto(const struct node *node, struct stream **stream)
{
    return exports_kineto(node->tree->exports, node->run, node->rank, stream);
}

/* clang-format off */
#define STATUS(name, maker) \
    {FOLDER_ROOT, name, .scope = SCOPE_STATUS, .generate = generate_report, \
     .report.from_status = (maker)}
#define REPORT(folder, name, maker) \
    {folder, name, .scope = SCOPE_RUN, .generate = generate_report, .report.from_run = (maker)}
#define RUNS(name, maker) \
    {FOLDER_ROOT, name, .scope = SCOPE_ALL_RUNS, .generate = generate_from_source, \
     .from_source = (maker)}
#define COMPARISON(ending, maker) \
    {FOLDER_COMPARE, ending, .by_run = true, .scope = SCOPE_TWO_RUNS, .exists = can_compare, \
     .generate = generate_comparison, .from_two_runs = (maker)}
#define CONTROL(name, changes, printer, writer) \
    {FOLDER_CONTROL, name, .scope = (changes), .print = (printer), .write = (writer)}
#define SETTING(name, setting) \
    {FOLDER_CONTROL, name, .scope = SCOPE_SETTINGS, .variant = (setting), \
     .print = control_print_setting, .write = control_write_setting}

/* Every name in the tree, in the order of listing. */
static const struct node_type types[] = {
    {FOLDER_NONE, "/", .folder = FOLDER_ROOT},
    {FOLDER_ROOT, "rank", ".jsonl", .scope = SCOPE_RANK, .variant = RANK_CURRENT,
     .follow = follow_lines},
    {FOLDER_ROOT, "rank", ".jsonl.1", .scope = SCOPE_RANK, .variant = RANK_ROTATED,
     .exists = has_lines, .follow = follow_lines},
    STATUS("status", status_text),
    STATUS("status.json", status_json),
    {FOLDER_ROOT, "diagnosis", .scope = SCOPE_RUN, .generate = generate_diagnosis,
     .report.from_run = diagnosis_text},
    REPORT(FOLDER_ROOT, "diagnosis.json", diagnosis_json),
    REPORT(FOLDER_ROOT, "profile", profile_text),
    REPORT(FOLDER_ROOT, "profile.json", profile_json),
    REPORT(FOLDER_ROOT, "hotspots", hotspots_text),
    REPORT(FOLDER_ROOT, "hotspots.json", hotspots_json),
    REPORT(FOLDER_ROOT, "resources", resources_text),
    REPORT(FOLDER_ROOT, "resources.json", resources_json),
    REPORT(FOLDER_ROOT, "traffic.csv", profile_traffic_csv),
    RUNS("runs", runs_text),
    RUNS("runs.json", runs_json),
    {FOLDER_ROOT, "log", .scope = SCOPE_MOUNT, .follow = follow_log},

    REPORT(FOLDER_ROOT, "stacks", stacks_text),
    REPORT(FOLDER_ROOT, "stacks.json", stacks_json),
    {FOLDER_ROOT, "dumps", .folder = FOLDER_DUMPS},
    {FOLDER_DUMPS, "rank", ".txt", .scope = SCOPE_RANK, .exists = has_dumps,
     .follow = follow_dumps},

    {FOLDER_ROOT, "compare", .folder = FOLDER_COMPARE},
    COMPARISON("", compare_text),
    COMPARISON(".json", compare_json),

    {FOLDER_ROOT, "control", .folder = FOLDER_CONTROL},
    CONTROL("log_level", SCOPE_MOUNT, control_print_log_level, control_write_log_level),
    CONTROL("log_color", SCOPE_MOUNT, control_print_log_color, control_write_log_color),
    SETTING("trace_level", SETTING_TRACE_LEVEL),
    SETTING("progress_timeout", SETTING_PROGRESS_TIMEOUT),
    SETTING("record", SETTING_RECORD),
    SETTING("abort_after", SETTING_ABORT_AFTER),
    SETTING("abort_busy_after", SETTING_ABORT_BUSY_AFTER),
    SETTING("dump", SETTING_DUMP),
    CONTROL("run", SCOPE_SOURCE, control_print_run, control_write_run),
    CONTROL("applied", SCOPE_RUN, control_print_applied, NULL),

    {FOLDER_ROOT, "export", .folder = FOLDER_EXPORT, .exists = has_exports},
    {FOLDER_EXPORT, "timeline.json", .scope = SCOPE_RUN, .exists = has_run,
     .generate = generate_timeline},
    REPORT(FOLDER_EXPORT, "report.html", report_html),
    REPORT(FOLDER_EXPORT, "hotspots.folded", hotspots_folded),
    {FOLDER_EXPORT, "kineto", .folder = FOLDER_KINETO},
    {FOLDER_KINETO, "rank-", ".json", .scope = SCOPE_RANK, .variant = RANK_CURRENT,
     .exists = has_lines, .generate = generate_kineto},
};
/* clang-format on */

_Static_assert(COUNT_OF(types) * RANK_LIMIT < FIRST_STREAM_NUMBER, "names' numbers must fit");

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
    return (struct node){.tree = tree, .type = &types[0]};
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
    snprintf(name, sizeof(name), "%.*s", (int)strcspn(path, "/"), path);
    for (const struct node_type *type = types; type < types + COUNT_OF(types); type++)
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
    int error = type->by_run ? find_other_run(tree, name, type->name, &entry.other)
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
    for (size_t i = 0; i < COUNT_OF(types) && error == -ENOENT; i++)
        if (types[i].parent == folder->type->folder)
            error = node_find_as(folder->tree, &types[i], name, node);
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

bool node_is_log(const struct node *node)
{
    return node->type->follow == follow_log;
}

bool node_judges_ranks(const struct node *node)
{
    return node->type->generate == generate_report || node->type->generate == generate_diagnosis ||
           node->type->print == control_print_applied;
}

bool node_reaches_ranks(const struct node *node)
{
    return node->type->write == control_write_setting;
}

bool node_judges_runs(const struct node *node)
{
    return node->type->from_source;
}

bool node_has_events(const struct node *node)
{
    const struct node_type *type = node->type;
    return type->follow == follow_lines || type->generate == generate_kineto ||
           type->generate == generate_timeline;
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
    return 1 + (uint64_t)(node->type - types) + COUNT_OF(types) * (uint64_t)node->rank;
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

    for (const struct node_type *type = types; type < types + COUNT_OF(types); type++) {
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
