/* Stands in for libc's allocator in each library that runs in a rank. heap.h says why. */
#include <string.h>

#include "rank/guest/heap.h"

typedef int comparison(const void *left, const void *right);

/* The linker's --wrap sends calls of NAME to __wrap_NAME. */
void *wrap_malloc(size_t size) __asm__("__wrap_malloc");
void *wrap_calloc(size_t count, size_t size) __asm__("__wrap_calloc");
void *wrap_realloc(void *memory, size_t size) __asm__("__wrap_realloc");
void wrap_free(void *memory) __asm__("__wrap_free");
void wrap_qsort(void *items, size_t count, size_t size,
                comparison *compare) __asm__("__wrap_qsort");
void libc_qsort(void *items, size_t count, size_t size,
                comparison *compare) __asm__("__real_qsort");

void *wrap_malloc(size_t size)
{
    return rankfs_runtime_realloc(NULL, size);
}

void *wrap_calloc(size_t count, size_t size)
{
    return rankfs_runtime_calloc(count, size);
}

void *wrap_realloc(void *memory, size_t size)
{
    return rankfs_runtime_realloc(memory, size);
}

void wrap_free(void *memory)
{
    rankfs_runtime_free(memory);
}

/* Merges the sorted items from `left` to `middle` with those from there to `end`. */
static void merge(char *left, const char *middle, const char *end, size_t size, comparison *compare,
                  char *scratch)
{
    const char *first = left, *second = middle;
    char *out = scratch;
    while (first < middle) {
        const char **next = second < end && compare(second, first) < 0 ? &second : &first;
        out = mempcpy(out, *next, size);
        *next += size;
    }
    memcpy(left, scratch, (size_t)(out - scratch));
}

/* libc's qsort takes its scratch space from malloc. */
void wrap_qsort(void *items, size_t count, size_t size, comparison *compare)
{
    char *start = items, *scratch = rankfs_runtime_realloc(NULL, count * size);
    if (!scratch) {
        libc_qsort(items, count, size, compare);
        return;
    }
    for (size_t width = 1; width < count; width *= 2)
        for (size_t left = 0; left + width < count; left += 2 * width)
            merge(start + left * size, start + (left + width) * size,
                  start + MIN(left + 2 * width, count) * size, size, compare, scratch);
    rankfs_runtime_free(scratch);
}
