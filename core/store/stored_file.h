/*
 * One of a rank's files: a segment of its log, its dumps, its stacks or its crash.
 *
 * It is either a file of its own, or pieces of its host's file that a table in the rank's slot
 * lists. Each piece is twice the size of the one before. Most kinds have two tables, which a file
 * and its successor take in turn: the pieces are used again, and a writer may die at any moment.
 */
#pragma once

#include "base/buffer.h"
#include "store/rank_store.h"

#define PIECE_LIMIT 25
#define SLOT_TABLES 1152 /* the offset of the tables in a slot */

/* A part: see part.h. */
struct piece_table {
    uint64_t checksum;
    uint64_t size;   /* of the file; for a log, whose blocks show its end, of all its pieces */
    uint32_t number; /* one more than a log's segment, or a count of replacements; 0 if removed */
    uint32_t units[PIECE_LIMIT];
};

struct stored_file {
    int fd;                /* negative while it is closed */
    uint64_t table_offset; /* in the host's file; 0 for a file of its own */
    struct piece_table table;

    /* Of a writer. */
    struct rank_store *store;
    bool is_log, is_table_unwritten;
};

#define CLOSED_FILE ((struct stored_file){.fd = -1})
#define WHOLE_FILE(fd_) (&(struct stored_file){.fd = (fd_)})

/*
 * Opens it as the store was opened. `segment` is for a FILE_LOG. `status` may be NULL; it is that
 * of the real file but for the size. On failure `file->fd` is the error too.
 */
int stored_file_open(struct stored_file *file, struct rank_store *store, enum file_kind kind,
                     uint32_t segment, struct stat *status);
void stored_file_close(struct stored_file *file);

/* Opens for a reader what `file` has open, even if that has been deleted. */
int stored_file_copy(struct stored_file *copy, const struct stored_file *file);

/* Gives a writer's log a new descriptor, and has it write its table again. */
int stored_file_reopen_log(struct stored_file *log, uint32_t segment);

/* As file_read, file_write and header_read. */
ssize_t stored_file_read(const struct stored_file *file, void *data, size_t size, uint64_t offset);
int stored_file_write(struct stored_file *file, const void *data, size_t size, uint64_t offset);
int stored_file_read_header(const struct stored_file *file, enum file_kind kind,
                            struct header *header);

/* As header_is_gone. */
bool stored_file_is_gone(const struct stored_file *file);

/* The bytes that can be read, or a negative errno. A log in pieces may end in some of no use. */
int64_t stored_file_size(const struct stored_file *file);

/*
 * Makes the file that `header` describes, with `blocks` after that, and leaves it open. It takes
 * the place of the log that is two segments older, or of another kind's file.
 */
int stored_file_create(struct stored_file *file, struct rank_store *store, struct header header,
                       const struct buffer *blocks);

/* The same, and closes it. Other hosts then have all of it. */
int stored_file_replace(struct rank_store *store, struct header header,
                        const struct buffer *blocks);

/* Adds to a file that is no log and has `size` bytes. It is -ENOENT if it has not. */
int stored_file_append(struct rank_store *store, enum file_kind kind, const struct buffer *blocks,
                       uint64_t size);

void stored_file_remove(struct rank_store *store, enum file_kind kind, uint32_t segment);

/* Whether the RANK_SLOT_SIZE bytes of a slot show that it has never had a file of this kind. */
bool stored_file_was_never_in(const char *slot, enum file_kind kind);

/* Changes whenever a file that is no log does, and is 0 while there is none. */
uint64_t stored_file_version(struct rank_store *store, enum file_kind kind);

/* The highest number that any of the rank's logs has, for a rank whose state does not tell. */
uint32_t stored_file_last_segment(struct rank_store *store);
