/* Sorting and searching a buffer of structs. */
#pragma once

#include <stdlib.h>

#include "base/buffer.h"

/* -1, 0 or 1. Chain keys with ?: */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

typedef int sorted_order(const void *left, const void *right);

/* The order of ints, and of structs that begin with one. */
static inline int sorted_by_int(const void *left, const void *right)
{
    return COMPARE(*(const int *)left, *(const int *)right);
}

static inline void sorted_sort(struct buffer *items, size_t item_size, sorted_order *order)
{
    if (items->data)
        qsort(items->data, items->size / item_size, item_size, order);
}

/* The index of the first item that does not come before `key`, which is an item itself. */
static inline size_t sorted_find(const struct buffer *items, size_t item_size, const void *key,
                                 sorted_order *order)
{
    size_t low = 0, high = items->size / item_size;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (order(items->data + middle * item_size, key) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}
