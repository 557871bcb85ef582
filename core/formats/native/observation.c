#include "formats/native/observation.h"

#include "base/proc.h"
#include "host/host.h"

/* A state file, and the spool of a writer that has ended without settling its log. */
struct state_probe {
    int run;
    int fd;
    int spool;
    struct state state;
    enum liveness liveness;
};

static int probe_open(struct state_probe *probe, const struct rank_files *files)
{
    struct state *state = &probe->state;
    *probe = (struct state_probe){.spool = -1, .liveness = LIVENESS_ENDED};
    int run = probe->run = rank_files_open_run(files);
    probe->fd = run < 0 ? run : state_open(run, files->rank, O_RDONLY, NULL);
    int error = probe->fd < 0 ? probe->fd : state_read(probe->fd, state);
    if (!error && state->file.header.rank != files->rank)
        error = -EBADMSG;
    if (!error && !state_is_settled(state)) {
        probe->liveness = spool_probe(run, state, &probe->spool);
        if (probe->liveness == LIVENESS_ENDED)
            error = state_read(probe->fd, state);
    }
    return error;
}

static void probe_close(struct state_probe *probe)
{
    file_close(&probe->fd);
    file_close(&probe->run);
    file_close(&probe->spool);
}

static void describe(const struct state_probe *probe, struct observation *seen)
{
    const struct state *state = &probe->state;
    const struct identity *identity = &state->file.identity;
    seen->trace = state->file.header.trace;
    seen->heartbeat = state->file.heartbeat;
    seen->seal = state->file.seal;
    seen->sealed = state->sealed;
    seen->settled = state_is_settled(state);
    seen->liveness = seen->settled ? LIVENESS_ENDED : probe->liveness;
    seen->pid = identity->pid;
    bool lost_rings = seen->liveness == LIVENESS_ENDED && identity->spool_home == SPOOL_IN_MEMORY;
    uint64_t unwritten = lost_rings ? seen->heartbeat.unwritten : 0;
    seen->dropped = MAX(seen->heartbeat.dropped + unwritten, seen->seal.dropped);
    memcpy(seen->host, identity->host, sizeof(seen->host));
    seen->owner = state->status.st_uid;
    seen->group = state->status.st_gid;
    seen->look = last_look_take(&state->status);
    if (seen->liveness != LIVENESS_ENDED && identity->host_id == host_describe().id)
        seen->process_state = proc_state(identity->pid);
}

/* For a rank whose state file does not tell. */
static uint32_t find_last_segment(const struct rank_files *files)
{
    struct stat status;
    if (!rank_files_stat(files, LOG_FILE(files->rank, 0), &status))
        return !rank_files_stat(files, LOG_FILE(files->rank, 1), &status);
    int run = rank_files_open_run(files);
    uint32_t last = run < 0 ? 0 : run_folder_last_segment(run, files->rank);
    file_close(&run);
    return last;
}

/* A writer finishes its state file before it writes any event; with events, it has been lost. */
static bool is_yet_to_start(const struct rank_files *files, int error)
{
    struct stat status;
    if (error != -ENOENT && error != -EAGAIN)
        return false;
    return files->shared || rank_files_stat(files, LOG_FILE(files->rank, 0), &status) ||
           status.st_size <= (off_t)sizeof(struct header);
}

/* One that has finished its runtime may end by _exit or exec, neither of which closes its trace. */
static bool has_finished_unclosed(const struct observation *seen)
{
    const struct death *death = &seen->seal.death;
    return seen->heartbeat.stage == STAGE_FINISHED && !death->signal &&
           (seen->heartbeat.exit_status || (death->time && !death->forwarded));
}

static enum rank_state judge(const struct observation *seen)
{
    if (seen->heartbeat.phase == WRITER_CLOSED || seen->heartbeat.phase == WRITER_DETACHED)
        return RANK_COMPLETE;
    if (seen->heartbeat.phase == WRITER_ATTACHED)
        return RANK_MISSING;
    if (observation_has_ended(seen))
        return has_finished_unclosed(seen) ? RANK_COMPLETE : RANK_DEAD;
    if (seen->process_state == 'T' || seen->silence >= SILENCE_LIMIT)
        return RANK_SILENT;
    return seen->heartbeat.stalled ? RANK_STALLED : RANK_RUNNING;
}

void observation_take(struct observation *seen, const struct rank_files *files,
                      struct silence *silence, struct buffer *snapshot)
{
    struct state_probe probe;
    int error = probe_open(&probe, files);
    /* A power loss can take the snapshot. That makes it unknown, and leaves the rest true. */
    struct state renewed = probe.state;
    if (!error && snapshot && !state_read_snapshot(probe.run, probe.fd, &renewed, snapshot))
        probe.state = renewed;
    else if (!error)
        state_read_relayed(probe.run, &probe.state);
    *seen = (struct observation){
        .error = error,
        .version = probe.state.file.header.version,
        .process_state = '?',
    };
    if (!error)
        describe(&probe, seen);
    probe_close(&probe);

    if (silence->trace != seen->trace)
        *silence = (struct silence){.trace = seen->trace};
    silence_note_look(silence, seen->heartbeat.uptime, time_now(CLOCK_MONOTONIC));
    seen->silence = silence_length(silence);
    seen->state = !error ? judge(seen) : is_yet_to_start(files, error) ? RANK_MISSING : RANK_ERROR;
    if (seen->state == RANK_ERROR)
        seen->heartbeat.segment = find_last_segment(files);

    /* A tracer stops its process for a moment at each system call, and a debugger for good. */
    bool vouched_for = seen->liveness == LIVENESS_ALIVE && seen->process_state != 't';
    seen->unproven = rank_state_is_beating(seen->state) && !vouched_for && !silence->has_beaten;
}

int observation_recover(const struct rank_files *files, int log, const struct header *log_header,
                        struct leftovers *leftovers)
{
    struct state_probe probe;
    int error = probe_open(&probe, files);
    if (!error && !state_is_settled(&probe.state))
        error = probe.spool < 0 ? -ENOENT : spool_recover(probe.spool, log, log_header, leftovers);
    probe_close(&probe);
    return error;
}
