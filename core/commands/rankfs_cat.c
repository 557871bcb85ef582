/* rankfs-cat prints what the mount would show, with no FUSE, and says what the output lacks. */
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/task.h"
#include "diagnosis/diagnosis.h"
#include "formats/native/pass.h"
#include "formats/summary.h"
#include "setup/options.h"

#define EXIT_JOB_FAILED 3
#define OPTION_CHECK 256
#define OPTION_SET 257

/* At a terminal, a read shows its progress if it has so many ranks, or has taken so long. */
#define MANY_RANKS 10000
#define PROGRESS_DELAY (500 * MILLISECOND)

#define LINE_LIMIT 10 /* of warnings of one kind */
#define CHUNK (256 << 10)
#define SETTLE_PAUSE (100 * MILLISECOND)

static const char usage[] =
    "Usage: rankfs-cat [-o OPTIONS] [SOURCE] PATH...\n"
    "       rankfs-cat [-o OPTIONS] --check [SOURCE] [PATH...]\n"
    "       rankfs-cat [-o OPTIONS] --set NAME=VALUE [SOURCE] [PATH...]\n"
    "Print what a rankfs mount of SOURCE would show at each PATH, such as status,\n"
    "diagnosis, rank0.jsonl or export/timeline.json. A folder gives its names.\n"
    "SOURCE is by default $RANKFS_DIR, or else " DEFAULT_SOURCE ".\n"
    "\n"
    "  -o OPTIONS     run=NAME, format=FORMAT, pattern=PATTERN, config=FILE,\n"
    "                 log_level=LEVEL, log_color=0..3\n"
    "      --check    also exit with 3 if the verdict is deadlock, waiting, stuck\n"
    "                 or crashed\n"
    "      --set NAME=VALUE\n"
    "                 first write VALUE to control/NAME, as in dump=all\n"
    "  -h, --help     print this help\n"
    "  -V, --version  print the version\n";

struct cat_request {
    struct options options;
    const char *source;
    char **paths;           /* up to a NULL */
    struct buffer settings; /* of const char *: NAME=VALUE */
    bool check;
};

static void add_count(struct buffer *text, const char *before, uint64_t count, const char *after)
{
    buffer_printf(text, "%s%s%" PRIu64 " event%s%s", text->size ? ", and " : "", before, count,
                  count == 1 ? "" : "s", after);
}

/* Appends nothing for a rank whose events are all there. Returns whether it can be read. */
static bool describe(struct run *run, int rank, struct buffer *text)
{
    struct rank_status status;
    run_status(run, rank, &status);
    if (status.lacks_end || status.state == RANK_ERROR || status.state == RANK_PARTIAL)
        add_count(text, "is incomplete, with ", status.events, "");
    if (status.skipped)
        add_count(text, "lacks ", status.skipped, " that could not be read");
    if (status.dropped)
        add_count(text, "lacks ", status.dropped, " that its writer lost");
    if (text->size && *status.note)
        buffer_printf(text, ": %s", status.note);
    return status.state != RANK_ERROR;
}

static bool log_ranks(struct run *run, const int *ranks, size_t count, const char *path)
{
    struct buffer text = {0};
    size_t lacking = 0;
    bool readable = true;
    for (size_t i = 0; i < count; i++) {
        text.size = 0;
        readable &= describe(run, ranks[i], &text);
        if (text.size && lacking++ < LINE_LIMIT)
            log_warning("%s: rank %d %s", path, ranks[i], buffer_string(&text));
    }
    if (lacking > LINE_LIMIT)
        log_warning("%s: %zu ranks in all lack events; see status", path, lacking);
    buffer_free(&text);
    return readable;
}

