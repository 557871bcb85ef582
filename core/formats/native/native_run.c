#include "formats/native/native_run.h"

#include <search.h>

#include "base/sorted.h"
#include "formats/native/rank.h"
#include "host/host.h"
#include "store/checksum.h"
#include "store/stacks.h"

struct numbered_rank {
    int number;
    struct rank *rank;
};

static void destroy_entry(void *pointer)
{
    struct numbered_rank *entry = pointer;
    if (entry && entry->rank)
        rank_destroy(entry->rank);
    free(entry);
}

static struct rank *add_rank(struct native_run *run, int number)
{
    struct rank_files files = run->files;
    files.rank = number;
    struct numbered_rank *entry = malloc(sizeof(*entry));
    struct numbered_rank *kept = NULL;
    if (entry)
        *entry = (struct numbered_rank){number, rank_create(&files)};
    if (entry && entry->rank) {
        pthread_mutex_lock(&run->mutex);
        struct numbered_rank **slot = tsearch(entry, &run->ranks, sorted_by_int);
        kept = slot ? *slot : NULL;
        pthread_mutex_unlock(&run->mutex);
    }
    if (kept != entry)
        destroy_entry(entry);
    return kept ? kept->rank : NULL;
}

/* A number with no files gives NULL, so that asking about it costs no memory. */
static struct rank *find_rank(struct run *base, int number)
{
    struct native_run *run = native_run_of(base);
    pthread_mutex_lock(&run->mutex);
    struct numbered_rank **slot = tfind(&number, &run->ranks, sorted_by_int);
    struct rank *rank = slot ? (*slot)->rank : NULL;
    bool listed = !rank && run->listed.size &&
                  bsearch(&number, run->listed.data, BUFFER_COUNT(&run->listed, int), sizeof(int),
                          sorted_by_int);
    pthread_mutex_unlock(&run->mutex);
    if (rank)
        return rank;
    struct stat status;
    bool absent = !listed &&
                  rank_files_stat(&run->files, RANK_FILE(FILE_STATE, number), &status) == -ENOENT &&
                  rank_files_stat(&run->files, LOG_FILE(number, 0), &status) == -ENOENT;
    return absent ? NULL : add_rank(run, number);
}

static int list_numbers(struct native_run *run, struct buffer *numbers)
{
    struct stat status;
    int folder = file_open(run->files.source, run->files.run, O_RDONLY | O_DIRECTORY, &status);
    if (folder < 0)
        return folder;
    pthread_mutex_lock(&run->mutex);
    bool same = !run->files.shared && stamp_matches(&run->stamp, &status);
    if (same)
        buffer_append(numbers, run->listed.data, run->listed.size);
    pthread_mutex_unlock(&run->mutex);

    struct stamp stamp = stamp_if_settled(&status);
    int error = same ? buffer_error(numbers) : run_folder_list_ranks(folder, numbers);
    close(folder);
    if (!same && !error) {
        pthread_mutex_lock(&run->mutex);
        buffer_free(&run->listed);
        buffer_append(&run->listed, numbers->data, numbers->size);
        run->stamp = run->listed.failed ? (struct stamp){0} : stamp;
        pthread_mutex_unlock(&run->mutex);
    }
    return error;
}

static int list_ranks(struct run *run, struct buffer *ranks)
{
    struct buffer numbers = {0};
    int error = list_numbers(native_run_of(run), &numbers);
    for (size_t i = 0; !error && i < BUFFER_COUNT(&numbers, int); i++) {
        int number = BUFFER_ITEMS(&numbers, int)[i];
        struct rank *rank = find_rank(run, number);
        if (rank && rank_has_file(rank))
            buffer_append(ranks, &number, sizeof(number));
    }
    buffer_free(&numbers);
    /* A run that is being deleted has no ranks. */
    return error && error != -ENOENT && error != -ESTALE ? error
                                                         : native_run_of(run)->manifest.size;
}

static void get_status(struct run *run, int number, struct rank_status *status)
{
    struct rank *rank = find_rank(run, number);
    if (rank)
        rank_status(rank, status);
    else
        status->state = RANK_MISSING;
}

static int get_lines(struct run *run, int number, enum rank_part part, struct stream **lines)
{
    struct rank *rank = find_rank(run, number);
    return rank ? rank_lines(rank, part, lines) : -ENOENT;
}

