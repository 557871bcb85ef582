/* Reads PaRSEC's binary profiles: one event for each half of an interval, thread after thread. */
#include <stdio.h>

#include "base/file.h"
#include "formats/foreign/parsec_file.h"
#include "formats/foreign/reader.h"
#include "json/write.h"

#define SUFFIX ".prof"

struct parsec_pass {
    bool opened;
    struct parsec_file file;
    int infos_error; /* the events do not need the infos, so this waits until they are out */
};

/* The length of BASE in BASE-RANK.prof, or of all before ".prof"; 0 for any other name. */
static size_t base_length(const char *name, bool *has_rank)
{
    const char *suffix = name;
    for (const char *next = name; (next = strcasestr(next, SUFFIX)); next++)
        suffix = next;
    const char *digits = suffix;
    while (digits > name && json_is_digit(digits[-1]))
        digits--;
    *has_rank = digits < suffix && digits > name && digits[-1] == '-';
    return (size_t)((*has_rank ? digits - 1 : suffix) - name);
}

/* A profile's first bytes, or the zeros that stand for its header in builds without mmap. */
static bool lacks_header(const char *sample, size_t size)
{
    size_t zeros = size < PARSEC_HEADER_SIZE ? MIN(size, sizeof(int64_t)) : PARSEC_HEADER_SIZE;
    while (zeros && !sample[zeros - 1])
        zeros--;
    return zeros == 0;
}

static bool recognize(const char *name, const char *sample, size_t size, struct facts *facts)
{
    struct parsec_header header;
    bool has_rank;
    size_t length = base_length(name, &has_rank);
    if (parsec_header_parse(sample, size, &header))
        facts->rank = header.rank < 0 ? FACT_UNKNOWN : header.rank;
    else if (!has_rank || !lacks_header(sample, size))
        return false;
    snprintf(facts->run, sizeof(facts->run), "%.*s", (int)length, name);
    return true;
}

/* Threads' blocks interleave, so the input's window would read the whole file once per thread. */
static ssize_t read_input(void *context, void *data, size_t size, uint64_t offset)
{
    struct input *input = context;
    if (!input->compressed) {
        size = offset < input->file_size ? MIN(size, input->file_size - offset) : 0;
        return file_read(input->fd, data, size, offset);
    }
    const char *view;
    ssize_t count = input_view(input, offset, size, &view);
    if (count > 0)
        memcpy(data, view, MIN((size_t)count, size));
    return MIN(count, (ssize_t)size);
}

/* Keeps what is in the scratch buffer as the header member `key`. */
static void keep(struct decoder *decoder, struct json_span key)
{
    struct json_member member = {key, json_in_buffer(&decoder->scratch)};
    decoder_keep_header(decoder, &member);
    decoder->scratch.size = 0;
}

static void keep_tables(struct decoder *decoder, const struct parsec_file *file)
{
    struct buffer *out = &decoder->scratch;
    json_write_text(out, NULL, file->header.run);
    keep(decoder, JSON_SPAN("name"));

    json_begin_array(out, NULL);
    for (size_t i = 0; i < BUFFER_COUNT(&file->types, struct parsec_type); i++) {
        const struct parsec_type *type = BUFFER_ITEMS(&file->types, struct parsec_type) + i;
        json_begin_object(out, NULL);
        json_write_text(out, "name", type->name);
        json_write_text(out, "color", type->color);
        json_end_object(out);
    }
    json_end_array(out);
    keep(decoder, JSON_SPAN("dictionary"));

    json_begin_array(out, NULL);
    for (size_t i = 0; i < BUFFER_COUNT(&file->threads, struct parsec_thread); i++) {
        const struct parsec_thread *thread = BUFFER_ITEMS(&file->threads, struct parsec_thread) + i;
        json_begin_object(out, NULL);
        json_write_unsigned(out, "tid", i);
        json_write_text(out, "name", thread->name);
        json_write_raw(out, "infos", json_in_buffer(&thread->infos));
        json_end_object(out);
    }
    json_end_array(out);
    keep(decoder, JSON_SPAN("threads"));
}

