#include "store/stored_file.h"

#include <assert.h>

#include "store/checksum.h"
#include "store/part.h"
#include "store/run_folder.h"

#define FIRST_PIECE UINT64_C(2048)
#define TABLE_SIZE (PART_PREFIX + sizeof(struct piece_table))

static const struct table_range {
    uint32_t first, count;
} tables_of[FILE_KIND_COUNT] = {
    [FILE_LOG] = {0, 2},
    [FILE_DUMPS] = {2, 2},
    [FILE_STACKS] = {4, 2},
    [FILE_CRASH] = {6, 1},
};

static_assert(SLOT_TABLES + 7 * TABLE_SIZE == RANK_SLOT_SIZE, "the tables end the slot");
static_assert(SLOT_TABLES % TABLE_SIZE == 0 && 512 % TABLE_SIZE == 0, "each is within a sector");

static bool is_own(const struct rank_store *store, enum file_kind kind)
{
    return !store->slot.host || (kind == FILE_LOG && store->slot.has_own_logs);
}

static struct run_file own_file(const struct rank_store *store, enum file_kind kind,
                                uint32_t segment)
{
    return (struct run_file){kind, store->slot.rank, segment, false};
}

/* Of the table that the file with this `number` has. */
static uint64_t table_offset(const struct rank_store *store, enum file_kind kind, uint32_t number)
{
    uint32_t table = tables_of[kind].first + number % tables_of[kind].count;
    return rank_slot_offset(store->slot) + SLOT_TABLES + table * TABLE_SIZE;
}

/* One that was never written is zeros. */
static int read_table(int fd, uint64_t offset, struct piece_table *table)
{
    char stored[TABLE_SIZE];
    for (int reads = 0;;) {
        ssize_t count = fd < 0 ? fd : file_read(fd, stored, sizeof(stored), offset);
        int error = part_decode(stored, (size_t)MAX(count, 0), (struct part_place){0}, table,
                                sizeof(*table), offset);
        if (error != -EBADMSG || !checksum_may_be_torn(&reads))
            return error == -ENOENT ? (int)MIN(count, 0) : error;
    }
}

static int write_table(struct stored_file *file)
{
    char stored[TABLE_SIZE];
    part_store(stored, 0, &file->table, sizeof(file->table), file->table_offset);
    int error = file_write(file->fd, stored, sizeof(stored), file->table_offset);
    file->is_table_unwritten = error;
    return error;
}

/* Sets the table and its place to those of the newest file of its kind, if there is one. */
static int find_newest(struct stored_file *file, struct rank_store *store, enum file_kind kind)
{
    int failure = -ENOENT;
    for (uint32_t side = 0; side < tables_of[kind].count; side++) {
        struct piece_table table;
        uint64_t offset = table_offset(store, kind, side);
        failure = read_table(rank_store_fd(store), offset, &table) ?: failure;
        if (table.number > file->table.number) {
            file->table = table;
            file->table_offset = offset;
        }
    }
    return file->table.number ? 0 : failure;
}

static int find_log(struct stored_file *file, struct rank_store *store, uint32_t segment)
{
    file->table_offset = table_offset(store, FILE_LOG, segment + 1);
    return read_table(rank_store_fd(store), file->table_offset, &file->table)
               ?: file->table.number == segment + 1 ? 0
                                                    : -ENOENT;
}

/* The offset in a stored file at which a piece begins, which is also the size of those before. */
static uint64_t piece_start(uint32_t piece)
{
    return FIRST_PIECE * ((UINT64_C(1) << piece) - 1);
}

static uint32_t count_pieces(const struct piece_table *table)
{
    uint32_t count = 0;
    while (count < PIECE_LIMIT && table->units[count])
        count++;
    return count;
}

/* Finds `offset` in the host's file. Returns how many bytes follow it there, or 0 past the end. */
static uint64_t locate(const struct piece_table *table, uint64_t offset, uint64_t *place)
{
    for (uint32_t piece = 0; piece < PIECE_LIMIT && table->units[piece]; piece++) {
        if (offset >= piece_start(piece + 1))
            continue;
        *place = (uint64_t)table->units[piece] * HOST_FILE_UNIT + offset - piece_start(piece);
        return piece_start(piece + 1) - offset;
    }
    return 0;
}

/* Less than the table says, if the host's file has been cut short. */
static uint64_t size_within(const struct piece_table *table, const struct stat *host_file)
{
    uint64_t size = 0, end = (uint64_t)host_file->st_size;
    for (uint64_t place, length; (length = locate(table, size, &place)); size += length)
        if (place + length > end)
            return MIN(size + end - MIN(place, end), table->size);
    return MIN(size, table->size);
}

