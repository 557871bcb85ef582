#include "host/seal.h"

#include <stdlib.h>

#include "base/file.h"
#include "host/host.h"
#include "host/spools.h"
#include "store/run_folder.h"

/* Appends what the spool has left to the log, and describes the result in `seal`. */
static int append_leftovers(int run, int spool, const struct state_file *file, struct seal *seal)
{
    struct leftovers leftovers = {0};
    struct header header;
    int log =
        run_file_open(run, LOG_FILE(file->header.rank, file->heartbeat.segment), O_RDWR, NULL);
    int error = log < 0 ? log : header_read(log, FILE_LOG, &header);
    if (!error && header.trace != file->header.trace)
        error = -EBADMSG;
    if (!error)
        error = spool_recover(spool, log, &header, &leftovers);
    if (!error)
        error = file_write(log, leftovers.blocks.data, leftovers.blocks.size, leftovers.offset);
    if (!error)
        error = file_sync(log);

    seal->written = MAX(seal->written, leftovers.offset + leftovers.blocks.size);
    seal->dropped = MAX(seal->dropped, leftovers.dropped);
    seal->lost = leftovers.lost;
    buffer_free(&leftovers.blocks);
    file_close(&log);
    return error;
}

static int write_seal(int run, int fd, int spool, struct state *state, const struct death *death)
{
    struct state_file *file = &state->file;
    int error = 0;
    if (!state->sealed) {
        file->seal = (struct seal){
            .written = file->heartbeat.synced,
            .dropped = file->heartbeat.dropped,
            .lost = !state_is_settled(state),
        };
        if (spool >= 0)
            error = append_leftovers(run, spool, file, &file->seal);
    }
    if (death)
        file->seal.death = *death;
    if (!error)
        error = state_write_seal(fd, file);
    return error ? error : state_finish(fd);
}

/* Whoever saw the death may come second to a sealer that did not. */
static bool needs_seal(const struct state *state, const struct death *death)
{
    return !state_is_settled(state) ||
           (death && !state->file.seal.death.time && state->file.heartbeat.phase != WRITER_CLOSED);
}

static int seal_ended(int run, int rank, int spool, const struct death *death)
{
    struct state state;
    int result = spool < 0 ? 0 : spool_claim_for_sealing(spool);
    if (result)
        return result;
    int fd = state_open(run, rank, O_RDWR, NULL);
    result = fd < 0 ? fd : state_read(fd, &state);
    if (!result && needs_seal(&state, death)) {
        int error = write_seal(run, fd, spool, &state, death);
        result = error ? error : 1;
    }
    if (result >= 0 && spool >= 0)
        unlinkat(run, spool_path(&state.file).text, 0);
    if (result >= 0 && spool >= 0 && state.file.identity.relay)
        board_remove_if_unused(AT_FDCWD, board_path(&state.file.identity).text);
    file_close(&fd);
    return result;
}

int seal_rank(int run, int rank, const struct death *death)
{
    struct state state;
    int result = state_load(run, rank, &state);
    if (result)
        return result == -EAGAIN ? 0 : result;

    int spool;
    enum liveness liveness = spool_probe(run, &state, &spool);
    /* Only the writer's own host knows that a spool is gone, and that there is nothing to add. */
    bool gone = spool == -ENOENT && state.file.identity.host_id == host_id();
    bool usable = spool >= 0 || gone || state_is_settled(&state);
    bool due =
        (liveness == LIVENESS_ENDED || state.sealed) && (spool >= 0 || needs_seal(&state, death));
    if (due && usable)
        result = seal_ended(run, rank, spool, death);
    else if (due && spool != -ENOENT && spool != -EREMOTE)
        result = spool;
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

static int visit_rank(int rank, void *context)
{
    struct sweep *sweep = context;
    count_result(sweep, seal_rank(sweep->dir, rank, NULL));
    return 0;
}

static int seal_run(int run)
{
    struct sweep sweep = {.dir = run};
    return finish_sweep(&sweep, run_folder_each_rank(run, visit_rank, &sweep));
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

/* Opens the run that a spool belongs to; -ENOENT if that no longer has its trace. */
static int open_spools_run(const struct spool_head *head)
{
    struct header header;
    int run = open(head->run_path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (run < 0)
        return -errno;
    int fd = state_open(run, head->header.rank, O_RDONLY, NULL);
    int error = fd < 0 ? fd : header_read(fd, FILE_STATE, &header);
    if (error == -EAGAIN || (!error && header.trace != head->header.trace))
        error = -ENOENT;
    file_close(&fd);
    if (error)
        close(run);
    return error ? error : run;
}

static int visit_spool(const char *name, void *context)
{
    struct sweep *sweep = context;
    if (strncmp(name, SPOOL_PREFIX, strlen(SPOOL_PREFIX)))
        return 0;
    if (strstr(name, BOARD_SUFFIX)) {
        board_remove_if_unused(sweep->dir, name);
        return 0;
    }
    struct stat status;
    struct spool_head head = {0};
    int fd = file_open(sweep->dir, name, O_RDONLY, &status);
    bool orphan = fd >= 0 && status.st_uid == geteuid() &&
                  file_read(fd, &head, sizeof(head), 0) > 0 &&
                  !header_check(&head.header, FILE_SPOOL) && head.host_id == host_id() &&
                  writer_lock_test(fd) == LIVENESS_ENDED;
    file_close(&fd);
    if (!orphan)
        return 0;

    head.run_path[sizeof(head.run_path) - 1] = '\0';
    int run = open_spools_run(&head);
    if (run >= 0)
        count_result(sweep, seal_rank(run, head.header.rank, NULL));
    else if (run == -ENOENT)
        unlinkat(sweep->dir, name, 0);
    file_close(&run);
    return 0;
}

int seal_orphans(int spool_folder)
{
    struct sweep sweep = {.dir = spool_folder};
    return finish_sweep(&sweep, file_list(spool_folder, visit_spool, &sweep));
}
