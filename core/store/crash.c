#include "store/crash.h"

#include "base/file.h"
#include "store/part.h"
#include "store/run_folder.h"
#include "store/state.h"

#define FILE_SIZE_LIMIT (64 << 10)

static const struct part_place place = {.offset = sizeof(struct header)};

int crash_write(int run, int rank, struct crash crash)
{
    struct header header;
    int fd = state_open(run, rank, O_RDONLY, NULL);
    int error = fd < 0 ? fd : header_read(fd, FILE_STATE, &header);
    file_close(&fd);
    if (error)
        return error;
    header.kind = FILE_CRASH;
    fd = run_file_open(run, RANK_FILE(FILE_CRASH, rank), O_WRONLY | O_CREAT, NULL);
    error = fd < 0 ? fd : part_write(fd, place, &crash, sizeof(crash), header.trace);
    if (!error)
        error = header_commit(fd, header);
    file_close(&fd);
    return error;
}

static int decode(const struct buffer *file, struct crash *crash)
{
    struct header header;
    part_copy(&header, sizeof(header), file->size ? file->data : "", file->size);
    return header_check(&header, FILE_CRASH)
               ?: part_decode(file->data, file->size, place, crash, sizeof(*crash), header.trace);
}

int crash_read(int run, int rank, struct crash *crash)
{
    struct buffer file = {0};
    *crash = (struct crash){0};
    int fd = run_file_open(run, RANK_FILE(FILE_CRASH, rank), O_RDONLY, NULL);
    int error = fd < 0 ? fd : file_read_rest(fd, 0, FILE_SIZE_LIMIT, &file);
    if (!error)
        error = decode(&file, crash);
    crash->text[sizeof(crash->text) - 1] = '\0';
    file_close(&fd);
    buffer_free(&file);
    return error;
}

void crash_remove(int run, int rank)
{
    run_file_remove(run, RANK_FILE(FILE_CRASH, rank));
}