static int duplicate(int fd)
{
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    return copy < 0 ? -errno : copy;
}

/* A writer opens the file anew, as a network filesystem tells each opener once of a lost write. */
static int open_host_file(struct rank_store *store)
{
    return store->flags == O_RDONLY ? duplicate(store->fd) : rank_store_open_again(store);
}

int stored_file_open(struct stored_file *file, struct rank_store *store, enum file_kind kind,
                     uint32_t segment, struct stat *status)
{
    *file = (struct stored_file){.fd = store->run, .store = store, .is_log = kind == FILE_LOG};
    if (store->run < 0)
        return store->run;
    if (is_own(store, kind)) {
        file->fd = run_file_open(store->run, own_file(store, kind, segment), store->flags, status);
        return MIN(file->fd, 0);
    }
    int error = file->is_log ? find_log(file, store, segment) : find_newest(file, store, kind);
    file->fd = error ?: open_host_file(store);
    if (file->fd >= 0 && status) {
        *status = store->status;
        status->st_size = (off_t)size_within(&file->table, status);
    }
    return MIN(file->fd, 0);
}

void stored_file_close(struct stored_file *file)
{
    file_close(&file->fd);
}

int stored_file_copy(struct stored_file *copy, const struct stored_file *file)
{
    struct piece_table grown;
    *copy = *file;
    copy->fd = duplicate(file->fd);
    if (file->table_offset && !read_table(file->fd, file->table_offset, &grown) &&
        grown.number == file->table.number)
        copy->table = grown;
    return MIN(copy->fd, 0);
}

int stored_file_reopen_log(struct stored_file *log, uint32_t segment)
{
    struct rank_store *store = log->store;
    int fd = log->table_offset
                 ? rank_store_open_again(store)
                 : run_file_open(store->run, own_file(store, FILE_LOG, segment), O_RDWR, NULL);
    if (fd < 0)
        return fd;
    close(log->fd);
    log->fd = fd;
    return log->table_offset ? write_table(log) : 0;
}

ssize_t stored_file_read(const struct stored_file *file, void *data, size_t size, uint64_t offset)
{
    if (!file->table_offset)
        return file_read(file->fd, data, size, offset);
    size = MIN(size, file->table.size - MIN(offset, file->table.size));
    size_t done = 0;
    for (uint64_t place, length;
         done < size && (length = locate(&file->table, offset + done, &place));) {
        length = MIN(length, size - done);
        ssize_t count = file_read(file->fd, (char *)data + done, length, place);
        if (count < 0)
            return count;
        done += (size_t)count;
        if ((uint64_t)count < length)
            break;
    }
    return (ssize_t)done;
}

/* The new pieces are taken at once, and lie one after another. */
static int make_room(struct stored_file *file, uint64_t size)
{
    uint32_t had = count_pieces(&file->table), needed = had, unit;
    while (needed <= PIECE_LIMIT && piece_start(needed) < size)
        needed++;
    if (needed == had || needed > PIECE_LIMIT)
        return needed == had ? 0 : -EFBIG;
    int error = host_file_take_room(file->fd, &file->store->share,
                                    piece_start(needed) - piece_start(had), &unit);
    for (uint32_t piece = had; !error && piece < needed; piece++)
        file->table.units[piece] =
            unit + (uint32_t)((piece_start(piece) - piece_start(had)) / HOST_FILE_UNIT);
    file->is_table_unwritten |= !error;
    return error;
}

int stored_file_write(struct stored_file *file, const void *data, size_t size, uint64_t offset)
{
    if (!file->table_offset)
        return file_write_within_limit(file->fd, data, size, offset);
    int error = make_room(file, offset + size);
    if (!error && file->is_log && file->is_table_unwritten) {
        file->table.size = piece_start(count_pieces(&file->table));
        error = write_table(file);
    }
    for (uint64_t done = 0, place = 0, length; !error && done < size; done += length) {
        length = MIN(locate(&file->table, offset + done, &place), size - done);
        error = file_write_within_limit(file->fd, (const char *)data + done, length, place);
    }
    return error;
}

/* A header lies within the first piece. */
static uint64_t header_place(const struct stored_file *file)
{
    return (uint64_t)file->table.units[0] * HOST_FILE_UNIT;
}

int stored_file_read_header(const struct stored_file *file, enum file_kind kind,
                            struct header *header)
{
    return header_read_at(file->fd, header_place(file), kind, header);
}

bool stored_file_is_gone(const struct stored_file *file)
{
    return header_is_gone(file->fd, header_place(file));
}

