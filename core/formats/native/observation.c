#include "formats/native/observation.h"

#include "base/proc.h"
#include "host/host.h"

/* A state, and the spool of a writer that has ended without settling its log. */
struct state_probe {
    struct rank_store own, *store;
    int spool;
    struct state state;
    enum liveness liveness;
};

static int probe_open(struct state_probe *probe, const struct rank_files *files)
{
    struct state *state = &probe->state;
    probe->store = rank_files_open_store(files, &probe->own);
    probe->spool = -1;
    probe->liveness = LIVENESS_ENDED;
    int error = state_read(probe->store, state);
    if (!error && !state_is_settled(state)) {
        probe->liveness = spool_probe(probe->store, state, &probe->spool);
        if (probe->liveness == LIVENESS_ENDED)
            error = state_read(probe->store, state);
    }
    return error;
}

static void probe_close(struct state_probe *probe)
{
    rank_files_close_store(probe->store);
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
    seen->lacks_crash = state->lacks_crash;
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

/*
 * A writer finishes its state before it announces its slot, and before it writes any event. After
 * either, a state that cannot be found has been lost, unless another host's cache hides it.
 */
static bool is_yet_to_start(const struct rank_files *files, int error)
{
    struct stat status;
    if (error != -ENOENT && error != -EAGAIN)
        return false;
    if (files->shared || files->slot.state == SLOT_CLAIMED)
        return true;
    if (files->slot.host && error == -EAGAIN)
        return false;
    return rank_files_stat(files, FILE_LOG, 0, &status) ||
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
    if (!error && snapshot && !state_read_snapshot(probe.store, &renewed, snapshot))
        probe.state = renewed;
    else if (!error)
        state_read_relayed(probe.store, &probe.state);
    *seen = (struct observation){
        .error = error,
        .version = probe.state.file.header.version,
        .process_state = '?',
    };
    if (!error)
        describe(&probe, seen);
    else
        seen->state = is_yet_to_start(files, error) ? RANK_MISSING : RANK_ERROR;
    if (seen->state == RANK_ERROR)
        seen->heartbeat.segment = stored_file_last_segment(probe.store);
    probe_close(&probe);

    if (silence->trace != seen->trace)
        *silence = (struct silence){.trace = seen->trace};
    silence_note_look(silence, seen->heartbeat.uptime, time_now(CLOCK_MONOTONIC));
    seen->silence = silence_length(silence);
    if (!error)
        seen->state = judge(seen);

    /* A tracer stops its process for a moment at each system call, and a debugger for good. */
    bool vouched_for = seen->liveness == LIVENESS_ALIVE && seen->process_state != 't';
    seen->unproven = rank_state_is_beating(seen->state) && !vouched_for && !silence->has_beaten;
}

int observation_recover(const struct rank_files *files, const struct stored_file *log,
                        const struct header *log_header, struct leftovers *leftovers)
{
    struct state_probe probe;
    int error = probe_open(&probe, files);
    if (!error && !state_is_settled(&probe.state))
        error = probe.spool < 0 ? -ENOENT : spool_recover(probe.spool, log, log_header, leftovers);
    probe_close(&probe);
    return error;
}
