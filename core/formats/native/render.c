#include "formats/native/render.h"

#include "base/text.h"
#include "store/events.h"
#include "json/decimal.h"

/* Above what the longest names can give. A remembered string could otherwise give gigabytes. */
#define BLOCK_TEXT_LIMIT (64 << 20)

#define LINE_START "{\"ts\":"
#define BARE_END "}\n"
#define ARGS_END "}}\n"
#define LENGTH(literal) (sizeof(literal) - 1)

/* More than all of a line but its template and values, with what copying may write past the end. */
#define LINE_ROOM 256

/* A string that fits in the room that a number would take. */
#define SHORT_STRING (DECIMAL_MOST_SIZE - LENGTH("\"\""))

struct render_event {
    const struct template *template;
    unsigned phase;
    bool has_args;
};

/* An event's values. Its strings are taken off the front of `text`, one by one. */
struct render_values {
    uint64_t numbers[FIELD_LIMIT]; /* by field */
    const char *text;
    size_t text_size;
    bool cut;
};

/* The part of a line between its time and its phase, which a whole block shares. */
struct render_origin {
    char text[2 * TEMPLATE_STRIDE];
    size_t size;
};

/* The start of a line with all but the last eight digits of its time, which seldom change. */
struct render_epoch {
    char text[TEMPLATE_STRIDE];
    size_t size;
    uint64_t start;
};

static struct render_origin make_origin(int rank, int tid)
{
    struct render_origin origin = {0};
    char *end = decimal_put(stpcpy(origin.text, ",\"rank\":"), rank);
    end = stpcpy(decimal_put(stpcpy(end, ",\"tid\":"), tid), ",\"ph\":\"");
    origin.size = (size_t)(end - origin.text);
    return origin;
}

static ALWAYS_INLINE bool find_event(const struct templates *templates, uint64_t tag,
                                     struct render_event *event)
{
    if (!(event->template = templates_find(templates, tag / 4)))
        return false;
    event->phase = tag % 4;
    event->has_args = event->phase != PHASE_END && event->template->field_count;
    return true;
}

static ALWAYS_INLINE bool next_values(struct unpacker *unpacker, const struct template *template,
                                      struct render_values *values)
{
    uint32_t numbers = 0;
    for (uint32_t i = 0; i < template->field_count; i++)
        if (template->fields[i].kind != FIELD_STR &&
            !unpack_number(unpacker, numbers++, &values->numbers[i]))
            return false;
    values->cut = false;
    if (numbers < template->field_count && !unpack_text(unpacker, &values->cut))
        return false;
    values->text = unpacker->slot->text_size ? unpacker->slot->text : "";
    values->text_size = unpacker->slot->text_size;
    return true;
}

/* Takes the next string off `values`. Returns whether it needs no escaping. */
static inline bool take_string(struct render_values *values, const char **string, size_t *size)
{
    const char *text = *string = values->text;
    size_t plain = 0;
    while (plain < values->text_size && text_is_plain(text[plain]))
        plain++;
    bool all_plain = plain == values->text_size || !text[plain];
    *size = all_plain ? plain : strnlen(text, values->text_size);
    size_t taken = MIN(*size + 1, values->text_size);
    values->text += taken;
    values->text_size -= taken;
    return all_plain;
}

static void put_float(struct buffer *out, uint64_t bits)
{
    double value;
    memcpy(&value, &bits, sizeof(value));
    text_put_double(out, value);
}

/* What is neither an int nor plain text is measured by printing it in `scratch`. */
static size_t measure_values(const struct template *template, struct render_values *values,
                             struct buffer *scratch, bool *repaired)
{
    size_t total = 0;
    scratch->size = 0;
    for (uint32_t i = 0; i < template->field_count; i++) {
        const char *string;
        size_t size;
        if (template->fields[i].kind == FIELD_INT)
            total += decimal_size((int64_t)values->numbers[i]);
        else if (template->fields[i].kind == FIELD_FLOAT)
            put_float(scratch, values->numbers[i]);
        else if (take_string(values, &string, &size))
            total += size + LENGTH("\"\"");
        else
            *repaired |= text_put_json(scratch, string, size);
    }
    *repaired |= values->cut;
    return total + scratch->size;
}

