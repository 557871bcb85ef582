#include "host/seal.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "host/host.h"
#include "host/sample_posts.h"
#include "host/slots.h"
#include "store/run_folder.h"

#define DAY (86400 * SECOND)

/* A spool that cannot be sealed is tried again for this long, and then kept. */
#define RETRY_TIME DAY
#define KEEPING_TIME (30 * DAY)

/* A spool with no header is still being made, unless it is older than this. */
#define MAKING_TIME (60 * SECOND)

#define RELEASE_PATIENCE (5 * SECOND)
#define RELEASE_INTERVAL (2 * MILLISECOND)

/* Among so many names beside its old one, a run or a source is looked for under a new name. */
#define NAMES_SEARCHED 1024

/* Appends what the spool has left to the log, and describes the result in `seal`. */
static int append_leftovers(struct rank_store *store, int spool, const struct state_file *file,
                            struct seal *seal)
{
    struct leftovers leftovers = {0};
    struct header header;
    struct stored_file log;
    int error = stored_file_open(&log, store, FILE_LOG, file->heartbeat.segment, NULL)
                    ?: stored_file_read_header(&log, FILE_LOG, &header);
    if (!error && header.trace != file->header.trace)
        error = -EBADMSG;
    if (!error)
        error = spool_recover(spool, &log, &header, &leftovers);
    if (!error)
        error =
            stored_file_write(&log, leftovers.blocks.data, leftovers.blocks.size, leftovers.offset);
    if (!error)
        error = file_sync(log.fd);

    seal->written = MAX(seal->written, leftovers.offset + leftovers.blocks.size);
    seal->dropped = MAX(seal->dropped, leftovers.dropped);
    seal->lost = leftovers.lost;
    buffer_free(&leftovers.blocks);
    stored_file_close(&log);
    return error;
}

static int write_seal(struct rank_store *store, int spool, struct state *state,
                      const struct death *death)
{
    struct state_file *file = &state->file;
    int error = 0;
    if (!state->sealed) {
        file->seal = (struct seal){
            .written = file->heartbeat.synced,
            .dropped = file->heartbeat.dropped + (spool < 0 ? file->heartbeat.unwritten : 0),
            .lost = !state_is_settled(state),
        };
        if (spool >= 0)
            error = append_leftovers(store, spool, file, &file->seal);
    }
    if (death)
        file->seal.death = *death;
    if (!error)
        error = state_write_seal(store, file);
    return error ? error : state_finish(store);
}

/* Whoever saw the death may come second to a sealer that did not. */
static bool needs_seal(const struct state *state, const struct death *death)
{
    return !state_is_settled(state) ||
           (death && !state->file.seal.death.time && state->file.heartbeat.phase != WRITER_CLOSED);
}

static struct rank_slot slot_of(const struct spool_head *spool)
{
    return spool->header.version < 3 ? SLOT_OF_OLD_RANK(spool->header.rank) : spool->slot;
}

