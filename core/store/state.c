#include "store/state.h"

#include <assert.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/file.h"
#include "store/checksum.h"
#include "store/part.h"
#include "store/run_folder.h"
#include "store/stored_file.h"

#define SECTOR 512

struct places {
    struct part_place identity, heartbeat, seal;
};

#define IDENTITY_AT 64
#define HEARTBEAT_AT 704
#define SEAL_AT 1024

static const struct places places_by_version[FORMAT_VERSION] = {
    {{64, 448}, {512, 112}, {624, 56}},
    {{.offset = 64}, {.offset = 1024}, {.offset = 1536}},
    {{.offset = IDENTITY_AT}, {.offset = HEARTBEAT_AT}, {.offset = SEAL_AT}},
};

static_assert(IDENTITY_AT + PART_PREFIX + sizeof(struct identity) <= HEARTBEAT_AT, "it fits");
static_assert(HEARTBEAT_AT + PART_PREFIX + sizeof(struct heartbeat) <= SEAL_AT, "it fits");
static_assert(SEAL_AT + PART_PREFIX + sizeof(struct seal) <= SLOT_TABLES, "it fits");
static_assert(HEARTBEAT_AT >= SECTOR && SEAL_AT == 2 * SECTOR, "each is written at once");

/* A rank that an older release traced is sealed in that release's format. */
static const struct places *places_of(const struct state_file *file)
{
    return &places_by_version[(file->header.version ?: FORMAT_VERSION) - 1];
}

static int write_part(struct rank_store *store, struct part_place place, void *part, size_t size,
                      uint64_t seed)
{
    place.offset += rank_slot_offset(store->slot);
    return rank_store_fd(store) < 0 ? store->fd : part_write(store->fd, place, part, size, seed);
}

#define DECODE_PART(stored, size, file, part)                                             \
    part_decode(stored, size, places_of(file)->part, &(file)->part, sizeof((file)->part), \
                (file)->header.trace)
#define WRITE_PART(store, file, part)                                             \
    write_part(store, places_of(file)->part, &(file)->part, sizeof((file)->part), \
               (file)->header.trace)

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

static int read_once(const struct rank_store *store, struct state *state)
{
    struct state_file *file = &state->file;
    char stored[RANK_SLOT_SIZE];
    ssize_t count = file_read(store->fd, stored, sizeof(stored), rank_slot_offset(store->slot));
    if (count < 0)
        return (int)count;
    size_t size = (size_t)count;
    part_copy(&file->header, sizeof(file->header), stored, size);
    int error = header_check(&file->header, FILE_STATE);
    if (error)
        return error;
    if (file->header.rank != store->slot.rank)
        return -EBADMSG;

    error = DECODE_PART(stored, size, file, seal);
    state->sealed = !error;
    state->lacks_crash =
        store->slot.host && size == sizeof(stored) && stored_file_was_never_in(stored, FILE_CRASH);
    if (error == -EBADMSG || DECODE_PART(stored, size, file, identity) ||
        DECODE_PART(stored, size, file, heartbeat))
        return -EBADMSG;
    file->identity.host[sizeof(file->identity.host) - 1] = '\0';
    file->identity.spool_folder[sizeof(file->identity.spool_folder) - 1] = '\0';
    return 0;
}

int state_read(struct rank_store *store, struct state *state)
{
    *state = (struct state){.slot = store->slot};
    if (rank_store_fd(store) < 0)
        return store->fd;
    state->status = store->status;
    if (store->slot.state >= SLOT_DAMAGED)
        return store->slot.state == SLOT_DAMAGED ? -EBADMSG : -ENOTUNIQ;
    int error = read_once(store, state);
    for (int reads = 0; error == -EBADMSG && checksum_may_be_torn(&reads);)
        error = read_once(store, state);
    return error;
}

int state_load(int run, struct rank_slot slot, struct state *state)
{
    struct rank_store store = rank_store_of(run, slot, O_RDONLY);
    int error = state_read(&store, state);
    rank_store_close(&store);
    return error;
}

