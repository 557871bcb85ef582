#include "rank/relay/post_file.h"

#include <assert.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/file.h"
#include "store/checksum.h"
#include "store/part.h"

/* The round, the copy of the relayed heartbeats, and then the slots. Most of it is holes. */
#define PAGE 4096
#define RELAYED_OFFSET PAGE
#define SLOTS_OFFSET (RELAYED_OFFSET + POST_FILE_SLOTS * RELAYED_BEAT_SIZE)
#define SLOT_SIZE (PAGE + 2 * POSTED_SNAPSHOT_LIMIT)

#define ROUND_LOCK 0 /* the byte that is locked for a round; slot N is claimed by byte N + 1 */
#define READ_TRIES 3

static_assert(PART_PREFIX + sizeof(struct heartbeat) <= RELAYED_BEAT_SIZE, "a heartbeat fits");

static uint64_t slot_offset(uint32_t slot)
{
    return SLOTS_OFFSET + (uint64_t)slot * SLOT_SIZE;
}

static uint64_t snapshot_offset(uint32_t slot, uint32_t side)
{
    return slot_offset(slot) + PAGE + (uint64_t)(side % 2) * POSTED_SNAPSHOT_LIMIT;
}

static bool set_lock(int fd, short type, off_t byte)
{
    return !file_lock_bytes(fd, type, (struct byte_range){byte, 1});
}

uint32_t post_file_count_slots(const struct post_file *post_file)
{
    struct stat status;
    if (fstat(post_file->fd, &status) || status.st_size <= SLOTS_OFFSET)
        return 0;
    return (uint32_t)MIN(howmany(status.st_size - SLOTS_OFFSET, SLOT_SIZE), POST_FILE_SLOTS);
}

/* A slot is never used again, so that a killed rank's last post goes on being relayed. */
static int claim_slot(struct post_file *post_file)
{
    for (post_file->slot = post_file_count_slots(post_file); post_file->slot < POST_FILE_SLOTS;
         post_file->slot++)
        if (set_lock(post_file->fd, F_WRLCK, ROUND_LOCK + 1 + post_file->slot))
            return file_write(post_file->fd, "", 1, slot_offset(post_file->slot));
    return -EUSERS;
}

void post_file_open(struct post_file *post_file, int fd)
{
    *post_file = (struct post_file){.fd = fd};
    if (claim_slot(post_file))
        post_file->fd = -1;
}

static int write_checked(int fd, void *record, size_t size, uint64_t offset)
{
    checksum_set(record, size, offset);
    return file_write(fd, record, size, offset);
}

static bool read_checked(int fd, void *record, size_t size, uint64_t offset)
{
    char found[PAGE];
    for (int tries = 0; tries < READ_TRIES; tries++) {
        if (file_read(fd, found, size, offset) == (ssize_t)size &&
            checksum_holds(found, size, offset)) {
            memcpy(record, found, size);
            return true;
        }
    }
    return false;
}

int post_file_post(struct post_file *post_file, const struct state_file *state,
                   const struct buffer *snapshot)
{
    struct relay_post post = {
        .trace = state->header.trace,
        .heartbeat = state->heartbeat,
        .has_snapshot = snapshot,
        .snapshot_side = post_file->posted_side,
    };
    int error = 0;
    if (snapshot) {
        post.snapshot_size = (uint32_t)snapshot->size;
        post.snapshot_checksum = checksum(snapshot->data, snapshot->size, post.trace);
    }
    if (snapshot && post.snapshot_checksum != post_file->posted_checksum)
        error = file_write(post_file->fd, snapshot->data, snapshot->size,
                           snapshot_offset(post_file->slot, ++post.snapshot_side));
    if (!error)
        error = write_checked(post_file->fd, &post, sizeof(post), slot_offset(post_file->slot));
    if (!error) {
        post_file->posted_checksum = post.snapshot_checksum;
        post_file->posted_side = post.snapshot_side;
    }
    return error;
}

bool post_file_read_post(const struct post_file *post_file, uint32_t slot, struct relay_post *post)
{
    return read_checked(post_file->fd, post, sizeof(*post), slot_offset(slot));
}

bool post_file_read_snapshot(const struct post_file *post_file, uint32_t slot,
                             const struct relay_post *post, struct buffer *out)
{
    size_t size = MIN(post->snapshot_size, POSTED_SNAPSHOT_LIMIT);
    uint64_t offset = snapshot_offset(slot, post->snapshot_side);
    char *data = buffer_reserve(out, size);
    bool whole = data && file_read(post_file->fd, data, size, offset) == (ssize_t)size &&
                 checksum(data, size, post->trace) == post->snapshot_checksum;
    out->size += whole ? size : 0;
    return whole;
}

bool post_file_read_round(const struct post_file *post_file, struct relay_round *round)
{
    return read_checked(post_file->fd, round, sizeof(*round), 0);
}

bool post_file_begin_round(const struct post_file *post_file)
{
    return set_lock(post_file->fd, F_WRLCK, ROUND_LOCK);
}

void post_file_end_round(const struct post_file *post_file)
{
    set_lock(post_file->fd, F_UNLCK, ROUND_LOCK);
}

int post_file_write_round(const struct post_file *post_file, struct relay_round *round)
{
    return write_checked(post_file->fd, round, sizeof(*round), 0);
}

void post_file_read_relayed(const struct post_file *post_file, char *beats, size_t size)
{
    memset(beats, 0, size);
    file_read(post_file->fd, beats, size, RELAYED_OFFSET);
}

int post_file_write_relayed(const struct post_file *post_file, const char *beats, size_t size)
{
    return file_write(post_file->fd, beats, size, RELAYED_OFFSET);
}
