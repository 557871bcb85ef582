/* One rank's lines as they stood at one moment, and a way through them that can be copied. */
#pragma once

#include "formats/line.h"
#include "formats/run.h"

/* The rotated file and then the current one, as one run of bytes. */
struct rank_input {
    int rank;
    struct stream *parts[2]; /* either may be NULL */
    uint64_t sizes[2];
    int64_t modified;
    bool may_rotate; /* its writer is alive, and may delete the files */
    bool pinned[2];

    /*
     * Of uint64_t: where each further stretch of lines starts, if the file holds one thread after
     * another. A reader merges the stretches by time.
     */
    struct buffer breaks;
};

/* Fills a zeroed `input`, and pins it. A file that cannot be read counts as empty. */
void rank_input_take(struct rank_input *input, struct run *run, int rank, bool may_rotate);
void rank_input_free(struct rank_input *input);

/*
 * Keeps the files of a rank that may rotate from being lost, as far as descriptors allow. Returns
 * -ESTALE if one is lost already.
 */
int rank_input_pin(struct rank_input *input);
void rank_input_unpin(struct rank_input *input);

struct rank_reader {
    const struct rank_input *input;
    struct buffer stretches;     /* a heap, with the one whose next line is earliest on top */
    struct stream_reader opened; /* the part last read from */
    uint64_t offset;             /* of the line last given */
};

/* Each fills a zeroed reader, which is to be closed whatever the result. */
int rank_reader_open(struct rank_reader *reader, const struct rank_input *input);
int rank_reader_copy(struct rank_reader *copy, const struct rank_reader *reader);
void rank_reader_close(struct rank_reader *reader);

/* Returns 1 and a line, which lasts until the next call; or 0 after the last. */
int rank_reader_next(struct rank_reader *reader, struct line *line);
