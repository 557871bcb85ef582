#include "store/state.h"

#include <assert.h>
#include <fcntl.h>
#include <sched.h>
#include <unistd.h>

#include "base/file.h"
#include "store/checksum.h"
#include "store/part.h"
#include "store/run_folder.h"

/* A read that overlaps a write can see half of it, so one bad checksum is not yet damage. */
#define READ_TRIES 8

/* Set aside for snapshots, so that a job which hangs on a full disk can still be diagnosed. */
#define RESERVE (32 << 10)

#define SECTOR 512

struct places {
    struct part_place identity, heartbeat, seal;
};

static const struct places first_version = {{64, 448}, {512, 112}, {624, 56}};
static const struct places later_versions = {{.offset = 64}, {.offset = 1024}, {.offset = 1536}};

static_assert(PART_PREFIX + sizeof(struct identity) <= 1024 - 64, "the heartbeat follows");
static_assert(PART_PREFIX + sizeof(struct heartbeat) <= SECTOR, "it is written at once");
static_assert(PART_PREFIX + sizeof(struct seal) <= SECTOR, "it is written at once");

/* A rank that an older release traced is sealed in that release's format. */
static const struct places *places_of(const struct state_file *file)
{
    return file->header.version == 1 ? &first_version : &later_versions;
}

#define DECODE_PART(stored, size, file, part)                                             \
    part_decode(stored, size, places_of(file)->part, &(file)->part, sizeof((file)->part), \
                (file)->header.trace)
#define WRITE_PART(fd, file, part) \
    part_write(fd, places_of(file)->part, &(file)->part, sizeof((file)->part), (file)->header.trace)

struct settings heartbeat_settings(const struct heartbeat *heartbeat)
{
    return (struct settings){
        .trace_level = heartbeat->trace_level,
        .progress_timeout = heartbeat->progress_timeout,
        .record = heartbeat->record,
        .abort_after = heartbeat->abort_after,
        .abort_busy_after = MAX(heartbeat->abort_busy_after, 0) - 1,
    };
}

void heartbeat_set_settings(struct heartbeat *heartbeat, struct settings settings)
{
    heartbeat->trace_level = (int32_t)settings.trace_level;
    heartbeat->progress_timeout = settings.progress_timeout;
    heartbeat->record = (uint32_t)settings.record;
    heartbeat->abort_after = settings.abort_after;
    heartbeat->abort_busy_after = settings.abort_busy_after + 1;
}

int64_t heartbeat_abort_limit(const struct heartbeat *heartbeat)
{
    struct settings settings = heartbeat_settings(heartbeat);
    return settings_idle_limit(&settings);
}

int64_t heartbeat_timeout(const struct heartbeat *heartbeat)
{
    int64_t timeout = heartbeat->progress_timeout, limit = heartbeat_abort_limit(heartbeat);
    return limit > 0 && (timeout <= 0 || limit < timeout) ? limit : timeout;
}

static int read_once(int fd, struct state *state)
{
    struct state_file *file = &state->file;
    char stored[STATE_SNAPSHOTS];
    *file = (struct state_file){0};
    ssize_t count = file_read(fd, stored, sizeof(stored), 0);
    if (count < 0)
        return (int)count;
    size_t size = (size_t)count;
    part_copy(&file->header, sizeof(file->header), stored, size);
    int error = header_check(&file->header, FILE_STATE);
    if (error)
        return error;

    error = DECODE_PART(stored, size, file, seal);
    state->sealed = !error;
    if (error == -EBADMSG || DECODE_PART(stored, size, file, identity) ||
        DECODE_PART(stored, size, file, heartbeat))
        return -EBADMSG;
    file->identity.host[sizeof(file->identity.host) - 1] = '\0';
    file->identity.spool_folder[sizeof(file->identity.spool_folder) - 1] = '\0';
    return 0;
}

int state_read(int fd, struct state *state)
{
    if (fstat(fd, &state->status))
        return -errno;
    int error = read_once(fd, state);
    for (int tries = 1; error == -EBADMSG && tries < READ_TRIES; tries++) {
        sched_yield();
        error = read_once(fd, state);
    }
    return error;
}

int state_open(int run, int rank, int flags, struct stat *status)
{
    return run_file_open(run, RANK_FILE(FILE_STATE, rank), flags, status);
}

int state_load(int run, int rank, struct state *state)
{
    int fd = state_open(run, rank, O_RDONLY, NULL);
    int error = fd < 0 ? fd : state_read(fd, state);
    file_close(&fd);
    return error;
}

