#include "diagnosis/model/texts.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

struct copy {
    uint64_t key;
    char *text;
};

const char *texts_keep_bytes(struct texts *texts, const char *bytes, size_t size)
{
    size = MIN(size, TEXT_LIMIT);
    struct copy *copy =
        size ? TABLE_ADD(&texts->copies, struct copy, table_key(bytes, size, 0)) : NULL;
    if (copy && !copy->text) {
        copy->text = strndup(bytes, size);
        texts->copies.slots.failed |= !copy->text;
    }
    return copy && copy->text ? copy->text : "";
}

const char *texts_keep(struct texts *texts, const char *text)
{
    return texts_keep_bytes(texts, text, strnlen(text, TEXT_LIMIT));
}

const char *texts_format(struct texts *texts, const char *format, ...)
{
    char text[TEXT_LIMIT + 1];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    return texts_keep(texts, text);
}

int texts_error(const struct texts *texts)
{
    return buffer_error(&texts->copies.slots);
}

void texts_free(struct texts *texts)
{
    for (size_t i = 0; i < BUFFER_COUNT(&texts->copies.slots, struct copy); i++)
        free(BUFFER_ITEMS(&texts->copies.slots, struct copy)[i].text);
    table_free(&texts->copies);
}
