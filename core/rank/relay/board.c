#include "rank/relay/board.h"

#include <assert.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/file.h"
#include "store/checksum.h"
#include "store/part.h"

/* The turn, the copy of the relayed heartbeats, and then the slots. Most of it is holes. */
#define PAGE 4096
#define RELAYED_OFFSET PAGE
#define SLOTS_OFFSET (RELAYED_OFFSET + BOARD_SLOTS * RELAYED_BEAT_SIZE)
#define SLOT_SIZE (PAGE + 2 * POSTED_SNAPSHOT_LIMIT)

#define TURN_LOCK 0 /* the byte that is locked for a turn; slot N is claimed by byte N + 1 */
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
    struct flock lock = {.l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
    return !fcntl(fd, F_OFD_SETLK, &lock);
}

uint32_t board_count_slots(const struct board *board)
{
    struct stat status;
    if (fstat(board->fd, &status) || status.st_size <= SLOTS_OFFSET)
        return 0;
    return (uint32_t)MIN(howmany(status.st_size - SLOTS_OFFSET, SLOT_SIZE), BOARD_SLOTS);
}

/* A slot is never used again, so that a killed rank's last post goes on being relayed. */
static int claim_slot(struct board *board)
{
    for (board->slot = board_count_slots(board); board->slot < BOARD_SLOTS; board->slot++)
        if (set_lock(board->fd, F_WRLCK, TURN_LOCK + 1 + board->slot))
            return file_write(board->fd, "", 1, slot_offset(board->slot));
    return -EUSERS;
}

int board_open(struct board *board, const char *path)
{
    struct stat status;
    *board = (struct board){
        .fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, S_IRUSR | S_IWUSR),
    };
    /* Anyone may make a file in the spool folder. The shared lock is for board_remove_if_unused. */
    bool usable = board->fd >= 0 && !fstat(board->fd, &status) && S_ISREG(status.st_mode) &&
                  status.st_uid == geteuid() && !flock(board->fd, LOCK_SH | LOCK_NB);
    int error = usable ? claim_slot(board) : -EPERM;
    if (error)
        file_close(&board->fd);
    return error;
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

int board_post(struct board *board, const struct state_file *state, const struct buffer *snapshot)
{
    struct post post = {
        .trace = state->header.trace,
        .heartbeat = state->heartbeat,
        .has_snapshot = snapshot,
        .snapshot_side = board->posted_side,
    };
    int error = 0;
    if (snapshot) {
        post.snapshot_size = (uint32_t)snapshot->size;
        post.snapshot_checksum = checksum(snapshot->data, snapshot->size, post.trace);
    }
    if (snapshot && post.snapshot_checksum != board->posted_checksum)
        error = file_write(board->fd, snapshot->data, snapshot->size,
                           snapshot_offset(board->slot, ++post.snapshot_side));
    if (!error)
        error = write_checked(board->fd, &post, sizeof(post), slot_offset(board->slot));
    if (!error) {
        board->posted_checksum = post.snapshot_checksum;
        board->posted_side = post.snapshot_side;
    }
    return error;
}

bool board_read_post(const struct board *board, uint32_t slot, struct post *post)
{
    return read_checked(board->fd, post, sizeof(*post), slot_offset(slot));
}

bool board_read_snapshot(const struct board *board, uint32_t slot, const struct post *post,
                         struct buffer *out)
{
    size_t size = MIN(post->snapshot_size, POSTED_SNAPSHOT_LIMIT);
    uint64_t offset = snapshot_offset(slot, post->snapshot_side);
    char *data = buffer_reserve(out, size);
    bool whole = data && file_read(board->fd, data, size, offset) == (ssize_t)size &&
                 checksum(data, size, post->trace) == post->snapshot_checksum;
    out->size += whole ? size : 0;
    return whole;
}

bool board_read_turn(const struct board *board, struct turn *turn)
{
    return read_checked(board->fd, turn, sizeof(*turn), 0);
}

bool board_begin_turn(const struct board *board)
{
    return set_lock(board->fd, F_WRLCK, TURN_LOCK);
}

void board_end_turn(const struct board *board)
{
    set_lock(board->fd, F_UNLCK, TURN_LOCK);
}

int board_write_turn(const struct board *board, struct turn *turn)
{
    return write_checked(board->fd, turn, sizeof(*turn), 0);
}

void board_read_relayed(const struct board *board, char *beats, size_t size)
{
    memset(beats, 0, size);
    file_read(board->fd, beats, size, RELAYED_OFFSET);
}

int board_write_relayed(const struct board *board, const char *beats, size_t size)
{
    return file_write(board->fd, beats, size, RELAYED_OFFSET);
}
