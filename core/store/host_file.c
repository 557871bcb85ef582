#include "store/host_file.h"

#include <assert.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/file.h"
#include "store/checksum.h"

/* Set aside for each rank, so that a job which hangs on a full disk can still be diagnosed. */
#define RESERVE (32 << 10)

#define SIZE_LIMIT ((uint64_t)UINT32_MAX * HOST_FILE_UNIT)

/* What a locked byte stands for begins at these. Lower bytes are for the file's other uses. */
#define ENTRY_LOCKS (INT64_C(1) << 50)
#define RANK_LOCKS (INT64_C(2) << 50)
#define ROOM_LOCKS (INT64_C(3) << 50)

/* For so long a process waits while the last writer before it trims the file. */
#define TRIM_PATIENCE SECOND

struct stored_entry {
    uint32_t checksum;
    uint8_t state, is_provisional, has_own_logs, unused;
    int32_t rank;
    uint32_t unit;
};

struct host_file_head {
    struct header header;
    struct stored_entry entries[HOST_FILE_ENTRIES];
};

static_assert(sizeof(struct host_file_head) % HOST_FILE_UNIT == 0, "room follows it");

static uint64_t entry_offset(uint32_t number)
{
    return offsetof(struct host_file_head, entries) + number * sizeof(struct stored_entry);
}

static uint32_t entry_checksum(const struct stored_entry *entry, uint32_t number)
{
    return (uint32_t)checksum(&entry->state, sizeof(*entry) - sizeof(entry->checksum), number);
}

static bool is_free(const struct stored_entry *entry)
{
    return !memcmp(entry, &(struct stored_entry){0}, sizeof(*entry));
}

/* Reads it again while it does not pass. */
static bool is_sound(int fd, struct stored_entry *entry, uint32_t number)
{
    for (int reads = 0; entry->checksum != entry_checksum(entry, number);)
        if (!checksum_may_be_torn(&reads) ||
            file_read(fd, entry, sizeof(*entry), entry_offset(number)) < 0)
            return false;
    return entry->state != SLOT_FREE && entry->state <= SLOT_VOID && entry->rank >= 0 &&
           entry->rank < RANK_LIMIT && entry->unit;
}

static int read_head(int fd, struct host_file_head *head)
{
    ssize_t count = fd < 0 ? fd : file_read(fd, head, sizeof(*head), 0);
    size_t size = (size_t)MAX(count, 0);
    memset((char *)head + size, 0, sizeof(*head) - size);
    if (count < 0)
        return (int)count;
    return size && size < sizeof(*head) ? -EBADMSG : 0;
}

/* Damage to the header alone harms nobody, as each slot has a header of its own. */
int host_file_visit(int fd, uint64_t host, slot_visitor *visit, void *context)
{
    struct host_file_head head;
    int error = read_head(fd, &head), result = 0;
    bool is_damaged = error && error != -ENOENT;
    for (uint16_t number = 0; number < HOST_FILE_ENTRIES && !result; number++) {
        struct stored_entry *entry = &head.entries[number];
        if (is_free(entry))
            continue;
        if (!is_sound(fd, entry, number))
            is_damaged = true;
        else if (entry->state != SLOT_VOID)
            result = visit((struct rank_slot){host, entry->unit, entry->rank, number, entry->state,
                                              entry->is_provisional, entry->has_own_logs},
                           context);
    }
    if (!result && is_damaged)
        result = visit((struct rank_slot){host, .rank = -1, .state = SLOT_DAMAGED}, context);
    return result;
}

static int set_lock(const struct host_file_share *share, short type, int64_t start, uint64_t size)
{
    return share->locks < 0 ? 0
                            : file_lock_bytes(share->locks, type, (struct byte_range){start, size});
}

bool host_file_can_lock(int fd)
{
    return file_find_lock(fd, &(struct byte_range){ENTRY_LOCKS, 1}) >= 0;
}

int host_file_lock_rank(const struct host_file_share *share, struct rank_slot slot)
{
    int error =
        set_lock(share, F_WRLCK, RANK_LOCKS + 2 * (int64_t)slot.rank + slot.is_provisional, 1);
    return error == -EAGAIN ? -EEXIST : error;
}

/* Whoever had the lock before may have written the entry since `head` was read, and ended. */
static int take_entry(int fd, const struct host_file_share *share, uint16_t *number)
{
    struct host_file_head head;
    int error = read_head(fd, &head);
    for (*number = 0; !error && *number < HOST_FILE_ENTRIES; ++*number) {
        struct stored_entry *entry = &head.entries[*number];
        if (!is_free(entry) || set_lock(share, F_WRLCK, ENTRY_LOCKS + *number, 1))
            continue;
        ssize_t count = file_read(fd, entry, sizeof(*entry), entry_offset(*number));
        error = (int)MIN(count, 0);
        if (!error && is_free(entry))
            return 0;
    }
    return error && error != -EBADMSG ? error : -EUSERS;
}

