#include "host/provisional.h"

#include <sys/file.h>

#include "host/host.h"
#include "host/spools.h"
#include "store/run_folder.h"

static bool is_for(const struct state *state, pid_t pid)
{
    const struct identity *identity = &state->file.identity;
    return state->file.heartbeat.stage == STAGE_EARLY && identity->host_id == host_describe().id &&
           (!pid || identity->pid == pid);
}

static int remove_unless_state(struct run_file file, void *run)
{
    if (file.kind != FILE_STATE)
        run_file_remove(*(int *)run, file);
    return 0;
}

/*
 * The rank and its rankfs-run may both come to remove it. The lock keeps the second from removing
 * what the rank has made since, and the state goes last, as it is what holds the rank's place.
 */
bool provisional_remove(int run, int rank, pid_t pid, bool even_if_sealed)
{
    struct state opened, named;
    int fd = state_open(run, rank, O_RDWR, NULL);
    bool goes = fd >= 0 && !state_read(fd, &opened) && is_for(&opened, pid) &&
                (even_if_sealed || !opened.sealed);
    if (goes)
        flock(fd, LOCK_EX);
    if (goes && !state_load(run, rank, &named) &&
        named.file.header.trace == opened.file.header.trace) {
        spool_remove(run, &opened.file);
        run_folder_each_file_of(rank, 0, remove_unless_state, &run);
        run_file_remove(run, RANK_FILE(FILE_STATE, rank));
    }
    file_close(&fd);
    return goes;
}