void state_read_relayed(struct rank_store *store, struct state *state)
{
    struct state_file *file = &state->file;
    if (!file->identity.relay || file->heartbeat.phase != WRITER_OPEN)
        return;
    if (store->beats == -1)
        store->beats =
            run_file_open(store->run, HOST_FILE(FILE_BEATS, file->identity.relay), O_RDONLY, NULL);
    if (store->beats < 0)
        return;
    struct heartbeat relayed;
    char stored[SECTOR];
    int error, reads = 0;
    do {
        ssize_t count =
            file_read(store->beats, stored, sizeof(stored), file->identity.relay_offset);
        error = part_decode(stored, (size_t)MAX(count, 0), (struct part_place){0}, &relayed,
                            sizeof(relayed), file->header.trace);
    } while (error == -EBADMSG && checksum_may_be_torn(&reads));
    if (!error && relayed.uptime > file->heartbeat.uptime)
        file->heartbeat = relayed;
}

int state_read_snapshot(struct rank_store *store, struct state *state, struct buffer *snapshot)
{
    const struct heartbeat *heartbeat = &state->file.heartbeat;
    int error, reads = 0;
    do {
        state_read_relayed(store, state);
        size_t size = heartbeat->snapshot_size;
        if (size == 0)
            return 0;
        if (size > SNAPSHOT_SIZE_LIMIT)
            return -EBADMSG;
        char *data = buffer_reserve(snapshot, size);
        int holder = heartbeat->snapshot_relayed ? store->beats : store->fd;
        ssize_t count = data ? file_read(holder, data, size, heartbeat->snapshot_offset) : -ENOMEM;
        if (count < 0)
            return (int)count;
        if (checksum(data, (size_t)count, state->file.header.trace) ==
            heartbeat->snapshot_checksum) {
            snapshot->size += (size_t)count;
            return 0;
        }
        error = state_read(store, state);
    } while (!error && checksum_may_be_torn(&reads));
    return error ? error : -EBADMSG;
}

int state_create(struct rank_store *store, struct state_file *file)
{
    return WRITE_PART(store, file, identity) ?: state_write_heartbeat(store, file)
               ?: header_commit_at(store->fd, rank_slot_offset(store->slot), file->header)
               ?: rank_store_set_state(store, SLOT_ANNOUNCED);
}

int state_write_heartbeat(struct rank_store *store, struct state_file *file)
{
    return WRITE_PART(store, file, heartbeat);
}

int state_write_seal(struct rank_store *store, struct state_file *file)
{
    return WRITE_PART(store, file, seal);
}

int state_finish(struct rank_store *store)
{
    host_file_trim(store->fd, &store->share);
    return file_sync(store->fd);
}

static uint64_t room_offset(const struct snapshot_room *room)
{
    return (uint64_t)room->unit * HOST_FILE_UNIT;
}

/* Where the filesystem can, it gets back the disk space of the room that is left. */
static int enlarge(struct rank_store *store, struct snapshot_room *room, size_t needed)
{
    struct snapshot_room larger = {
        .size = (uint32_t)roundup(MAX(needed, 2 * room->size), HOST_FILE_UNIT)};
    int error = host_file_take_room(store->fd, &store->share, larger.size, &larger.unit);
    if (error)
        return error;
    if (room->size)
        fallocate(store->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)room_offset(room),
                  room->size);
    *room = larger;
    return 0;
}

int state_write_snapshot(struct rank_store *store, struct state_file *file,
                         const struct buffer *snapshot)
{
    struct heartbeat *heartbeat = &file->heartbeat;
    struct snapshot_room *room = store->snapshots;
    if (snapshot->size > SNAPSHOT_SIZE_LIMIT)
        return -EFBIG;
    room += heartbeat->snapshot_size && heartbeat->snapshot_offset == room_offset(room);
    int error = snapshot->size > room->size ? enlarge(store, room, snapshot->size) : 0;
    if (!error)
        error = file_write(store->fd, snapshot->data, snapshot->size, room_offset(room));
    if (!error) {
        heartbeat->snapshot_offset = room_offset(room);
        heartbeat->snapshot_size = (uint32_t)snapshot->size;
        heartbeat->snapshot_checksum = checksum(snapshot->data, snapshot->size, file->header.trace);
    }
    return error;
}
