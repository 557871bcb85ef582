#include "formats/native/template.h"

#include <stdlib.h>

#include "base/text.h"
#include "json/write.h"

static struct template *make_template(const struct type *type, struct buffer *text)
{
    struct template head = {.field_count = type->field_count, .only_ints = true};
    struct template_field fields[FIELD_LIMIT];
    text->size = 0;
    buffer_putc(text, '"'); /* it closes the phase */
    head.repaired = json_write_text(text, "name", type->name);
    if (*type->category)
        head.repaired |= json_write_text(text, "cat", type->category);
    head.label_size = (uint32_t)text->size;

    for (size_t i = 0, start = 0; i < type->field_count; i++, start = text->size) {
        const struct field *field = &type->fields[i];
        buffer_puts(text, i ? "," : ",\"args\":{");
        head.repaired |= text_put_json(text, field->name, field->name_size);
        buffer_putc(text, ':');
        fields[i] = (struct template_field){(uint32_t)(text->size - start), field->kind};
        head.only_ints &= field->kind == FIELD_INT;
    }
    head.size = (uint32_t)text->size;

    size_t fields_size = type->field_count * sizeof(*fields);
    struct template *template =
        text->failed ? NULL : calloc(1, sizeof(head) + fields_size + text->size + TEMPLATE_STRIDE);
    if (template) {
        *template = head;
        char *end = mempcpy(template->fields, fields, fields_size);
        template->text = memcpy(end, text->data, text->size);
    }
    return template;
}

int templates_add(struct templates *templates, struct block block)
{
    struct buffer *list = &templates->by_type;
    struct buffer text = {0};
    struct type type;
    uint32_t number;
    int result;
    while ((result = type_unpack(&block, &number, &type)) > 0) {
        if (templates_find(templates, number))
            continue;
        while (BUFFER_COUNT(list, void *) <= number && !list->failed)
            buffer_append(list, &(void *){NULL}, sizeof(void *));
        struct template *template = list->failed ? NULL : make_template(&type, &text);
        if (!template) {
            result = -ENOMEM;
            break;
        }
        BUFFER_ITEMS(list, struct template *)[number] = template;
    }
    buffer_free(&text);
    return result;
}

void templates_free(struct templates *templates)
{
    for (size_t i = 0; i < BUFFER_COUNT(&templates->by_type, void *); i++)
        free(BUFFER_ITEMS(&templates->by_type, struct template *)[i]);
    buffer_free(&templates->by_type);
}
