/* Runs a reader over one file, and writes its events as the lines of a rank file. */
#pragma once

#include "formats/foreign/reader.h"

/*
 * `facts` are those known beforehand, such as a time base that the file states last.
 * Returns NULL if memory runs out.
 */
struct decoder *decoder_create(const struct reader *reader, const struct facts *facts, int rank);
void decoder_destroy(struct decoder *decoder); /* NULL is allowed */

/* Starts or goes on with the first `size` bytes of the open file `fd`. */
int decoder_attach(struct decoder *decoder, int fd, uint64_t size);

/*
 * Points `*lines` at the next `size` bytes of lines, or with 0 at whatever the next steps give.
 * Returns how many there are, which is fewer only at the end. They last until the next call.
 */
ssize_t decoder_take(struct decoder *decoder, size_t size, const char **lines);

/* Once finished: whether it can go on when the file grows. */
bool decoder_can_resume(const struct decoder *decoder);

/* Once all is taken: frees what it can while the file rests. False if it cannot resume. */
bool decoder_pause(struct decoder *decoder);

/* Before the first step: takes the time base from the file's end, if that saves a second pass. */
int64_t decoder_foresee_time_base(struct decoder *decoder);

/* Whether the file stated its time base only after events that count from it. */
bool decoder_missed_time_base(const struct decoder *decoder);
