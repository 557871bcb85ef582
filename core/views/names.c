/* Every name in the tree, and what makes its contents. */
#include <stdio.h>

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
#include "views/tree.h"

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

int node_type_find_other_run(struct tree *tree, const char *name, const char *ending,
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
        node_type_find_other_run(node->tree, other->name, ".json", &namesake);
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

const struct node_type node_types[] = {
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

const size_t node_type_count = COUNT_OF(node_types);
_Static_assert(COUNT_OF(node_types) <= NODE_TYPE_LIMIT, "names' numbers must fit");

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
