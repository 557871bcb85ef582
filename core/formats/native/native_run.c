#include "formats/native/native_run.h"

#include <search.h>

#include "base/sorted.h"
#include "formats/native/rank.h"
#include "host/host.h"
#include "store/stacks.h"

/* A job of more ranks than this is searched for one that it lacks only a part of the time. */
#define SMALL_JOB 256
#define RESTS_FOR_A_SEARCH 10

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

static struct rank_files files_in(const struct native_run *run, struct rank_slot slot)
{
    struct rank_files files = run->files;
    files.slot = slot;
    return files;
}

static struct rank *add_rank(struct native_run *run, struct rank_slot at, struct silence silence)
{
    struct rank_files files = files_in(run, at);
    struct numbered_rank *entry = malloc(sizeof(*entry));
    struct numbered_rank *kept = NULL;
    if (entry)
        *entry = (struct numbered_rank){at.rank, rank_create(&files, silence)};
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

/* NULL if nothing of the rank has been kept. */
static struct rank *known_rank(struct native_run *run, struct rank_slot slot)
{
    pthread_mutex_lock(&run->mutex);
    struct numbered_rank **found = tfind(&slot.rank, &run->ranks, sorted_by_int);
    struct rank *rank = found ? (*found)->rank : NULL;
    pthread_mutex_unlock(&run->mutex);
    if (rank)
        rank_move(rank, slot);
    return rank;
}

static struct rank *kept_rank(struct native_run *run, struct rank_slot slot)
{
    return known_rank(run, slot) ?: add_rank(run, slot, (struct silence){0});
}

/* Ranks join a host's file with no change to the folder, until the job has all of them. */
static bool roster_holds(const struct native_run *run, const struct stat *folder)
{
    const struct roster *roster = &run->roster;
    bool is_full = run->manifest.size && roster_count(roster) >= (size_t)run->manifest.size;
    return stamp_matches(&run->stamp, folder) &&
           (roster->hosts ? is_full && !roster->is_changing : !run->files.shared);
}

static int renew_roster(struct native_run *run, bool may_wait)
{
    struct stat status;
    struct roster roster = {0};
    int64_t now = time_now(CLOCK_MONOTONIC);
    int folder = file_open(run->files.source, run->files.run, O_RDONLY | O_DIRECTORY, &status);
    pthread_mutex_lock(&run->mutex);
    bool is_large = MAX(roster_count(&run->roster), (size_t)run->manifest.size) > SMALL_JOB;
    bool holds = folder >= 0 &&
                 (roster_holds(run, &status) || (may_wait && is_large && now < run->rests_until));
    pthread_mutex_unlock(&run->mutex);
    struct stamp stamp = folder < 0 ? (struct stamp){0} : stamp_if_settled(&status);
    int error = folder < 0 ? folder : holds ? 0 : roster_take(&roster, folder, run->manifest.size);
    file_close(&folder);

    /* A run that is being deleted has no ranks. */
    error = error == -ENOENT || error == -ESTALE ? 0 : error;
    pthread_mutex_lock(&run->mutex);
    if (!holds && !error && now > run->listed_at) {
        struct roster old = run->roster;
        run->roster = roster;
        run->stamp = stamp;
        run->listed_at = now;
        run->rests_until = now + (time_now(CLOCK_MONOTONIC) - now) * (RESTS_FOR_A_SEARCH + 1);
        roster = old;
    }
    pthread_mutex_unlock(&run->mutex);
    buffer_free(&roster.slots);
    return error;
}

bool native_run_slot(struct native_run *run, int rank, struct rank_slot *slot)
{
    pthread_mutex_lock(&run->mutex);
    const struct rank_slot *found = roster_find(&run->roster, rank);
    *slot = found ? *found : (struct rank_slot){0};
    pthread_mutex_unlock(&run->mutex);
    return found && slot->state != SLOT_CLAIMED;
}

bool native_run_is_changing(struct native_run *run)
{
    pthread_mutex_lock(&run->mutex);
    bool is_changing = run->roster.is_changing;
    pthread_mutex_unlock(&run->mutex);
    return is_changing;
}

/* A trace that is announced and is the rank's own stays where it is. */
static bool find_slot(struct run *base, int rank, struct rank_slot *slot)
{
    struct native_run *run = native_run_of(base);
    if (native_run_slot(run, rank, slot) && !slot->is_provisional &&
        (slot->host ? slot->state == SLOT_ANNOUNCED : !run->files.is_by_host))
        return true;
    renew_roster(run, true);
    return native_run_slot(run, rank, slot);
}

/* A number with no slot gives NULL, so that asking about it costs no memory. */
static struct rank *find_rank(struct run *run, int number)
{
    struct rank_slot slot;
    return find_slot(run, number, &slot) ? kept_rank(native_run_of(run), slot) : NULL;
}

/* Before format 3, only its state says whether a rank has begun. */
static bool is_there(struct native_run *run, int number)
{
    struct rank_slot slot;
    if (!native_run_slot(run, number, &slot))
        return false;
    struct rank *rank = slot.host ? NULL : kept_rank(run, slot);
    return slot.host || (rank && rank_has_file(rank));
}

static int list_ranks(struct run *base, struct buffer *ranks)
{
    struct native_run *run = native_run_of(base);
    size_t first = BUFFER_COUNT(ranks, int), kept = first;
    int error = renew_roster(run, false);
    pthread_mutex_lock(&run->mutex);
    for (size_t i = 0; !error && i < roster_count(&run->roster); i++)
        buffer_append(ranks, &BUFFER_ITEMS(&run->roster.slots, struct rank_slot)[i].rank,
                      sizeof(int));
    pthread_mutex_unlock(&run->mutex);
    int *numbers = BUFFER_ITEMS(ranks, int);
    for (size_t i = first; i < BUFFER_COUNT(ranks, int); i++)
        if (is_there(run, numbers[i]))
            numbers[kept++] = numbers[i];
    ranks->size = kept * sizeof(int);
    return error ?: run->manifest.size;
}

void native_run_status(struct native_run *run, struct rank_slot slot, struct rank_status *status)
{
    struct rank *rank = kept_rank(run, slot);
    if (rank)
        rank_status(rank, status);
    else
        status->state = RANK_ERROR;
}

static void get_status(struct run *run, int number, struct rank_status *status)
{
    struct rank_slot slot;
    if (find_slot(run, number, &slot))
        native_run_status(native_run_of(run), slot, status);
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
    buffer_free(&run->roster.slots);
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
        .is_by_host = manifest->is_by_host,
    };
    *created = &run->run;
    return 0;
}

