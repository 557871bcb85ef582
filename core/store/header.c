#include "store/header.h"

#include <stdio.h>
#include <unistd.h>

#include "base/file.h"
#include "store/checksum.h"

#define CHECKED_SIZE (sizeof(struct header) - offsetof(struct header, checksum))

/* The line ending shows up a transfer in text mode. */
static const char magic[8] = {'r', 'a', 'n', 'k', 'f', 's', '\r', '\n'};

struct header header_finished(struct header header)
{
    header.version = FORMAT_VERSION;
    checksum_set((char *)&header + sizeof(magic), CHECKED_SIZE, 0);
    memcpy(header.magic, magic, sizeof(magic));
    return header;
}

int header_commit_at(int fd, uint64_t offset, struct header header)
{
    header = header_finished(header);
    memset(header.magic, 0, sizeof(magic));
    return file_write(fd, &header, sizeof(header), offset) ?: file_sync(fd) ?: file_write(fd, magic, sizeof(magic), offset);
}

int header_check(const struct header *header, enum file_kind kind)
{
    /* A short write can leave the magic half made, with zeros after it. */
    size_t written = strnlen(header->magic, sizeof(magic));
    if (memcmp(header->magic, magic, written))
        return -EBADMSG;
    if (written < sizeof(magic))
        return header->magic[sizeof(magic) - 1] ? -EBADMSG : -EAGAIN;
    if (header->version > FORMAT_VERSION)
        return -EPROTONOSUPPORT;
    if (!checksum_holds((const char *)header + sizeof(magic), CHECKED_SIZE, 0))
        return -EBADMSG;
    return header->kind == kind ? 0 : -EBADMSG;
}

int header_read_at(int fd, uint64_t offset, enum file_kind kind, struct header *header)
{
    *header = (struct header){0};
    ssize_t count = file_read(fd, header, sizeof(*header), offset);
    return count < 0 ? (int)count : header_check(header, kind);
}

bool header_is_recognized(const struct header *header)
{
    return !memcmp(header->magic, magic, sizeof(magic)) ||
           checksum_holds((const char *)header + sizeof(magic), CHECKED_SIZE, 0);
}

bool header_is_gone(int fd, uint64_t offset)
{
    struct stat status;
    char first = 0;
    return (file_read(fd, &first, 1, offset) >= 0 && first != *magic) ||
           (!fstat(fd, &status) && status.st_nlink == 0);
}

void header_explain(char *note, size_t size, const char *name, int error, uint32_t version)
{
    if (error == -EPROTONOSUPPORT)
        snprintf(note, size, "%s has format version %u, and this rankfs reads up to %d: upgrade it",
                 name, version, FORMAT_VERSION);
    else if (error == -EBADMSG)
        snprintf(note, size, "%s is damaged", name);
    else if (error == -ENOTUNIQ)
        snprintf(note, size, "several traces claim to be this rank");
    else if (error == -EAGAIN)
        snprintf(note, size, "%s has no header", name);
    else if (error == -EINVAL || error == -ELOOP)
        snprintf(note, size, "%s is not a regular file", name);
    else
        snprintf(note, size, "%s: %s", name, strerror(-error));
}
