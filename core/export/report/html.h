/* Puts a trace's text and figures into HTML or SVG, so that text stays text and stays short. */
#pragma once

#include "base/ranks.h"

/* Appends at most `limit` characters of `text`, with control characters spelled out. */
void html_put_text(struct buffer *out, const char *text, size_t limit);

/* The same for text that is printable already, but for its newlines. */
void html_put_lines(struct buffer *out, const char *text, size_t limit);

/* Appends "ranks 0-3 and 7". */
void html_put_ranks(struct buffer *out, struct ranks *ranks, size_t limit);

/* Appends "12 B", "3.4 kB" or "560 MB". */
void html_put_bytes(struct buffer *out, double bytes);

/* Opens a picture of that size, which shrinks with the page. `label` is for screen readers. */
void html_begin_svg(struct buffer *out, const char *label, int width, int height);