static int keep_infos(struct decoder *decoder, struct parsec_file *file)
{
    int error = parsec_file_infos(file, &decoder->scratch);
    if (error)
        return error;
    facts_take_text(decoder->facts.host, sizeof(decoder->facts.host),
                    json_find(json_in_buffer(&decoder->scratch), "hostname"));
    keep(decoder, JSON_SPAN("infos"));
    return 0;
}

static int stop_short(struct decoder *decoder, const char *why)
{
    snprintf(decoder->note, sizeof(decoder->note), "%s", why);
    return STEP_DONE;
}

/* Ends the pass with `error`, one of the profile's or 0. */
static int finish(struct decoder *decoder, const struct parsec_file *file, int error)
{
    if (error == -EAGAIN)
        return stop_short(decoder, "the file ends before its last block: cut off, or being copied");
    if (error == -EINVAL)
        return decoder_fail(decoder, "%s", file->why);
    decoder->complete = !error;
    return error ? error : STEP_DONE;
}

static int open_profile(struct decoder *decoder, struct parsec_pass *pass)
{
    struct parsec_file *file = &pass->file;
    char header[PARSEC_HEADER_SIZE];
    ssize_t size = read_input(&decoder->input, header, sizeof(header), 0);
    if (size < 0)
        return (int)size;
    if (!parsec_header_parse(header, (size_t)size, &file->header) &&
        !lacks_header(header, (size_t)size))
        return decoder_fail(decoder, "it is not a PaRSEC profile");
    if (!file->header.finished)
        return stop_short(decoder, "no magic yet: PaRSEC writes it, with the names of events, only "
                                   "when it finishes; the job is still running, or was killed");

    file->read = read_input;
    file->context = &decoder->input;
    int error = parsec_file_open(file);
    if (error)
        return finish(decoder, file, error);
    pass->opened = true;
    decoder->scratch.size = 0;
    keep_tables(decoder, file);
    pass->infos_error = keep_infos(decoder, file);
    return STEP_AGAIN;
}

static void emit(struct decoder *decoder, const struct parsec_event *event, bool swapped)
{
    struct buffer *text = &decoder->scratch;
    text->size = 0;
    json_write_unsigned(text, NULL, event->thread);
    size_t name = text->size + 1; /* commas part the three values */
    bool repaired = json_write_text(text, NULL, event->type->name);
    size_t args = text->size + 1;
    json_begin_object(text, NULL);
    json_write_unsigned(text, "event_id", event->id);
    json_write_unsigned(text, "taskpool", event->taskpool);
    json_write_integer(text, "flags", event->flags);
    if (event->payload)
        repaired |= parsec_payload_put(&event->type->payload, event->payload, swapped, text);
    json_end_object(text);
    if (text->failed)
        return;

    decoder->repaired += repaired;
    decoder_emit(decoder, &(struct reader_event){
                              .has_ts = true,
                              .ts = (int64_t)event->time,
                              .tid = json_between(text->data, text->data + name - 1),
                              .ph = event->ends ? JSON_SPAN("\"E\"") : JSON_SPAN("\"B\""),
                              .name = json_between(text->data + name, text->data + args - 1),
                              .args = json_between(text->data + args, text->data + text->size),
                          });
}

static int step(struct decoder *decoder)
{
    struct parsec_pass *pass = decoder->state;
    if (!pass->opened)
        return open_profile(decoder, pass);

    pass->file.context = &decoder->input;
    for (size_t emitted = 0; emitted < decoder->step_size; emitted += decoder->scratch.size) {
        struct parsec_event event;
        int result = parsec_file_next(&pass->file, &event);
        if (result <= 0)
            return finish(decoder, &pass->file, result ? result : pass->infos_error);
        emit(decoder, &event, pass->file.header.swapped);
        if (decoder->scratch.failed)
            return -ENOMEM;
    }
    return STEP_AGAIN;
}

static void release(void *state)
{
    struct parsec_pass *pass = state;
    parsec_file_close(&pass->file);
}

const struct reader parsec_reader = {
    .format = FORMAT_PARSEC,
    .recognize = recognize,
    .step = step,
    .state_size = sizeof(struct parsec_pass),
    .release = release,
};
