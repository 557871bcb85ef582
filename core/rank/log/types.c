#include "rank/log/types.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "rank/guest/guest.h"
#include "rank/guest/runtime.h"
#include "store/checksum.h"

#define DEFINITION_LIMIT (16 << 10)
#define INDEX_SIZE (1 << 17) /* twice the types, so that a search ends soon */
#define WARNING_LIMIT 10

const struct definition *types_defined[TYPE_LIMIT + 1];

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER; /* guards all changes, and the index */
static uint16_t index_by_text[INDEX_SIZE];
static _Atomic uint32_t count;
static uint64_t own_count; /* of the types with no category */

uint32_t types_count(void)
{
    return count;
}

/* The entry that has this definition's number, or the empty one where it belongs. */
static uint16_t *find_entry(const struct buffer *text)
{
    for (uint64_t at = checksum(text->data, text->size, 0);; at++) {
        uint16_t *entry = &index_by_text[at % INDEX_SIZE];
        const struct definition *known = types_defined[*entry];
        if (!known || (known->size == text->size && !memcmp(known->text, text->data, text->size)))
            return entry;
    }
}

/* Returns NULL, or why it could not. */
static const char *add_definition(const struct buffer *text, uint16_t *entry)
{
    struct type type;
    const char *problem = type_parse(&type, text->data, text->size);
    if (problem)
        return problem;
    if (count == TYPE_LIMIT)
        return "the process has 65000 types already";
    struct definition *definition = malloc(sizeof(*definition) + text->size);
    if (!definition)
        return "out of memory";

    *definition = (struct definition){.field_count = type.field_count, .size = text->size};
    memcpy(definition->text, text->data, text->size);
    for (uint32_t field = 0; field < type.field_count; field++)
        definition->text_fields |= (uint64_t)(type.fields[field].kind == FIELD_STR) << field;
    uint32_t number = count + 1;
    uint32_t numbers = type.field_count - (uint32_t)__builtin_popcountll(definition->text_fields);
    definition->type = TYPE_VALID | label_make(number, 0, numbers);
    if (definition->text_fields)
        definition->type |= TYPE_HAS_TEXT;
    else if (rankfs_runtime_uses_tsc)
        definition->type |= TYPE_QUICK;
    if (!*type.category)
        definition->type |= ++own_count << TYPE_SPAN_SHIFT;

    types_defined[number] = definition;
    count = number; /* pairs with types_count: the helper sees the entry first */
    *entry = (uint16_t)number;
    return NULL;
}

static struct buffer join_parts(const char *name, const char *category, const char *fields)
{
    struct buffer text = {0};
    const char *parts[] = {name, category, fields};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        const char *part = parts[i] ? parts[i] : "";
        buffer_append(&text, part, strnlen(part, DEFINITION_LIMIT));
        buffer_putc(&text, '\0');
    }
    return text;
}

rankfs_type types_try_to_define(const char *name, const char *category, const char *fields)
{
    struct buffer text = join_parts(name, category, fields);
    rankfs_type type = 0;
    if (!text.failed && !pthread_mutex_trylock(&mutex)) {
        uint16_t *entry = find_entry(&text);
        if (*entry || !add_definition(&text, entry))
            type = types_defined[*entry]->type;
        pthread_mutex_unlock(&mutex);
    }
    buffer_free(&text);
    return type;
}

rankfs_type types_define(const char *name, const char *category, const char *fields,
                         void (*announce)(const struct definition *definition))
{
    static atomic_int warnings;
    struct buffer text = join_parts(name, category, fields);
    const char *problem = !name                          ? "it has no name"
                          : text.failed                  ? "out of memory"
                          : text.size > DEFINITION_LIMIT ? "its name and fields are over 16 KiB"
                                                         : NULL;
    rankfs_type type = 0;
    if (!problem) {
        pthread_mutex_lock(&mutex);
        uint16_t *entry = find_entry(&text);
        if (!*entry && !(problem = add_definition(&text, entry)))
            announce(types_defined[*entry]);
        type = problem ? 0 : types_defined[*entry]->type;
        pthread_mutex_unlock(&mutex);
    }
    if (problem && warnings < WARNING_LIMIT) {
        warnings++;
        guest_warn("cannot define the event type \"%.80s\": %s", name ? name : "", problem);
    }
    buffer_free(&text);
    return type;
}

void types_unlock_after_fork(void)
{
    pthread_mutex_init(&mutex, NULL);
}