/* A rank that has ended has no heartbeat to watch, so nothing of it need be kept. */
void native_run_observe(struct native_run *run, struct rank_slot slot, struct observation *seen,
                        struct buffer *snapshot)
{
    struct rank *rank = known_rank(run, slot);
    struct rank_files files = files_in(run, slot);
    struct silence silence = {0};
    if (rank)
        rank_observe(rank, seen, snapshot);
    else
        observation_take(seen, &files, &silence, snapshot);
    if (!rank && rank_state_is_live(seen->state))
        add_rank(run, slot, silence);
}

int native_decode(const struct buffer *encoded, struct observation *seen, struct snapshot *snapshot,
                  struct snapshot *profile)
{
    if (!encoded->size || snapshot_decode(snapshot, encoded->data, encoded->size)) {
        snapshot_clear(snapshot);
        seen->heartbeat.waited = 0;
    }
    return profile ? snapshot_decode_profile(profile, encoded->data, encoded->size) : 0;
}

int native_observe(struct run *run, int rank, struct observation *seen, struct snapshot *snapshot,
                   struct snapshot *profile)
{
    struct rank_slot slot;
    struct buffer encoded = {0};
    *seen = OBSERVATION_OF_NOTHING;
    if (find_slot(run, rank, &slot))
        native_run_observe(native_run_of(run), slot, seen, snapshot ? &encoded : NULL);
    int error = snapshot ? native_decode(&encoded, seen, snapshot, profile) : 0;
    buffer_free(&encoded);
    return error;
}

bool native_is_attached(struct run *run)
{
    return run->format == FORMAT_RANKFS && native_run_of(run)->manifest.attached;
}

/* For a rank that has no slot, everything in the store is -ENOENT. */
static struct rank_store *open_store(struct run *run, int rank, struct rank_store *own)
{
    struct rank_files files = native_run_of(run)->files;
    *own = rank_store_of(-ENOENT, files.slot, O_RDONLY);
    return find_slot(run, rank, &files.slot) ? rank_files_open_store(&files, own) : own;
}

uint64_t native_version(struct run *run, int rank, enum file_kind kind)
{
    struct rank_store own, *store = open_store(run, rank, &own);
    uint64_t version = stored_file_version(store, kind);
    rank_files_close_store(store);
    return version;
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
    struct rank_store own, *store = open_store(run, rank, &own);
    int result = stacks_visit(store, visit, context);
    rank_files_close_store(store);
    return result;
}

int native_latest_stacks(struct run *run, int rank, struct snapshot *stacks)
{
    struct rank_store own, *store = open_store(run, rank, &own);
    int error = stacks_read_latest(store, stacks);
    rank_files_close_store(store);
    return error;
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
    struct rank_store own, *store = open_store(run, rank, &own);
    int result = dumps_visit(store, dump, visit, context);
    rank_files_close_store(store);
    return result == -ENOENT ? 0 : result;
}
