#include "views/columns.h"

#include <inttypes.h>

#include "base/text.h"

#define GAP 2

/* A longer cell, such as a template's name, moves only the rest of its own row. */
#define ALIGNED_LIMIT 72

static size_t width_of(const char *cell)
{
    size_t width = 0;
    for (; *cell; cell++)
        width += (*cell & 0xc0) != 0x80; /* all but UTF-8's continuation bytes */
    return width;
}

static void end_cell(struct columns *table, size_t start)
{
    buffer_putc(&table->cells, '\0');
    size_t *width = &table->widths[table->next_column];
    size_t own = table->cells.failed ? 0 : width_of(table->cells.data + start);
    if (own <= ALIGNED_LIMIT)
        *width = MAX(*width, own);
    table->next_column = (table->next_column + 1) % table->column_count;
}

void columns_init(struct columns *table, const struct column *columns, size_t count)
{
    *table = (struct columns){.columns = columns, .column_count = count};
    for (size_t i = 0; i < count; i++)
        columns_add_text(table, columns[i].title);
}

static void put_as_word(struct buffer *out, const char *text)
{
    struct buffer printable = {0};
    text_put_printable(&printable, *text ? text : "-");
    for (size_t i = 0; i < printable.size; i++) {
        if (printable.data[i] == ' ')
            buffer_puts(out, "\\x20");
        else
            buffer_putc(out, printable.data[i]);
    }
    out->failed |= printable.failed;
    buffer_free(&printable);
}

void columns_add_text(struct columns *table, const char *text)
{
    size_t start = table->cells.size;
    if (table->next_column + 1 < table->column_count)
        put_as_word(&table->cells, text);
    else
        text_put_printable(&table->cells, text);
    end_cell(table, start);
}

void columns_add_number(struct columns *table, uint64_t number)
{
    size_t start = table->cells.size;
    buffer_printf(&table->cells, "%" PRIu64, number);
    end_cell(table, start);
}

static void put_spaces(struct buffer *out, size_t count)
{
    while (count--)
        buffer_putc(out, ' ');
}

/* Returns the next row's first cell. */
static const char *put_row(const struct columns *table, const char *cell, struct buffer *out)
{
    size_t owed = 0; /* spaces are put only before text, so that no line ends with them */
    for (size_t i = 0; i < table->column_count; i++, cell += strlen(cell) + 1) {
        size_t padding = table->widths[i] - MIN(width_of(cell), table->widths[i]);
        bool right = table->columns[i].numeric;
        if (*cell)
            put_spaces(out, owed + (right ? padding : 0));
        buffer_puts(out, cell);
        owed = GAP + (right ? 0 : padding);
    }
    buffer_putc(out, '\n');
    return cell;
}

void columns_finish(struct columns *table, struct buffer *out)
{
    const struct buffer *cells = &table->cells;
    out->failed |= cells->failed;
    for (const char *cell = cells->data; !out->failed && cell < cells->data + cells->size;)
        cell = put_row(table, cell, out);
    buffer_free(&table->cells);
}
