/* Reads ranks' snapshots: the last that each published, and those in its dumps. */
#include "formats/native/native.h"
#include "formats/native/native_run.h"
#include "store/checksum.h"
#include "store/stacks.h"

int native_observe_profile(struct run *run, int rank, struct observation *observation,
                           struct snapshot *profile)
{
    struct sighting sighting;
    struct buffer encoded = {0};
    const struct writer *writer = &sighting.writer;
    native_run_look(run, rank, &sighting, &encoded);
    *observation = (struct observation){
        .state = sighting.state,
        .unproven = sighting.unproven,
        .pid = writer->pid,
        .owner = writer->owner,
        .group = writer->group,
        .progress_timeout = heartbeat_timeout(&writer->heartbeat),
        .stalled = writer->heartbeat.stalled,
        .since_progress = writer->heartbeat.since_progress,
        .since_call = writer->heartbeat.since_call,
        .since_processor = writer->heartbeat.since_processor,
        .since_computing = writer->heartbeat.since_computing,
        .uptime = writer->heartbeat.uptime,
        .heartbeat_time = writer->heartbeat.time,
        .exited = writer->heartbeat.phase == WRITER_EXITED,
        .death = writer->seal.death,
    };
    memcpy(observation->host, writer->host, sizeof(observation->host));
    if (encoded.size && !snapshot_decode(&observation->snapshot, encoded.data, encoded.size))
        observation->waited = writer->heartbeat.waited;
    else
        snapshot_free(&observation->snapshot);
    int error = profile ? snapshot_decode_profile(profile, encoded.data, encoded.size) : 0;
    buffer_free(&encoded);
    return error;
}

void native_observe(struct run *run, int rank, struct observation *observation)
{
    native_observe_profile(run, rank, observation, NULL);
}

bool native_crash(struct run *run, int rank, struct crash *crash)
{
    struct rank_files files = native_run_files(run, rank);
    int folder = rank_files_open_run(&files);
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

int native_stacks(struct run *run, int rank, int (*visit)(struct snapshot *stacks, void *context),
                  void *context)
{
    int folder = rank_files_open_run(&native_run_of(run)->files);
    int result = folder < 0 ? folder : stacks_visit(folder, rank, visit, context);
    file_close(&folder);
    return result;
}

int native_open_names(struct run *run, const char *host)
{
    return rank_files_open(&native_run_of(run)->files, run_file_of_names(host), NULL);
}

int native_dumps(struct run *run, int rank, dump_visitor *visit, void *context)
{
    struct sighting sighting;
    native_run_look(run, rank, &sighting, NULL);
    struct stored_dump dump = {.host = sighting.writer.host, .pid = sighting.writer.pid};
    int folder = rank_files_open_run(&native_run_of(run)->files);
    int result = folder < 0 ? folder : dumps_visit(folder, rank, dump, visit, context);
    file_close(&folder);
    return result == -ENOENT ? 0 : result;
}