/* What measuring a block needs only now and then, kept apart so that the rest fits in registers. */
struct render_gauge {
    const struct templates *templates;
    struct render_values values;
    struct buffer scratch;
    struct tally tally;

    /* The last tag in each slot whose lines differ in nothing but their time and ints. */
    struct render_shape {
        uint64_t tag;
        uint32_t size; /* of the rest of the line */
        uint32_t ints;
    } shapes[MEMORY_SLOTS];
};

/* Measures an event of no known shape from after its time. Returns its end, or NULL. */
static NEVER_INLINE const char *measure_event(struct render_gauge *gauge, struct unpacker unpacker,
                                              uint64_t tag)
{
    struct render_event event;
    if (!find_event(gauge->templates, tag, &event) || gauge->tally.size > BLOCK_TEXT_LIMIT)
        return NULL;
    const struct template *template = event.template;
    struct render_shape shape = {tag, template->label_size + (uint32_t)LENGTH(BARE_END), 0};
    bool repaired = template->repaired;
    if (event.has_args) {
        if (!next_values(&unpacker, template, &gauge->values))
            return NULL;
        shape = (struct render_shape){tag, template->size + (uint32_t)LENGTH(ARGS_END),
                                      template->field_count};
        gauge->tally.size += measure_values(template, &gauge->values, &gauge->scratch, &repaired);
    }
    if (!repaired && (!event.has_args || template->only_ints))
        gauge->shapes[tag % MEMORY_SLOTS] = shape;
    gauge->tally.size += shape.size;
    gauge->tally.repaired += repaired;
    return unpacker.next;
}

static NEVER_INLINE bool measure_events(struct render_gauge *gauge, struct unpacker unpacker)
{
    uint64_t size = 0;
    uint64_t longer_from = 0; /* times only rise, so all that are left gain each digit together */
    for (uint64_t left = gauge->tally.lines, tag; left; left--) {
        if (!unpack_event(&unpacker, &tag))
            return false;
        for (; UNLIKELY(unpacker.time >= longer_from); size += left) {
            if (longer_from > INT64_MAX)
                return false;
            longer_from = MAX(longer_from * 10, 10);
        }
        const struct render_shape *shape = &gauge->shapes[tag % MEMORY_SLOTS];
        if (shape->tag != tag) {
            if (!(unpacker.next = measure_event(gauge, unpacker, tag)))
                return false;
            continue;
        }
        size += shape->size;
        for (uint32_t i = 0; i < shape->ints; i++) {
            uint64_t number;
            if (!unpack_number(&unpacker, i, &number))
                return false;
            size += decimal_size((int64_t)number);
        }
    }
    gauge->tally.size += size;
    return gauge->tally.size <= BLOCK_TEXT_LIMIT && unpacker.next == unpacker.end;
}

int render_measure(const struct templates *templates, int rank, const struct block *block,
                   struct tally *tally)
{
    struct unpacker unpacker;
    struct event_memory memory[MEMORY_SLOTS];
    struct events_header header;
    if (!unpacker_init(&unpacker, memory, block, &header))
        return -EBADMSG;
    size_t shared = LENGTH(LINE_START) + make_origin(rank, header.after.tid).size + LENGTH("B");
    struct render_gauge gauge = {
        .templates = templates,
        .tally = {.size = header.count * shared, .lines = header.count, .skipped = header.skipped},
        .shapes[0].tag = 1, /* like the other slots' 0, a tag that does not belong there */
    };
    int error = measure_events(&gauge, unpacker) ? buffer_error(&gauge.scratch) : -EBADMSG;
    buffer_free(&gauge.scratch);
    *tally = gauge.tally;
    return error;
}

/* Whole strides are quicker to copy than exact sizes. Both sides have room for them. */
static inline char *put_strides(char *out, const char *text, size_t size)
{
    memcpy(out, text, TEMPLATE_STRIDE);
    for (size_t done = TEMPLATE_STRIDE; done < size; done += TEMPLATE_STRIDE)
        memcpy(out + done, text + done, TEMPLATE_STRIDE);
    return out + size;
}

