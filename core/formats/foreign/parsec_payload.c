#include "formats/foreign/parsec_payload.h"

#include <stdlib.h>

#include "base/text.h"
#include "json/write.h"

#define FIELD_LIMIT 256

enum payload_kind {
    FIELD_SIGNED,
    FIELD_UNSIGNED,
    FIELD_REAL,
    FIELD_TEXT,
};

struct payload_field {
    enum payload_kind kind;
    uint32_t offset, size;
    size_t key, key_size; /* in the payload's `keys` */
};

/* Sizes are those of 64-bit Linux, where each is also the type's alignment. */
static const struct {
    const char *name;
    enum payload_kind kind;
    uint32_t size;
} types[] = {
    {"int8_t", FIELD_SIGNED, 1},    {"uint8_t", FIELD_UNSIGNED, 1},
    {"int16_t", FIELD_SIGNED, 2},   {"uint16_t", FIELD_UNSIGNED, 2},
    {"int32_t", FIELD_SIGNED, 4},   {"uint32_t", FIELD_UNSIGNED, 4},
    {"int64_t", FIELD_SIGNED, 8},   {"uint64_t", FIELD_UNSIGNED, 8},
    {"char", FIELD_SIGNED, 1},      {"unsigned char", FIELD_UNSIGNED, 1},
    {"short", FIELD_SIGNED, 2},     {"unsigned short", FIELD_UNSIGNED, 2},
    {"int", FIELD_SIGNED, 4},       {"unsigned int", FIELD_UNSIGNED, 4},
    {"long", FIELD_SIGNED, 8},      {"unsigned long", FIELD_UNSIGNED, 8},
    {"long long", FIELD_SIGNED, 8}, {"unsigned long long", FIELD_UNSIGNED, 8},
    {"ssize_t", FIELD_SIGNED, 8},   {"size_t", FIELD_UNSIGNED, 8},
    {"intptr_t", FIELD_SIGNED, 8},  {"uintptr_t", FIELD_UNSIGNED, 8},
    {"float", FIELD_REAL, 4},       {"unsigned", FIELD_UNSIGNED, 4},
    {"double", FIELD_REAL, 8},
};

uint64_t parsec_number(const char *data, size_t size, bool swapped)
{
    uint64_t number = 0;
    memcpy(&number, data, size);
    return swapped ? __builtin_bswap64(number) >> (64 - 8 * size) : number;
}

static bool parse_type(const char *type, struct payload_field *field)
{
    if (!strncmp(type, "char[", strlen("char["))) {
        char *end;
        unsigned long length = strtoul(type + strlen("char["), &end, 10);
        *field = (struct payload_field){.kind = FIELD_TEXT, .size = (uint32_t)length};
        return !strcmp(end, "]") && length && length <= INT32_MAX;
    }
    if (!strncmp(type, "signed ", strlen("signed ")))
        type += strlen("signed ");
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        if (!strcmp(type, types[i].name)) {
            *field = (struct payload_field){.kind = types[i].kind, .size = types[i].size};
            return true;
        }
    }
    return false;
}

/* A name that the event or an earlier field has already gets its field's number after it. */
static void name_field(struct parsec_payload *payload, struct payload_field *field,
                       const char *name)
{
    static const char taken[] = ",\"event_id\",\"taskpool\",\"flags\",\"payload\"";
    struct buffer *keys = &payload->keys;
    field->key = keys->size;
    buffer_putc(keys, ',');
    payload->repaired |= text_put_json(keys, name, strlen(name));

    const char *key = buffer_string(keys) + (keys->failed ? 0 : field->key);
    if (!keys->failed && (strstr(taken, key) || strstr(keys->data, key) != key)) {
        keys->size--;
        buffer_printf(keys, "#%zu\"", BUFFER_COUNT(&payload->fields, struct payload_field));
    }
    buffer_putc(keys, ':');
    field->key_size = keys->size - field->key;
}

int parsec_payload_describe(struct parsec_payload *payload, const char *convertor, uint32_t size)
{
    char *text = strdup(convertor);
    if (!text)
        return -ENOMEM;
    uint64_t end = 0;
    uint32_t widest = 1;
    char *rest, *name = strtok_r(text, ";", &rest);
    for (int count = 0; name && count < FIELD_LIMIT; name = strtok_r(NULL, ";", &rest), count++) {
        struct payload_field field;
        char *type = strchr(name, '{');
        if (!type)
            break;
        *type++ = '\0';
        type[strcspn(type, "}")] = '\0';
        if (!parse_type(type, &field))
            break;
        uint32_t alignment = field.kind == FIELD_TEXT ? 1 : field.size;
        if (roundup(end, alignment) + field.size > size)
            break;

        field.offset = (uint32_t)roundup(end, alignment);
        name_field(payload, &field, name + strspn(name, " "));
        buffer_append(&payload->fields, &field, sizeof(field));
        end = field.offset + field.size;
        widest = MAX(widest, alignment);
    }
    payload->size = size;
    payload->has_rest = size > (name ? end : roundup(end, widest));
    free(text);
    return payload->fields.failed ? -ENOMEM : buffer_error(&payload->keys);
}

void parsec_payload_free(struct parsec_payload *payload)
{
    buffer_free(&payload->fields);
    buffer_free(&payload->keys);
}

static void put_number(const struct payload_field *field, uint64_t bits, struct buffer *out)
{
    union {
        uint64_t bits;
        float narrow;
        double wide;
    } real = {.bits = bits};
    unsigned unused_bits = 64 - 8 * field->size;

    if (field->kind == FIELD_REAL)
        text_put_double(out, field->size == sizeof(float) ? real.narrow : real.wide);
    else if (field->kind == FIELD_SIGNED)
        json_put_integer(out, (int64_t)(bits << unused_bits) >> unused_bits);
    else
        json_put_unsigned(out, bits);
}

bool parsec_payload_put(const struct parsec_payload *payload, const char *data, bool swapped,
                        struct buffer *out)
{
    bool replaced = payload->repaired;
    for (size_t i = 0; i < BUFFER_COUNT(&payload->fields, struct payload_field); i++) {
        const struct payload_field *field =
            BUFFER_ITEMS(&payload->fields, struct payload_field) + i;
        const char *bytes = data + field->offset;
        buffer_append(out, payload->keys.data + field->key, field->key_size);
        if (field->kind == FIELD_TEXT)
            replaced |= text_put_json(out, bytes, strnlen(bytes, field->size));
        else
            put_number(field, parsec_number(bytes, field->size, swapped), out);
    }
    if (payload->has_rest) {
        json_write_raw(out, "payload", JSON_SPAN("\""));
        for (uint32_t i = 0; i < payload->size; i++)
            buffer_printf(out, "%02x", (unsigned char)data[i]);
        buffer_putc(out, '"');
    }
    return replaced;
}
