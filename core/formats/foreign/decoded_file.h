/*
 * A decoded file is the lines of one of another tool's files. It follows the file as it grows, and
 * notices when it is rewritten.
 *
 * The lines are in the cache, a chunk at a time. A chunk that the cache has lost is decoded again,
 * and must come out the same. No descriptor is kept between calls. The caller keeps calls on one
 * decoded file from overlapping.
 */
#pragma once

#include "base/file.h"
#include "formats/foreign/cache.h"
#include "formats/foreign/reader.h"

/* What all of a source's decoded files share. */
struct decoding_context {
    int dir;
    struct cache *cache;
};

/* What the last look at the file found. */
struct decoded_summary {
    uint64_t size; /* of its lines */
    uint64_t events;
    uint64_t skipped;
    uint64_t repaired;
    int64_t job_size;
    int64_t first_time; /* of its events, in file order; or 0 */
    int64_t last_time;
    bool has_collectives;
    int pid;
    enum rank_state state;
    char *host; /* or NULL */
    char *note; /* or NULL */
};

struct decoded_file {
    /* These never change. */
    const struct decoding_context *shared;
    const struct reader *reader;
    char *path;
    int rank;

    struct decoded_summary summary;
    struct stamp stamp;

    /* Not for callers. */
    uint64_t fingerprint;
    int64_t time_base;
    int64_t decoded_at;      /* when it was last decoded from its start, on the monotonic clock */
    bool verified;           /* it has not changed since, and any change will show in the stamp */
    bool failed;             /* the last look met an error that may pass */
    struct decoder *decoder; /* paused, or NULL */
    struct buffer chunks;
};

/* One reader's place. Zeroed at first. */
struct decoded_file_cursor {
    const struct decoded_file *decoded;
    uint64_t offset; /* of `text` in the decoded file */
    struct buffer text;
    struct decoder *decoder; /* for lost chunks */
    size_t next_chunk;       /* the one that `decoder` gives next */
};

int decoded_file_init(struct decoded_file *decoded, const struct decoding_context *shared,
                      const struct reader *reader, const char *path, int rank);
void decoded_file_free(struct decoded_file *decoded);

/*
 * Catches up with the file. Returns -ESTALE if the lines so far are no longer the start of the
 * file's. They can then still be read, but it must not be updated again. What is wrong with the
 * file is no error here: it goes into the summary. If `hasty`, it decodes only a little.
 */
int decoded_file_update(struct decoded_file *decoded, bool hasty);

/* Makes the cursor's text include the byte at `offset`, which is below the summary's size. */
int decoded_file_seek(struct decoded_file *decoded, struct decoded_file_cursor *cursor,
                      uint64_t offset);
void decoded_file_cursor_free(struct decoded_file_cursor *cursor);

/* Appends the file's header as a JSON object. It may overlap other calls. */
int decoded_file_header(const struct decoded_file *decoded, struct buffer *json);
