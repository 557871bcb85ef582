#include "store/crash.h"

#include "store/part.h"
#include "store/stored_file.h"

#define FILE_SIZE_LIMIT (8 << 10)

int crash_write(struct rank_store *store, struct header header, struct crash crash)
{
    char stored[PART_PREFIX + sizeof(crash)];
    header.kind = FILE_CRASH;
    part_store(stored, 0, &crash, sizeof(crash), header.trace);
    return stored_file_replace(store, header, &(struct buffer){stored, .size = sizeof(stored)});
}

static int read_file(const struct stored_file *file, struct crash *crash)
{
    struct header header;
    char stored[FILE_SIZE_LIMIT];
    ssize_t count = stored_file_read_header(file, FILE_CRASH, &header)
                        ?: stored_file_read(file, stored, sizeof(stored), sizeof(header));
    return count < 0 ? (int)count
                     : part_decode(stored, (size_t)count, (struct part_place){0}, crash,
                                   sizeof(*crash), header.trace);
}

int crash_read(struct rank_store *store, struct crash *crash)
{
    struct stored_file file;
    *crash = (struct crash){0};
    int error = stored_file_open(&file, store, FILE_CRASH, 0, NULL) ?: read_file(&file, crash);
    crash->text[sizeof(crash->text) - 1] = '\0';
    stored_file_close(&file);
    return error;
}

void crash_remove(struct rank_store *store)
{
    stored_file_remove(store, FILE_CRASH, 0);
}
