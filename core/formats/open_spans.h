/* Pairs a rank's B lines with its E lines, by keeping each until its other half comes. */
#pragma once

#include "formats/line.h"

struct open_span {
    struct open_span *older, *newer;
    int64_t thread; /* any number that the caller gives the line's thread */
    int64_t time;
    bool is_end;

    /* Not for callers. */
    uint64_t key;
    struct open_span *next_in_bucket;

    size_t size;
    char data[]; /* what the caller keeps of the line */
};

/* Zeroed but for `format`, it is empty. */
struct open_spans {
    enum format format;
    struct open_span *oldest, *newest;
    size_t count;
    size_t weight; /* the bytes that a copy takes */
    struct open_span **buckets;
    size_t bucket_count;
};

/* Keeps a B or E line, with a copy of `data`. */
int open_spans_add(struct open_spans *spans, const struct line *line, int64_t thread,
                   const void *data, size_t size);

/* The other half of a B or E line, or NULL. */
struct open_span *open_spans_find(const struct open_spans *spans, const struct line *line,
                                  int64_t thread);
void open_spans_remove(struct open_spans *spans, struct open_span *span);

/* Fills a zeroed `copy`. */
int open_spans_copy(struct open_spans *copy, const struct open_spans *spans);
void open_spans_free(struct open_spans *spans);