static int visit_files(struct run *run, int number, run_file_visitor *visit, void *context)
{
    struct rank *rank = find_rank(run, number);
    return rank ? rank_paths(rank, visit, context) : 0;
}

static void destroy(struct run *base)
{
    struct native_run *run = native_run_of(base);
    tdestroy(run->ranks, destroy_entry);
    buffer_free(&run->listed);
    free(run);
}

static const struct run_ops native_run_ops = {
    .ranks = list_ranks,
    .status = get_status,
    .lines = get_lines,
    .files = visit_files,
    .destroy = destroy,
};

int native_run_create(int source, const char *name, bool is_source, const struct manifest *manifest,
                      struct run **created)
{
    struct native_run *run = malloc(sizeof(*run));
    if (!run)
        return -ENOMEM;
    *run = (struct native_run){.manifest = *manifest, .mutex = PTHREAD_MUTEX_INITIALIZER};
    int error = run_init(&run->run, &native_run_ops, name, FORMAT_RANKFS);
    if (error) {
        free(run);
        return error;
    }
    run->run.order = manifest->order;
    run->files = (struct rank_files){
        .source = source,
        .run = is_source ? "." : run->run.name,
        .job_size = manifest->size,
        .shared = host_filesystem(source) == FILESYSTEM_SHARED,
    };
    *created = &run->run;
    return 0;
}

int native_observe(struct run *run, int rank, struct observation *seen, struct snapshot *snapshot,
                   struct snapshot *profile)
{
    struct rank *found = find_rank(run, rank);
    struct buffer encoded = {0};
    *seen = OBSERVATION_OF_NOTHING;
    if (found)
        rank_observe(found, seen, snapshot ? &encoded : NULL);
    if (snapshot && (!encoded.size || snapshot_decode(snapshot, encoded.data, encoded.size))) {
        snapshot_free(snapshot);
        seen->heartbeat.waited = 0;
    }
    int error = profile ? snapshot_decode_profile(profile, encoded.data, encoded.size) : 0;
    buffer_free(&encoded);
    return error;
}

bool native_is_attached(struct run *run)
{
    return run->format == FORMAT_RANKFS && native_run_of(run)->manifest.attached;
}

bool native_crash(struct run *run, int rank, struct crash *crash)
{
    int folder = rank_files_open_run(&native_run_of(run)->files);
    crash_read(folder, rank, crash);
    file_close(&folder);
    return crash->cause;
}

uint64_t native_version(struct run *run, int rank, enum file_kind kind)
{
    struct stat status;
    if (rank_files_stat(&native_run_of(run)->files, RANK_FILE(kind, rank), &status) ||
        !S_ISREG(status.st_mode))
        return 0;
    struct stamp stamp = stamp_of(&status);
    return checksum(&stamp, sizeof(stamp), 0) | 1;
}

int native_stat_folder(struct run *run, struct stat *status)
{
    int folder = rank_files_open_run(&native_run_of(run)->files);
    int error = folder < 0 ? folder : fstat(folder, status) ? -errno : 0;
    file_close(&folder);
    return error;
}

int native_stacks(struct run *run, int rank, int (*visit)(struct snapshot *stacks, void *context),
                  void *context)
{
    int folder = rank_files_open_run(&native_run_of(run)->files);
    int result = folder < 0 ? folder : stacks_visit(folder, rank, visit, context);
    file_close(&folder);
    return result;
}

int native_samples(struct run *run, enum samples_detail detail, samples_visitor *visit,
                   void *context)
{
    int folder = rank_files_open_run(&native_run_of(run)->files);
    int result = folder < 0 ? folder : samples_visit(folder, detail, visit, context);
    file_close(&folder);
    return result;
}

int native_open_names(struct run *run, const char *host)
{
    return rank_files_open(&native_run_of(run)->files, run_file_of_names(host), NULL);
}

int native_dumps(struct run *run, int rank, dump_visitor *visit, void *context)
{
    struct observation seen;
    native_observe(run, rank, &seen, NULL, NULL);
    struct stored_dump dump = {.host = seen.host, .pid = seen.pid};
    int folder = rank_files_open_run(&native_run_of(run)->files);
    int result = folder < 0 ? folder : dumps_visit(folder, rank, dump, visit, context);
    file_close(&folder);
    return result == -ENOENT ? 0 : result;
}
