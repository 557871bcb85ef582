#include "formats/native/writer.h"

#include "base/proc.h"
#include "host/host.h"

/* A state file, and the spool of a writer that has ended without settling its log. */
struct probe {
    int run;
    int fd;
    int spool;
    struct state state;
    enum liveness liveness;
};

static int probe_open(struct probe *probe, const struct rank_files *files)
{
    struct state *state = &probe->state;
    *probe = (struct probe){.spool = -1, .liveness = LIVENESS_ENDED};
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

static void probe_close(struct probe *probe)
{
    file_close(&probe->fd);
    file_close(&probe->run);
    file_close(&probe->spool);
}

static void describe(const struct probe *probe, struct writer *writer)
{
    const struct state *state = &probe->state;
    const struct identity *identity = &state->file.identity;
    writer->trace = state->file.header.trace;
    writer->heartbeat = state->file.heartbeat;
    writer->seal = state->file.seal;
    writer->sealed = state->sealed;
    writer->settled = state_is_settled(state);
    writer->liveness = writer->settled ? LIVENESS_ENDED : probe->liveness;
    writer->pid = identity->pid;
    bool lost_rings = writer->liveness == LIVENESS_ENDED && identity->spool_home == SPOOL_IN_MEMORY;
    uint64_t unwritten = lost_rings ? writer->heartbeat.unwritten : 0;
    writer->dropped = MAX(writer->heartbeat.dropped + unwritten, writer->seal.dropped);
    memcpy(writer->host, identity->host, sizeof(writer->host));
    writer->owner = state->status.st_uid;
    writer->group = state->status.st_gid;
    writer->look = last_look_take(&state->status);
    if (writer->liveness != LIVENESS_ENDED && identity->host_id == host_describe().id)
        writer->process_state = proc_state(identity->pid);
}

void writer_look(const struct rank_files *files, struct writer *writer, struct buffer *snapshot)
{
    struct probe probe;
    int error = probe_open(&probe, files);
    /* A power loss can take the snapshot. That makes it unknown, and leaves the rest true. */
    struct state renewed = probe.state;
    if (!error && snapshot && !state_read_snapshot(probe.run, probe.fd, &renewed, snapshot))
        probe.state = renewed;
    else if (!error)
        state_read_relayed(probe.run, &probe.state);
    *writer = (struct writer){
        .error = error,
        .version = probe.state.file.header.version,
        .process_state = '?',
    };
    if (!error)
        describe(&probe, writer);
    probe_close(&probe);
}

int writer_recover(const struct rank_files *files, int log, const struct header *log_header,
                   struct leftovers *leftovers)
{
    struct probe probe;
    int error = probe_open(&probe, files);
    if (!error && !state_is_settled(&probe.state))
        error = probe.spool < 0 ? -ENOENT : spool_recover(probe.spool, log, log_header, leftovers);
    probe_close(&probe);
    return error;
}