/* Logs what a rank file or export lacks. Returns false if a rank is damaged or unreadable. */
static bool log_missing_events(const struct node *node, const char *path)
{
    int rank = node_rank(node);
    if (rank >= 0)
        return log_ranks(node->run, &rank, 1, path);
    struct buffer ranks = {0};
    int size = run_ranks(node->run, &ranks), count = (int)BUFFER_COUNT(&ranks, int);
    bool readable = log_ranks(node->run, BUFFER_ITEMS(&ranks, int), (size_t)count, path);
    if (count < size)
        log_warning("%s: there is no trace of %d of the job's %d ranks; see status", path,
                    size - count, size);
    buffer_free(&ranks);
    return readable;
}

/* Logs the files that were ignored and why, for a user who did not find what they asked for. */
static void log_ignored_files(struct source *source)
{
    struct source_listing listing = {0};
    size_t count =
        source_list(source, &listing) ? 0 : BUFFER_COUNT(&listing.ignored, struct ignored_file);
    for (size_t i = 0; i < MIN(count, LINE_LIMIT); i++) {
        const struct ignored_file *file = &BUFFER_ITEMS(&listing.ignored, struct ignored_file)[i];
        log_warning("ignored %s: %s", file->path, file->why);
    }
    if (count > LINE_LIMIT)
        log_warning("%zu files are ignored in all; see status.json", count);
    source_listing_free(&listing);
}

/* With no run but a folder that may not be entered, "there is no trace" would be a guess. */
static bool log_forbidden_run(struct source *source)
{
    struct run *run = NULL;
    struct source_listing listing = {0};
    if (source_find_run(source, NULL, &run) == -ENOENT)
        source_list(source, &listing);
    const struct ignored_file *files = BUFFER_ITEMS(&listing.ignored, struct ignored_file);
    size_t count = BUFFER_COUNT(&listing.ignored, struct ignored_file), i = 0;
    while (i < count && strcmp(files[i].why, listing_forbidden_folder))
        i++;
    if (i < count)
        log_error("%s/%s: %s", source_place(source)->path, files[i].path, files[i].why);
    source_listing_free(&listing);
    run_release(run);
    return i < count;
}

static void keep_unproven(struct run *run, struct buffer *ranks)
{
    struct buffer kept = {0};
    struct rank_pass pass = rank_pass_begin(run, ranks, 0);
    for (const struct rank_look *look; (look = rank_pass_next(&pass));)
        if (look->seen.unproven)
            buffer_append(&kept, &look->rank, sizeof(look->rank));
    rank_pass_end(&pass);
    buffer_free(ranks);
    *ranks = kept;
}

/* Only watching its heartbeat tells whether another host's rank is running or silent. */
static void await_liveness(struct run *run)
{
    struct buffer ranks = {0};
    run_ranks(run, &ranks);
    keep_unproven(run, &ranks);
    for (int64_t waited = 0; ranks.size && waited <= NATIVE_SETTLE_TIME; waited += SETTLE_PAUSE) {
        struct timespec pause = time_to_timespec(SETTLE_PAUSE);
        nanosleep(&pause, NULL);
        keep_unproven(run, &ranks);
    }
    buffer_free(&ranks);
}

/* A summary begins to watch its run's ranks, so all the runs are watched in the same seconds. */
static void await_all_runs(struct source *source)
{
    struct source_listing listing = {0}, live = {0};
    source_list(source, &listing);
    for (size_t i = 0; i < source_listing_count(&listing); i++) {
        struct run_summary summary;
        run_summarize(source_place(source), source_listing_run(&listing, i), &summary);
        if (run_summary_is_live(&summary))
            source_listing_add(&live, source_listing_run(&listing, i));
    }
    for (size_t i = 0; i < source_listing_count(&live); i++)
        await_liveness(source_listing_run(&live, i));
    source_listing_free(&live);
    source_listing_free(&listing);
}