int64_t stored_file_size(const struct stored_file *file)
{
    struct stat status;
    if (fstat(file->fd, &status))
        return -errno;
    return file->table_offset ? (int64_t)size_within(&file->table, &status) : status.st_size;
}

/* Takes over the pieces of the file that had the table before. A damaged table's are lost. */
static int begin_in_host_file(struct stored_file *file, struct header header)
{
    struct stored_file newest = CLOSED_FILE;
    if (!file->is_log)
        find_newest(&newest, file->store, header.kind);
    uint32_t number = (file->is_log ? header.segment : newest.table.number) + 1;
    file->table_offset = table_offset(file->store, header.kind, number);
    file->fd = rank_store_open_again(file->store);
    int error = read_table(file->fd, file->table_offset, &file->table);
    file->table.number = number;
    file->is_table_unwritten = true;
    return error == -EBADMSG ? 0 : error;
}

int stored_file_create(struct stored_file *file, struct rank_store *store, struct header header,
                       const struct buffer *blocks)
{
    *file = (struct stored_file){.fd = -1, .store = store, .is_log = header.kind == FILE_LOG};
    int error = buffer_error(blocks);
    if (!error && is_own(store, header.kind)) {
        file->fd = run_file_open(store->run, own_file(store, header.kind, header.segment),
                                 O_RDWR | O_CREAT | O_TRUNC, NULL);
        error = MIN(file->fd, 0);
    } else if (!error) {
        error = begin_in_host_file(file, header);
    }
    error = error ?: stored_file_write(file, blocks->data, blocks->size, sizeof(header))
                ?: header_commit_at(file->fd, header_place(file), header);
    if (error)
        stored_file_close(file);
    return error;
}

/* Other hosts must have the bytes before the table that shows them. */
static int commit_and_close(struct stored_file *file, uint64_t size)
{
    bool is_shared = file->store->share.is_shared;
    file->table.size = size;
    int error = (is_shared ? file_sync(file->fd) : 0) ?: write_table(file);
    if (!error && is_shared)
        error = file_sync(file->fd);
    stored_file_close(file);
    return error;
}

int stored_file_replace(struct rank_store *store, struct header header, const struct buffer *blocks)
{
    struct stored_file file;
    return stored_file_create(&file, store, header, blocks)
               ?: commit_and_close(&file, sizeof(header) + blocks->size);
}

int stored_file_append(struct rank_store *store, enum file_kind kind, const struct buffer *blocks,
                       uint64_t size)
{
    struct stored_file file = CLOSED_FILE;
    int error = buffer_error(blocks) ?: stored_file_open(&file, store, kind, 0, NULL);
    if (error == -EBADMSG || (!error && stored_file_size(&file) < (int64_t)size))
        error = -ENOENT;
    error = error ?: stored_file_write(&file, blocks->data, blocks->size, size)
                ?: commit_and_close(&file, size + blocks->size);
    stored_file_close(&file);
    return error;
}

void stored_file_remove(struct rank_store *store, enum file_kind kind, uint32_t segment)
{
    struct stored_file file = CLOSED_FILE;
    if (is_own(store, kind)) {
        run_file_remove(store->run, own_file(store, kind, segment));
    } else if (!stored_file_open(&file, store, kind, segment, NULL)) {
        file.table.number = 0;
        write_table(&file);
    }
    stored_file_close(&file);
}

bool stored_file_was_never_in(const char *slot, enum file_kind kind)
{
    static const char unwritten[2 * TABLE_SIZE];
    return !memcmp(slot + SLOT_TABLES + tables_of[kind].first * TABLE_SIZE, unwritten,
                   tables_of[kind].count * TABLE_SIZE);
}

uint64_t stored_file_version(struct rank_store *store, enum file_kind kind)
{
    struct stored_file file = CLOSED_FILE;
    struct stat status;
    if (!is_own(store, kind))
        return find_newest(&file, store, kind) ? 0 : file.table.checksum | 1;
    if (stored_file_open(&file, store, kind, 0, &status))
        return 0;
    stored_file_close(&file);
    struct stamp stamp = stamp_of(&status);
    return checksum(&stamp, sizeof(stamp), 0) | 1;
}

static bool has_log(struct rank_store *store, uint32_t segment)
{
    return !faccessat(store->run, run_file_name(own_file(store, FILE_LOG, segment)).text, F_OK, 0);
}

uint32_t stored_file_last_segment(struct rank_store *store)
{
    struct stored_file file = CLOSED_FILE;
    if (!is_own(store, FILE_LOG))
        return find_newest(&file, store, FILE_LOG) ? 0 : file.table.number - 1;
    return has_log(store, 0) ? has_log(store, 1)
                             : run_folder_last_segment(store->run, store->slot.rank);
}
