#include "store/manifest.h"

#include "base/file.h"
#include "store/part.h"
#include "store/run_folder.h"

#define FILE_SIZE_LIMIT (64 << 10)

static struct part_place place_in(uint32_t version)
{
    return (struct part_place){sizeof(struct header), version == 1 ? 40 : 0};
}

void manifest_keep_settings(struct manifest *manifest, struct settings kept)
{
    manifest->trace_level = (int32_t)kept.trace_level;
    manifest->progress_timeout = kept.progress_timeout;
    manifest->record = kept.record + 1;
    manifest->abort_after = kept.abort_after + 1;
    manifest->abort_busy_after = kept.abort_busy_after + 1;
}

struct settings manifest_kept_settings(const struct manifest *manifest)
{
    return (struct settings){
        .trace_level = manifest->trace_level,
        .progress_timeout = manifest->progress_timeout,
        .record = MAX(manifest->record, 0) - 1,
        .abort_after = MAX(manifest->abort_after, 0) - 1,
        .abort_busy_after = MAX(manifest->abort_busy_after, 0) - 1,
    };
}

int manifest_write(int run, struct manifest manifest)
{
    int fd = run_file_open(run, RUN_FILE(FILE_MANIFEST), O_WRONLY | O_CREAT | O_EXCL, NULL);
    int error =
        fd < 0 ? fd : part_write(fd, place_in(FORMAT_VERSION), &manifest, sizeof(manifest), 0);
    if (!error)
        error = header_commit(fd, (struct header){.kind = FILE_MANIFEST});
    if (!error)
        error = file_sync(fd);
    file_close(&fd);
    return error;
}

static int decode(const struct buffer *file, struct manifest *manifest)
{
    struct header header;
    struct manifest found;
    part_copy(&header, sizeof(header), file->size ? file->data : "", file->size);
    int error = header_check(&header, FILE_MANIFEST);
    if (error)
        return error;
    if (part_decode(file->data, file->size, place_in(header.version), &found, sizeof(found), 0) ||
        found.size < 0 || found.size > RANK_LIMIT || found.restarts < 0 ||
        found.restarts > RANK_LIMIT)
        return -EBADMSG;
    found.command[sizeof(found.command) - 1] = '\0';
    found.own[sizeof(found.own) - 1] = '\0';
    *manifest = found;
    return 0;
}

int manifest_read(int source, const char *name, struct manifest *manifest)
{
    struct buffer file = {0};
    int run = file_open(source, name, O_RDONLY | O_DIRECTORY, NULL);
    if (run < 0)
        return run == -ENOTDIR || run == -ELOOP ? -ENOENT : run;
    int fd = run_file_open(run, RUN_FILE(FILE_MANIFEST), O_RDONLY, NULL);
    int error = fd < 0 ? fd : file_read_rest(fd, 0, FILE_SIZE_LIMIT, &file);
    file_close(&fd);
    close(run);
    if (!error)
        error = decode(&file, manifest);
    buffer_free(&file);
    return error == -EFBIG ? -EBADMSG : error;
}
