#include "formats/foreign/decoder.h"

#include <stdlib.h>

#include "base/task.h"
#include "formats/foreign/scanner.h"

#define STEP_SIZE (256 << 10) /* text and lines of this size stay in the processor's cache */

/* The reader whose functions do the work: for a JSON layout, the scanner. */
static const struct reader *engine(const struct decoder *decoder)
{
    return decoder->reader->layout ? &scanner_reader : decoder->reader;
}

struct decoder *decoder_create(const struct reader *reader, const struct facts *facts, int rank)
{
    struct decoder *decoder = malloc(sizeof(*decoder));
    if (!decoder)
        return NULL;
    *decoder = (struct decoder){
        .input.fd = -1,
        .facts = *facts,
        .reader = reader,
        .rank = rank,
        .step_size = STEP_SIZE,
    };
    decoder->state = calloc(1, MAX(engine(decoder)->state_size, 1));
    if (decoder->state)
        return decoder;
    free(decoder);
    return NULL;
}

void decoder_destroy(struct decoder *decoder)
{
    if (!decoder)
        return;
    if (engine(decoder)->release)
        engine(decoder)->release(decoder->state);
    input_free(&decoder->input);
    buffer_free(&decoder->scratch);
    buffer_free(&decoder->lines);
    free(decoder->state);
    free(decoder);
}

int decoder_attach(struct decoder *decoder, int fd, uint64_t size)
{
    if (size != decoder->input.file_size && decoder_can_resume(decoder))
        decoder->finished = false;
    return input_attach(&decoder->input, fd, size);
}

static int step(struct decoder *decoder)
{
    int result = engine(decoder)->step(decoder);
    if (decoder->lines.failed || decoder->scratch.failed)
        return -ENOMEM;
    if (result == STEP_DONE && input_damage(&decoder->input))
        decoder_fail(decoder, "%s", input_damage(&decoder->input));
    if (result == STEP_DONE && input_is_cut(&decoder->input))
        decoder->complete = false;
    decoder->finished = result == STEP_DONE || decoder->damaged;
    return decoder->damaged ? 0 : MIN(result, 0);
}

ssize_t decoder_take(struct decoder *decoder, size_t size, const char **lines)
{
    struct buffer *text = &decoder->lines;
    while (text->size - decoder->taken < MAX(size, 1) && !decoder->finished) {
        text->size -= decoder->taken;
        if (text->size)
            memmove(text->data, text->data + decoder->taken, text->size);
        decoder->taken = 0;
        int error = task_check() ?: step(decoder);
        if (error)
            return error;
    }
    size_t left = text->size - decoder->taken, count = size ? MIN(size, left) : left;
    *lines = count ? text->data + decoder->taken : "";
    decoder->taken += count;
    return (ssize_t)count;
}

bool decoder_can_resume(const struct decoder *decoder)
{
    /* A JSON document that changes after its end has been rewritten, not continued. */
    return engine(decoder)->position && !decoder->damaged &&
           !(decoder->reader->layout && scanner_has_ended(decoder->state));
}

bool decoder_pause(struct decoder *decoder)
{
    if (!decoder_can_resume(decoder))
        return false;
    input_detach(&decoder->input, engine(decoder)->position(decoder->state));
    buffer_free(&decoder->scratch);
    buffer_free(&decoder->lines);
    decoder->taken = 0;
    return true;
}

int64_t decoder_foresee_time_base(struct decoder *decoder)
{
    struct facts facts = decoder->facts;
    if (decoder->reader->format == FORMAT_KINETO && !decoder->input.compressed &&
        decoder->input.file_size > STEP_SIZE && !scanner_read_trailer(decoder, SHORT_TRAILER))
        facts.time_base = decoder->facts.time_base;
    decoder->facts = facts;
    return facts.time_base;
}

bool decoder_missed_time_base(const struct decoder *decoder)
{
    return decoder->events && decoder->first_base != decoder->facts.time_base;
}
