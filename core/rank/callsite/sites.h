/*
 * The places in the program from which calls are made, with their callers in Python or in native
 * code. A site lasts as long as the process.
 */
#pragma once

#include "rank/guest/containers.h"
#include "symbols/owner.h"

#define SITE_LIMIT (1 << 18) /* in one set */
#define CALLER_LIMIT 32      /* frames in one chain */

/*
 * A return address, or a line of Python. With callers, a site is a chain from the outermost frame
 * inwards, so that all the ways to one call in a library share their inner frames.
 */
struct site {
    struct map_entry entry;
    const struct site *inner; /* the frame that this one called, or NULL */
    const void *address;      /* NULL for a line of Python */
    const char *file;
    const char *function;
    uint32_t line;
    enum line_fit fit;

    /* For callers_find. */
    uint32_t caller_slot;
    bool is_outermost;
    uint8_t program_frames; /* how many of its frames are in the program's own file */

    /* The helper's own: its row in the snapshot with that serial number, and in the profile. */
    uint32_t row, profile_row;
    uint64_t row_serial;
};

/* It is the same in every set, so it tells that two threads have called from one site. */
static inline uint64_t site_key(const struct site *site)
{
    return site ? site->entry.key : 0;
}

/* For these two, the caller makes sure that one thread at a time uses the set `sites`. */
static inline struct site *site_find(const struct map *sites, const struct site *inner,
                                     uint64_t key)
{
    return (struct site *)map_find(sites, hash_mix(site_key(inner), key));
}

/* Adds a copy of `model`, with its texts. Returns NULL if there is no room. */
struct site *site_add(struct map *sites, const struct site *model, uint64_t key);

/* For the helper: adds the site's frames, and returns the row of the innermost. */
uint32_t site_describe(const struct site *site, struct snapshot *snapshot);

/* The calling thread's PyThreadState, or NULL. */
const void *python_own_thread(void);

/*
 * `site`, which may be NULL, with the user's line and its callers as its callers. The result is
 * NULL if the thread has no line that is worth showing.
 *
 * A thread's frames do not change while it is in C code, so they are read as they lie in memory,
 * without the GIL. `thread` may be NULL. If it is another thread's state, the caller must hold the
 * GIL.
 */
struct site *python_callers_find(struct map *sites, struct site *site, const void *thread);

/* The exception that the calling thread is handling in Python, or 0: see python/exception.h. */
uint64_t python_own_exception(void);

/*
 * The line that raised it, with its callers; or NULL. Its text is put in `text`, which is empty.
 * For one that a worker process has sent, both are the worker's.
 */
struct site *python_exception_site(struct map *sites, uint64_t exception, struct buffer *text);

/* One thread's own. */
struct site_callers {
    struct map sites;
    uintptr_t stack_low, stack_high; /* both 0 until they are needed */
    uint8_t more_program_frames;     /* how many to follow past the first */
};

/*
 * The site of a call that returns to `address`, with its callers up to the first that is in the
 * program's own file, or else with the lines of Python that made it. `frame` is that of the
 * wrapper. Returns NULL if there is no room.
 *
 * Unwinding takes microseconds, so it is done once for each chain of callers, and notes where on
 * the stack each return address lay. After that a call reads those places: a return address says
 * which function the next frame is of, and so where the next return address is.
 */
struct site *callers_find(struct site_callers *callers, const void *address, const void *frame);