/* Prints the stream as it is now, however fast it grows. */
static int print_stream(struct stream *stream)
{
    static char chunk[CHUNK];
    struct stream_extent extent;
    struct stream_reader reader = {0};
    int error = stream_measure(stream, &extent);
    if (!error)
        error = stream_reader_open(&reader, stream);
    for (uint64_t offset = 0; !error && offset < extent.size && !ferror(stdout); offset += CHUNK) {
        size_t size = MIN(CHUNK, extent.size - offset);
        ssize_t count = stream_reader_read(&reader, chunk, size, offset);
        if (count == (ssize_t)size)
            fwrite(chunk, 1, size, stdout);
        else
            error = count < 0 ? (int)count : -ESTALE;
    }
    stream_reader_close(&reader);
    return error;
}

static int print_file(struct source *source, const struct node *node)
{
    if (node_judges_runs(node))
        await_all_runs(source);
    if (node_judges_ranks(node) && node->run && node->run->format == FORMAT_RANKFS)
        await_liveness(node->run);
    struct stream *contents = NULL;
    int error = node_contents(node, &contents);
    if (!error)
        error = print_stream(contents);
    stream_release(contents);
    return error;
}

static int print_folder(const struct node *node)
{
    struct listing listing;
    int error = node_list(node, &listing);
    for (size_t i = 0; !error && i < listing_count(&listing); i++) {
        struct node entry = listing_entry(&listing, i);
        puts(node_name(&entry).text);
    }
    listing_free(&listing);
    return error;
}

static bool print_path(struct source *source, struct tree *tree, const char *path)
{
    struct node node;
    bool readable = true;
    int error = tree_find(tree, path, &node);
    if (!error) {
        error = node_kind(&node) == NODE_FOLDER ? print_folder(&node) : print_file(source, &node);
        if (!error && node_has_events(&node) && !fflush(stdout))
            readable = log_missing_events(&node, path);
        node_release(&node);
    }
    if (error)
        log_error("%s: %s%s", path, strerror(-error),
                  error == -ENOENT ? "; the path . lists what there is" : "");
    if (error == -ENOENT)
        log_ignored_files(source);
    return !error && readable;
}

/* Returns the exit status for the verdict of the run that the tree shows. */
static int check_verdict(struct tree *tree)
{
    struct node node;
    struct diagnosis diagnosis = {0};
    int error = tree_find(tree, "diagnosis", &node);
    if (!error) {
        if (node.run && node.run->format == FORMAT_RANKFS)
            await_liveness(node.run);
        error = diagnosis_make(node.run, &diagnosis);
        node_release(&node);
    }
    bool failed = verdict_is_failure(diagnosis.verdict);
    diagnosis_free(&diagnosis);
    if (error)
        log_error("--check: %s", strerror(-error));
    return error ? EXIT_FAILURE : failed ? EXIT_JOB_FAILED : EXIT_SUCCESS;
}

/* Returns an exit status. */
static int write_setting(struct tree *tree, const char *setting)
{
    const char *value = strchr(setting, '=') + 1;
    struct buffer path = {0};
    struct node node;
    buffer_printf(&path, "control/%.*s", (int)(value - 1 - setting), setting);
    int error = tree_find(tree, buffer_string(&path), &node), status = EXIT_USAGE;
    buffer_free(&path);
    if (error == -ENOENT || error == -ENOTDIR) {
        log_error("--set %s: there is no such setting; the path control lists them", setting);
        return EXIT_USAGE;
    }
    if (error) {
        log_error("--set %s: %s", setting, strerror(-error));
        return EXIT_FAILURE;
    }
    if (!node_reaches_ranks(&node))
        log_error("--set %s: that is no setting of the job's; -o sets rankfs-cat's own", setting);
    else if ((error = node_write(&node, value, strlen(value))) != -EINVAL)
        status = error ? EXIT_FAILURE : EXIT_SUCCESS;
    node_release(&node);
    return status;
}