static inline char *put_time(char *out, struct render_epoch *epoch, uint64_t time)
{
    if (UNLIKELY(time < DECIMAL_GROUP))
        return decimal_put_unsigned(stpcpy(out, LINE_START), time);
    if (UNLIKELY(time - epoch->start >= DECIMAL_GROUP)) {
        char *end = decimal_put_unsigned(stpcpy(epoch->text, LINE_START), time / DECIMAL_GROUP);
        epoch->size = (size_t)(end - epoch->text);
        epoch->start = time - time % DECIMAL_GROUP;
    }
    memcpy(out, epoch->text, sizeof(epoch->text));
    return decimal_put_group(out + epoch->size, time - epoch->start);
}

static inline size_t line_room(const struct template *template)
{
    return LINE_ROOM + template->size + (size_t) template->field_count * DECIMAL_MOST_SIZE;
}

/* `end` is where the line has got to in `out`. Returns the same, or NULL if memory ran out. */
static NEVER_INLINE char *put_values(struct buffer *out, char *end, const struct template *template,
                                     struct render_values *values)
{
    const char *lead = template->text;
    for (uint32_t i = 0; end && i < template->field_count; i++) {
        struct template_field field = template->fields[i];
        end = put_strides(end, lead, field.lead_size);
        lead += field.lead_size;
        if (field.kind == FIELD_INT) {
            end = decimal_put(end, (int64_t)values->numbers[i]);
            continue;
        }
        const char *string;
        size_t size;
        out->size = (size_t)(end - out->data);
        if (field.kind == FIELD_FLOAT) {
            put_float(out, values->numbers[i]);
        } else if (take_string(values, &string, &size) && size <= SHORT_STRING) {
            *end++ = '"';
            end = mempcpy(end, string, size);
            *end++ = '"';
            continue;
        } else {
            text_put_json(out, string, size);
        }
        end = buffer_reserve(out, line_room(template));
    }
    return end;
}

/* Returns NULL if the block is malformed. */
static ALWAYS_INLINE char *put_ints(char *end, const struct template *template,
                                    struct unpacker *unpacker)
{
    const char *lead = template->text;
    for (uint32_t i = 0, count = template->field_count; i < count; i++) {
        uint64_t number;
        size_t lead_size = template->fields[i].lead_size;
        if (!unpack_number(unpacker, i, &number))
            return NULL;
        end = decimal_put(put_strides(end, lead, lead_size), (int64_t)number);
        lead += lead_size;
    }
    return end;
}

int render_print(const struct templates *templates, int rank, const struct block *block,
                 struct buffer *out)
{
    static const char phases[] = {
        [PHASE_BEGIN] = 'B',
        [PHASE_END] = 'E',
        [PHASE_INSTANT] = 'i',
        [PHASE_END_WITH_VALUES] = 'E',
    };
    struct unpacker unpacker;
    struct event_memory memory[MEMORY_SLOTS];
    struct events_header header;
    if (!unpacker_init(&unpacker, memory, block, &header))
        return -EBADMSG;
    const struct render_origin origin = make_origin(rank, header.after.tid);
    struct render_epoch epoch = {0};
    struct render_values values = {0};

    for (uint32_t left = header.count; left; left--) {
        struct render_event event;
        uint64_t tag;
        if (!unpack_event(&unpacker, &tag) || !find_event(templates, tag, &event))
            return -EBADMSG;
        const struct template *template = event.template;
        char *end = buffer_reserve(out, line_room(template));
        if (!end)
            return -ENOMEM;
        end = put_strides(put_time(end, &epoch, unpacker.time), origin.text, origin.size);
        *end++ = phases[event.phase];

        if (!event.has_args)
            end = put_strides(end, template->text, template->label_size);
        else if (LIKELY(template->only_ints))
            end = put_ints(end, template, &unpacker);
        else if (next_values(&unpacker, template, &values))
            end = put_values(out, end, template, &values);
        else
            end = NULL;
        if (!end)
            return out->failed ? -ENOMEM : -EBADMSG;
        *end = '}';
        end = mempcpy(end + event.has_args, BARE_END, LENGTH(BARE_END));
        out->size = (size_t)(end - out->data);
    }
    return buffer_error(out);
}
