/* An aligned table that awk can split: only its last column has spaces, and no other is empty. */
#pragma once

#include "base/buffer.h"

#define COLUMN_LIMIT 12

struct column {
    const char *title;
    bool numeric; /* aligned to the right */
};

struct columns {
    const struct column *columns;
    size_t column_count;
    size_t next_column;
    size_t widths[COLUMN_LIMIT];
    struct buffer cells; /* each ends with a NUL */
};

/* Starts a table with its header. */
void columns_init(struct columns *table, const struct column *columns, size_t count);

/* Each fills the next cell, row by row. Text is escaped. */
void columns_add_text(struct columns *table, const char *text);
void columns_add_number(struct columns *table, uint64_t number);

/* Appends the table to `out`, and frees it. */
void columns_finish(struct columns *table, struct buffer *out);