static int print_paths(const struct cat_request *request, struct source *source, struct tree *tree)
{
    bool printed = true;
    for (char **path = request->paths; *path && !ferror(stdout); path++)
        printed &= print_path(source, tree, *path);
    if (fflush(stdout) || ferror(stdout)) {
        log_error("cannot write the output: %s", strerror(errno));
        printed = false;
    }
    return !printed ? EXIT_FAILURE : request->check ? check_verdict(tree) : EXIT_SUCCESS;
}

static int carry_out(const struct cat_request *request)
{
    struct source *source;
    struct tree *tree;
    if (options_open_tree(&request->options, request->source, &source, &tree))
        return EXIT_FAILURE;
    int status = log_forbidden_run(source) ? EXIT_FAILURE : EXIT_SUCCESS;
    if (!status && !tree_has_chosen_run(tree)) {
        log_error("%s has no run '%s'; the path runs lists them", request->source,
                  request->options.tree.run);
        status = EXIT_FAILURE;
    }
    for (size_t i = 0; !status && i < BUFFER_COUNT(&request->settings, const char *); i++)
        status = write_setting(tree, BUFFER_ITEMS(&request->settings, const char *)[i]);
    status = status ?: print_paths(request, source, tree);
    tree_destroy(tree);
    source_close(source);
    return status;
}

/* A first operand that could be a PATH is SOURCE only if that file exists and can be spared. */
static bool take_operands(struct cat_request *request, char **operands)
{
    bool needs_path = !request->check && !request->settings.size;
    bool has_source = *operands && (!tree_could_have(*operands) ||
                                    (!access(*operands, F_OK) && (operands[1] || !needs_path)));
    request->source = has_source ? *operands : source_default_path();
    request->paths = operands + has_source;
    return *request->paths || !needs_path;
}

static int run_command(struct cat_request *request, int argc, char **argv)
{
    static const struct option flags[] = {
        {"check", no_argument, NULL, OPTION_CHECK},
        {"set", required_argument, NULL, OPTION_SET},
        {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'V'},
        {0},
    };
    for (int flag; (flag = getopt_long(argc, argv, ":o:hV", flags, NULL)) != -1;) {
        if (flag == OPTION_SET && !strchr(optarg, '=')) {
            log_error("bad --set '%s'; use NAME=VALUE, as in dump=all", optarg);
            return EXIT_USAGE;
        }
        if (flag == 'o')
            options_add(&request->options, optarg);
        else if (flag == OPTION_CHECK)
            request->check = true;
        else if (flag == OPTION_SET)
            buffer_append(&request->settings, &optarg, sizeof(optarg));
        else if (flag == 'h' || flag == 'V')
            return fputs(flag == 'h' ? usage : "rankfs-cat " RANKFS_VERSION "\n", stdout) == EOF;
        else
            return options_misused(flag, argv);
    }
    if (!take_operands(request, argv + optind)) {
        log_error("expected SOURCE and a PATH, such as status; see rankfs-cat --help");
        return EXIT_USAGE;
    }
    return options_apply(&request->options) ?: carry_out(request);
}

/* Nothing else is printed during a read of ranks, so the line can be taken back. */
static void show_progress(size_t done, size_t count)
{
    static int64_t began;
    static int width;
    int64_t now = time_now(CLOCK_MONOTONIC);
    began = done ? began : now;
    if (done < count && (count >= MANY_RANKS || now - began >= PROGRESS_DELAY)) {
        width = fprintf(stderr, "\rreading %zu ranks: %zu%%", count, done * 100 / count);
    } else if (done == count && width > 0) {
        fprintf(stderr, "\r%*s\r", width, "");
        width = 0;
    }
}

int main(int argc, char **argv)
{
    log_color = log_color_default();
    task_show_progress = isatty(STDERR_FILENO) ? show_progress : NULL;
    struct cat_request request = {.options.tree.exports = true};
    int status = run_command(&request, argc, argv);
    options_free(&request.options);
    buffer_free(&request.settings);
    return status;
}