int host_file_claim(int fd, struct host_file_share *share, struct rank_slot *slot)
{
    int error = take_entry(fd, share, &slot->entry)
                    ?: host_file_take_room(fd, share, RANK_SLOT_SIZE, &slot->unit);
    if (error)
        return error;
    if (!share->is_shared)
        fallocate(fd, FALLOC_FL_KEEP_SIZE, sizeof(struct host_file_head),
                  (off_t)(slot->entry + 1) * RESERVE);
    slot->state = SLOT_CLAIMED;
    return host_file_write_entry(fd, *slot);
}

/* Several processes may write the header at once, so it is one write of the same bytes. */
int host_file_write_entry(int fd, struct rank_slot slot)
{
    struct header header;
    int error = 0;
    if (slot.state != SLOT_VOID && header_read(fd, FILE_RANKS, &header) == -EAGAIN) {
        header = header_finished((struct header){.kind = FILE_RANKS, .trace = slot.host});
        error = file_write(fd, &header, sizeof(header), 0);
    }
    struct stored_entry entry = {
        .state = slot.state,
        .is_provisional = slot.is_provisional,
        .has_own_logs = slot.has_own_logs,
        .rank = slot.rank,
        .unit = slot.unit,
    };
    entry.checksum = entry_checksum(&entry, slot.entry);
    return error ?: file_write(fd, &entry, sizeof(entry), entry_offset(slot.entry));
}

static int move_past_end(int fd, uint64_t *start)
{
    struct stat status;
    if (fstat(fd, &status))
        return -errno;
    *start = MAX(*start, roundup((uint64_t)status.st_size, HOST_FILE_UNIT));
    return 0;
}

/* Returns false if the lock that is in the way has no end. */
static bool move_past_lock(const struct host_file_share *share, uint64_t *start, uint64_t size)
{
    struct byte_range lock = {ROOM_LOCKS + (int64_t)*start, size};
    int found = file_find_lock(share->locks, &lock);
    if (found > 0 && lock.size)
        *start = roundup((uint64_t)(lock.start - ROOM_LOCKS) + lock.size, HOST_FILE_UNIT);
    return found >= 0 && lock.size;
}

/* Room is free if it is past the file's end while its lock is held. */
static int lock_free_room(int fd, const struct host_file_share *share, uint64_t *start,
                          uint64_t size)
{
    for (int64_t deadline = time_now(CLOCK_MONOTONIC) + TRIM_PATIENCE;;) {
        int error = move_past_end(fd, start);
        uint64_t tried = *start;
        if (!error && tried + size > SIZE_LIMIT)
            return -EFBIG;
        error = error ?: set_lock(share, F_WRLCK, ROOM_LOCKS + (int64_t)tried, size) ?: move_past_end(fd, start);
        if (error ? error != -EAGAIN : *start == tried)
            return error;
        if (!error)
            set_lock(share, F_UNLCK, ROOM_LOCKS + (int64_t)tried, size);
        else if (move_past_lock(share, start, size))
            continue;
        else if (time_now(CLOCK_MONOTONIC) < deadline)
            nanosleep(&(struct timespec){.tv_nsec = MILLISECOND}, NULL);
        else
            return -EBUSY;
    }
}

/*
 * A network filesystem may yet lose a write that it has accepted, and the file's new size with it.
 */
int host_file_take_room(int fd, struct host_file_share *share, uint64_t size, uint32_t *unit)
{
    uint64_t start = MAX(share->end, sizeof(struct host_file_head));
    size = roundup(size, HOST_FILE_UNIT);
    int error = lock_free_room(fd, share, &start, size);
    if (error)
        return error;
    error = file_write_within_limit(fd, "", 1, start + size - 1);
    if (!error && share->is_shared)
        error = file_sync(fd);
    if (error) {
        set_lock(share, F_UNLCK, ROOM_LOCKS + (int64_t)start, size);
        return error;
    }
    share->end = start + size;
    *unit = (uint32_t)(start / HOST_FILE_UNIT);
    return 0;
}

/* Cutting a file at its own size frees what lies beyond. It does no harm if that fails. */
void host_file_trim(int fd, const struct host_file_share *share)
{
    struct stat status;
    if (share->is_shared || share->locks < 0 || set_lock(share, F_WRLCK, ROOM_LOCKS, 0))
        return;
    int unused __attribute__((unused)) = fstat(fd, &status) || ftruncate(fd, status.st_size);
    set_lock(share, F_UNLCK, ROOM_LOCKS, 0);
}
