/* Reads ranks' snapshots: the last that each published, and those in its dumps. */
#include "formats/native/native.h"
#include "formats/native/native_run.h"
#include "store/checksum.h"
#include "store/dumps.h"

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

uint64_t native_dumps_version(struct run *run, int rank)
{
    struct rank_files files = native_run_files(run, rank);
    struct stat status;
    if (rank_files_stat(&files, layout_rank_file(rank, "dumps").text, &status) ||
        !S_ISREG(status.st_mode))
        return 0;
    struct stamp stamp = stamp_of(&status);
    return checksum(&stamp, sizeof(stamp), 0) | 1;
}

/* A dump that cannot be decoded is passed over. */
static int visit_block(struct block *block, const struct writer *writer,
                       int (*visit)(const struct dump *dump, void *context), void *context)
{
    struct dump_header header;
    if (!dump_header_take(block, &header))
        return 0;
    struct snapshot snapshot = {0};
    struct dump dump = {
        .host = writer->host,
        .pid = writer->pid,
        .owner = writer->owner,
        .group = writer->group,
        .time = header.time,
        .waited = header.waited,
        .requested = header.requested,
        .snapshot = &snapshot,
    };
    int result = snapshot_decode(&snapshot, block->payload, block->size);
    if (!result)
        result = visit(&dump, context);
    else if (result != -ENOMEM)
        result = 0;
    snapshot_free(&snapshot);
    return result;
}

int native_dumps(struct run *run, int rank, int (*visit)(const struct dump *dump, void *context),
                 void *context)
{
    struct rank_files files = native_run_files(run, rank);
    struct sighting sighting;
    struct header header;
    struct stat status;
    struct block_reader reader = {
        .fd = rank_files_open(&files, layout_rank_file(rank, "dumps").text, &status),
        .file = &header,
        .offset = sizeof(header),
    };
    if (reader.fd < 0)
        return reader.fd == -ENOENT ? 0 : reader.fd;
    native_run_look(run, rank, &sighting, NULL);
    /* The paths in the dumps are the word of this file's owner. */
    sighting.writer.owner = status.st_uid;
    sighting.writer.group = status.st_gid;

    /* As with a log, what precedes any damage is shown. */
    int result = 0;
    if (!header_read(reader.fd, FILE_DUMPS, &header))
        for (struct block block; !result && (result = block_read(&reader, &block)) > 0;)
            result = visit_block(&block, &sighting.writer, visit, context);
    block_reader_free(&reader);
    close(reader.fd);
    return result;
}
