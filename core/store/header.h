/* The 64 bytes that begin each of rankfs's binary files. */
#pragma once

#include "base/common.h"

#define FORMAT_VERSION 3 /* what is written; every version from 1 up to it is read */

enum file_kind {
    FILE_MANIFEST = 1,
    FILE_STATE,
    FILE_LOG,
    FILE_SPOOL,
    FILE_DUMPS,
    FILE_CRASH,
    FILE_STACKS,
    FILE_NAMES,
    FILE_SAMPLES,
    FILE_RANKS,

    /* These have no header, so their numbers are not stored. */
    FILE_BEATS,
    FILE_CLAIM,
    FILE_CONTROL,
    FILE_LEASE,
    FILE_ENDED,
    FILE_TOLD,
    FILE_NEXT,
    FILE_KIND_COUNT
};

struct header {
    char magic[8]; /* zeros until the file is whole */
    uint64_t checksum;
    uint32_t version;
    uint32_t kind;
    uint64_t trace; /* a random number that all of one rank's files share */
    int32_t rank;
    uint32_t segment;     /* of a log */
    uint64_t first_event; /* of a log: how many events the segments before it held */
    uint64_t unused[2];
};

/* With its version, its checksum and its magic. */
struct header header_finished(struct header header);

/*
 * Finishes a new file whose first contents are in place: writes `header` without its magic, syncs,
 * and then writes the magic.
 */
int header_commit_at(int fd, uint64_t offset, struct header header);

static inline int header_commit(int fd, struct header header)
{
    return header_commit_at(fd, 0, header);
}

/*
 * Returns -EAGAIN if the file is not yet whole, -EPROTONOSUPPORT if `header->version` is from a
 * later release, or -EBADMSG if it is damaged or of another kind.
 */
int header_check(const struct header *header, enum file_kind kind);
int header_read_at(int fd, uint64_t offset, enum file_kind kind, struct header *header);

static inline int header_read(int fd, enum file_kind kind, struct header *header)
{
    return header_read_at(fd, 0, kind, header);
}

/* For a header that does not pass its check: whether its magic or its checksum shows it ours. */
bool header_is_recognized(const struct header *header);

/* For a file that had a header at `offset`: whether it has since been emptied, or deleted. */
bool header_is_gone(int fd, uint64_t offset);

/* Words for an error from reading the file `name`, whose header may have been the cause. */
void header_explain(char *note, size_t size, const char *name, int error, uint32_t version);
