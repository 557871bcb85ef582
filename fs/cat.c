/* rankfs-cat prints what the mount would show, with no FUSE. */
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

#include "diagnosis/diagnosis.h"
#include "formats/native/native.h"
#include "formats/summary.h"
#include "omissions.h"
#include "options.h"

#define EXIT_JOB_FAILED 3
#define OPTION_CHECK 256

#define CHUNK (256 << 10)
#define SETTLE_PAUSE (100 * MILLISECOND)

static const char usage[] =
    "Usage: rankfs-cat [-o OPTIONS] SOURCE PATH...\n"
    "       rankfs-cat [-o OPTIONS] --check SOURCE [PATH...]\n"
    "Print what a rankfs mount of SOURCE would show at each PATH, such as status,\n"
    "diagnosis, rank0.jsonl or export/timeline.json. A folder gives its names.\n"
    "\n"
    "  -o OPTIONS     run=NAME, format=FORMAT, pattern=PATTERN, config=FILE,\n"
    "                 log_level=LEVEL, log_color=0..3\n"
    "      --check    also exit with 3 if the verdict is deadlock, waiting, stuck\n"
    "                 or crashed\n"
    "  -h, --help     print this help\n"
    "  -V, --version  print the version\n";

static size_t keep_unproven(struct run *run, int *ranks, size_t count)
{
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        struct observation observation;
        native_observe(run, ranks[i], &observation);
        if (observation.unproven)
            ranks[kept++] = ranks[i];
        snapshot_free(&observation.snapshot);
    }
    return kept;
}

/* Only watching its heartbeat tells whether another host's rank is running or silent. */
static void await_liveness(struct run *run)
{
    struct buffer ranks = {0};
    size_t count = run_ranks(run, &ranks) < 0 ? 0 : BUFFER_COUNT(&ranks, int);
    count = keep_unproven(run, BUFFER_ITEMS(&ranks, int), count);
    for (int64_t waited = 0; count && waited <= NATIVE_SETTLE_TIME; waited += SETTLE_PAUSE) {
        struct timespec pause = time_to_timespec(SETTLE_PAUSE);
        nanosleep(&pause, NULL);
        count = keep_unproven(run, BUFFER_ITEMS(&ranks, int), count);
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
            readable = omissions_log_events(&node, path);
        node_release(&node);
    }
    if (error)
        log_error("%s: %s%s", path, strerror(-error),
                  error == -ENOENT ? "; the path . lists what there is" : "");
    if (error == -ENOENT)
        omissions_log_ignored(source);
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

static int print_paths(const struct options *options, const char *from, char **paths, bool check)
{
    struct source *source;
    struct tree *tree;
    if (options_open_tree(options, from, &source, &tree))
        return EXIT_FAILURE;
    bool has_run = tree_has_chosen_run(tree), printed = has_run;
    if (!has_run)
        log_error("%s has no run '%s'; the path runs lists them", from, options->tree.run);
    for (; has_run && *paths && !ferror(stdout); paths++)
        printed &= print_path(source, tree, *paths);
    if (fflush(stdout) || ferror(stdout)) {
        log_error("cannot write the output: %s", strerror(errno));
        printed = false;
    }
    int status = !printed ? EXIT_FAILURE : check ? check_verdict(tree) : EXIT_SUCCESS;
    tree_destroy(tree);
    source_close(source);
    return status;
}

static int run_command(struct options *options, int argc, char **argv)
{
    static const struct option flags[] = {
        {"check", no_argument, NULL, OPTION_CHECK},
        {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'V'},
        {0},
    };
    bool check = false;
    for (int flag; (flag = getopt_long(argc, argv, ":o:hV", flags, NULL)) != -1;) {
        if (flag == 'o')
            options_add(options, optarg);
        else if (flag == OPTION_CHECK)
            check = true;
        else if (flag == 'h' || flag == 'V')
            return fputs(flag == 'h' ? usage : "rankfs-cat " RANKFS_VERSION "\n", stdout) == EOF;
        else
            return options_misused(flag, argv);
    }
    if (argc - optind < (check ? 1 : 2)) {
        log_error("expected SOURCE and a PATH, such as status; see rankfs-cat --help");
        return EXIT_USAGE;
    }
    int status = options_apply(options);
    return status ? status : print_paths(options, argv[optind], argv + optind + 1, check);
}

int main(int argc, char **argv)
{
    log_color = log_color_default();
    struct options options = {.tree.exports = true};
    int status = run_command(&options, argc, argv);
    options_free(&options);
    return status;
}
