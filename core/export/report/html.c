#include "export/report/html.h"

#include "base/text.h"

void html_put_lines(struct buffer *out, const char *text, size_t limit)
{
    for (size_t characters = 0; *text; text++) {
        bool starts_character = (*text & 0xc0) != 0x80;
        if (starts_character && characters++ == limit) {
            buffer_puts(out, "&hellip;");
            return;
        }
        if (strchr("<>&\"'", *text))
            buffer_printf(out, "&#%d;", *text);
        else
            buffer_putc(out, *text);
    }
}

/* Appends what was gathered in `text`, and frees it. */
static void put_gathered(struct buffer *out, struct buffer *text, size_t limit)
{
    html_put_lines(out, buffer_string(text), limit);
    out->failed |= text->failed;
    buffer_free(text);
}

void html_put_text(struct buffer *out, const char *text, size_t limit)
{
    struct buffer printable = {0};
    text_put_printable(&printable, text);
    put_gathered(out, &printable, limit);
}

void html_put_ranks(struct buffer *out, struct ranks *ranks, size_t limit)
{
    struct buffer text = {0};
    ranks_put_text(&text, ranks);
    put_gathered(out, &text, limit);
}

void html_put_bytes(struct buffer *out, double bytes)
{
    static const char *const units[] = {"B", "kB", "MB", "GB", "TB", "PB", "EB"};
    size_t unit = 0;
    for (; bytes >= 999.5 && unit + 1 < COUNT_OF(units); unit++)
        bytes /= 1000;
    buffer_printf(out, "%.*f %s", unit && bytes < 9.95, bytes, units[unit]);
}

void html_begin_svg(struct buffer *out, const char *label, int width, int height)
{
    buffer_printf(out, "<svg role=\"img\" aria-label=\"%s\" viewBox=\"0 0 %d %d\" width=\"%d\">\n",
                  label, width, height, width);
}