static int open_host_file(int run, const struct state_file *file)
{
    if (!file->identity.relay || file->heartbeat.phase != WRITER_OPEN)
        return -ENOENT;
    return run_file_open(run, HOST_FILE(FILE_BEATS, file->identity.relay), O_RDONLY, NULL);
}

static void read_relayed(int host_file, struct state *state)
{
    struct state_file *file = &state->file;
    struct heartbeat relayed;
    char stored[SECTOR];
    int error = host_file < 0 || file->heartbeat.phase != WRITER_OPEN ? -ENOENT : -EBADMSG;
    for (int tries = 0; error == -EBADMSG && tries < READ_TRIES; tries++) {
        ssize_t count = file_read(host_file, stored, sizeof(stored), file->identity.relay_offset);
        error = part_decode(stored, (size_t)MAX(count, 0), (struct part_place){0}, &relayed,
                            sizeof(relayed), file->header.trace);
    }
    if (!error && relayed.uptime > file->heartbeat.uptime)
        file->heartbeat = relayed;
}

void state_read_relayed(int run, struct state *state)
{
    int host_file = open_host_file(run, &state->file);
    read_relayed(host_file, state);
    file_close(&host_file);
}

static int read_snapshot(int fd, int host_file, struct state *state, struct buffer *snapshot)
{
    const struct heartbeat *heartbeat = &state->file.heartbeat;
    int error = 0;
    for (int tries = 0; !error && tries < READ_TRIES; tries++) {
        size_t size = heartbeat->snapshot_size;
        if (size == 0)
            return 0;
        if (size > SNAPSHOT_SIZE_LIMIT)
            return -EBADMSG;
        char *data = buffer_reserve(snapshot, size);
        int holder = heartbeat->snapshot_relayed ? host_file : fd;
        ssize_t count = data ? file_read(holder, data, size, heartbeat->snapshot_offset) : -ENOMEM;
        if (count < 0)
            return (int)count;
        if (checksum(data, (size_t)count, state->file.header.trace) ==
            heartbeat->snapshot_checksum) {
            snapshot->size += (size_t)count;
            return 0;
        }
        error = state_read(fd, state);
        if (!error)
            read_relayed(host_file, state);
    }
    return error ? error : -EBADMSG;
}

int state_read_snapshot(int run, int fd, struct state *state, struct buffer *snapshot)
{
    int host_file = open_host_file(run, &state->file);
    read_relayed(host_file, state);
    int error = read_snapshot(fd, host_file, state, snapshot);
    file_close(&host_file);
    return error;
}

int state_load_latest(int run, int rank, struct state *state, struct buffer *snapshot)
{
    int fd = state_open(run, rank, O_RDONLY, NULL);
    int error = fd < 0 ? fd : state_read(fd, state);
    if (!error && state_read_snapshot(run, fd, state, snapshot))
        snapshot->size = 0;
    file_close(&fd);
    return error;
}

int state_create(int fd, struct state_file *file)
{
    fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, RESERVE);
    int error = WRITE_PART(fd, file, identity);
    if (!error)
        error = state_write_heartbeat(fd, file);
    return error ? error : header_commit(fd, file->header);
}

int state_write_heartbeat(int fd, struct state_file *file)
{
    return WRITE_PART(fd, file, heartbeat);
}

int state_write_seal(int fd, struct state_file *file)
{
    return WRITE_PART(fd, file, seal);
}

int state_finish(int fd)
{
    /* Cutting a file at its own size gives back the reserve. It does no harm if that fails. */
    struct stat status;
    int unused __attribute__((unused)) = fstat(fd, &status) || ftruncate(fd, status.st_size);
    return file_sync(fd);
}

int state_write_snapshot(int fd, struct state_file *file, const struct buffer *snapshot)
{
    struct heartbeat *heartbeat = &file->heartbeat;
    if (snapshot->size > SNAPSHOT_SIZE_LIMIT)
        return -EFBIG;
    uint64_t offset = STATE_SNAPSHOTS;
    if (heartbeat->snapshot_size && offset + snapshot->size > heartbeat->snapshot_offset)
        offset = heartbeat->snapshot_offset + heartbeat->snapshot_size;
    int error = file_write(fd, snapshot->data, snapshot->size, offset);
    if (!error) {
        heartbeat->snapshot_offset = offset;
        heartbeat->snapshot_size = (uint32_t)snapshot->size;
        heartbeat->snapshot_checksum = checksum(snapshot->data, snapshot->size, file->header.trace);
    }
    return error;
}