/* Opens the run at `path` if it has the spool's trace; else gives -ENOENT. */
static int open_run_of(const struct spool_head *spool, int dir, const char *path)
{
    struct state state = {0};
    int run = openat(dir, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (run < 0)
        return errno == ENOTDIR ? -ENOENT : -errno;
    int error = state_load(run, slot_of(spool), &state);
    if (error == -EAGAIN || (!error && state.file.header.trace != spool->header.trace))
        error = -ENOENT;
    if (error)
        close(run);
    return error ? error : run;
}

/* Sealing a copy of a run must not take the spool from the run itself. */
static bool is_still_needed(int spool, const struct state_file *file)
{
    struct spool_head head;
    struct state state;
    if (file->identity.spool_home != SPOOL_ON_HOST || spool_read_head(spool, &head))
        return false;
    int run = open_run_of(&head, AT_FDCWD, head.run_path);
    bool needed = run >= 0 && !state_load(run, slot_of(&head), &state) && !state_is_settled(&state);
    file_close(&run);
    return needed;
}

static int seal_ended(int run, struct rank_slot slot, int spool, const struct death *death)
{
    struct rank_store store;
    struct state state;
    int result = spool < 0 ? 0 : spool_claim_for_sealing(spool);
    if (result)
        return result;
    result = slot_open(&store, &state, run, slot);
    if (!result && needs_seal(&state, death))
        result = write_seal(&store, spool, &state, death) ?: 1;
    if (result >= 0 && spool >= 0 && !is_still_needed(spool, &state.file))
        spool_remove(run, &state.file);
    slot_close(&store, &state.file.identity);
    return result;
}

/* A dead rank's lock goes with its memory, which lasts while any process is reading that. */
static enum liveness probe_patiently(struct rank_store *store, const struct state *state,
                                     int *spool, bool is_dead)
{
    int64_t deadline = time_now(CLOCK_MONOTONIC) + (is_dead ? RELEASE_PATIENCE : 0);
    enum liveness liveness;
    while ((liveness = spool_probe(store, state, spool)) == LIVENESS_ALIVE &&
           time_now(CLOCK_MONOTONIC) < deadline)
        nanosleep(&(struct timespec){.tv_nsec = RELEASE_INTERVAL}, NULL);
    return liveness;
}

int seal_rank(int run, struct rank_slot slot, const struct death *death)
{
    struct rank_store store = rank_store_of(run, slot, O_RDONLY);
    struct state state;
    int spool, result = state_read(&store, &state);
    enum liveness liveness =
        result ? LIVENESS_UNKNOWN : probe_patiently(&store, &state, &spool, death);
    rank_store_close(&store);
    if (result)
        return result == -EAGAIN ? 0 : result;

    bool usable = spool >= 0 || spool == -ENOENT || state_is_settled(&state);
    bool due =
        (liveness == LIVENESS_ENDED || state.sealed) && (spool >= 0 || needs_seal(&state, death));
    if (due && usable)
        result = seal_ended(run, slot, spool, death);
    else if (due && spool != -EREMOTE)
        result = spool;
    if (liveness == LIVENESS_ENDED && state.file.identity.spool_home == SPOOL_ON_HOST)
        sample_posts_settle(run, &state.file.identity);
    file_close(&spool);
    return result;
}

struct sweep {
    int dir;
    int sealed;
    int error; /* the first; it keeps no other rank from being sealed */
};

static void count_result(struct sweep *sweep, int result)
{
    if (result > 0)
        sweep->sealed += result;
    else if (!sweep->error)
        sweep->error = result;
}

static int finish_sweep(struct sweep *sweep, int listing_error)
{
    count_result(sweep, listing_error);
    return sweep->error ? sweep->error : sweep->sealed;
}

static int visit_rank(struct rank_slot slot, void *context)
{
    struct sweep *sweep = context;
    count_result(sweep, seal_rank(sweep->dir, slot, NULL));
    return 0;
}

static int seal_run(int run)
{
    struct sweep sweep = {.dir = run};
    return finish_sweep(&sweep, run_folder_each_slot(run, visit_rank, &sweep));
}

static int visit_run(const char *name, void *context)
{
    struct sweep *sweep = context;
    int run = file_open(sweep->dir, name, O_RDONLY | O_DIRECTORY, NULL);
    if (run >= 0 && run_folder_is_run(run))
        count_result(sweep, seal_run(run));
    file_close(&run);
    return 0;
}

int seal_source(int source)
{
    struct sweep sweep = {.dir = source};
    return run_folder_is_run(source) ? seal_run(source)
                                     : finish_sweep(&sweep, file_list(source, visit_run, &sweep));
}

/* A search among the names in one folder, for the one under which a run now lies. */
struct run_search {
    const struct spool_head *spool;
    int dir;
    const char *rest; /* of the run's path, after that name */
    int names_left;
    int run;
};

static int try_name(const char *name, void *context)
{
    struct run_search *search = context;
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s%s", name, search->rest);
    search->run = open_run_of(search->spool, search->dir, path);
    return search->run >= 0 || --search->names_left == 0;
}

/* Opens a spool's run: where it was, or else where a renaming of it or of its source has put it. */
static int find_run(const struct spool_head *head)
{
    const char *path = head->run_path, *rest = path + strlen(path);
    int run = open_run_of(head, AT_FDCWD, path);
    for (int level = 0; run == -ENOENT && level < 2; level++) {
        const char *slash = memrchr(path, '/', (size_t)(rest - path));
        if (!slash)
            break;
        char parent[PATH_MAX];
        snprintf(parent, sizeof(parent), "%.*s", (int)(slash + 1 - path), path);
        struct run_search search = {
            .spool = head,
            .dir = open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC),
            .rest = rest,
            .names_left = NAMES_SEARCHED,
            .run = -ENOENT,
        };
        if (search.dir >= 0)
            file_list(search.dir, try_name, &search);
        file_close(&search.dir);
        run = search.run < 0 ? -ENOENT : search.run;
        rest = slash;
    }
    return run;
}

/* `spool` is this user's, its writer has ended, and it has not changed for `age`. */
static void settle_orphan(struct sweep *sweep, const char *name, int spool, int64_t age)
{
    struct spool_head head;
    bool is_kept = spool_name_is(name, KEPT_SUFFIX);
    if ((is_kept && age < KEEPING_TIME) || spool_read_head(spool, &head))
        return;
    int error = header_check(&head.header, FILE_SPOOL);
    if (error == -EAGAIN && age > MAKING_TIME)
        unlinkat(sweep->dir, name, 0);
    bool ran_here = head.host_id == host_describe().id; /* and not in another container */
    if (error || (!ran_here && host_filesystem(spool) != FILESYSTEM_LOCAL))
        return;

    int run = find_run(&head);
    if (run >= 0)
        count_result(sweep, seal_rank(run, slot_of(&head), NULL));
    if (is_kept)
        unlinkat(sweep->dir, name, 0);
    else if ((run == -ENOENT && ran_here) || age > RETRY_TIME)
        spool_keep(sweep->dir, name, spool, &head);
    file_close(&run);
}

static int visit_spool(const char *name, void *context)
{
    struct sweep *sweep = context;
    if (spool_name_is(name, POST_FILE_SUFFIX)) {
        post_file_remove_if_unused(sweep->dir, name);
        return 0;
    }
    if (spool_name_is(name, SAMPLE_POSTS_SUFFIX)) {
        sample_posts_settle_orphan(sweep->dir, name);
        return 0;
    }
    struct stat status;
    bool is_spool = spool_name_is(name, SPOOL_SUFFIX) || spool_name_is(name, KEPT_SUFFIX);
    int fd = is_spool ? file_open(sweep->dir, name, O_RDONLY, &status) : -1;
    if (fd >= 0 && status.st_uid == geteuid() && writer_lock_test(fd, 0) == LIVENESS_ENDED)
        settle_orphan(sweep, name, fd,
                      time_now(CLOCK_REALTIME) - time_from_timespec(status.st_mtim));
    file_close(&fd);
    return 0;
}

int seal_orphans(int spool_folder)
{
    struct sweep sweep = {.dir = spool_folder};
    int error = file_list(spool_folder, visit_spool, &sweep);
    sweep.dir = open(SPARE_SPOOL_FOLDER, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (sweep.dir >= 0)
        file_list(sweep.dir, visit_spool, &sweep);
    file_close(&sweep.dir);
    return finish_sweep(&sweep, error);
}
