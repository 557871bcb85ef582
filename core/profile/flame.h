/*
 * The ranks' sampled stacks outside calls, merged into one tree, as a flame graph draws it.
 *
 * Unlike those of hotspots.h, its times are summed over threads, so that a frame is as wide as
 * those above it. Frames in square brackets are no code: they say whose the stack is, or its state.
 */
#pragma once

#include "base/table.h"
#include "formats/run.h"
#include "store/stack_rows.h"

/* Past this many frames, a stack that is new is cut short. */
#define FLAME_LIMIT 200000

/* Frames are numbered from 1, and a frame comes after its caller. */
struct flame_frame {
    uint32_t name;   /* the offset of its text in `names`; escape that before showing it */
    uint32_t caller; /* or 0 */
    uint32_t first_callee, next; /* each list is in the order of the names */
    enum code_owner owner;       /* CODE_UNKNOWN for a frame that is no code */
    bool is_blocked;
    double own_time, time; /* nanoseconds, without and with its callees */
};

/* Zeroed, it is empty. */
struct flame {
    struct buffer frames; /* of struct flame_frame */
    struct buffer names;
    uint32_t first; /* of the outermost frames */
    double time;
    struct table numbers;
};

enum flame_naming {
    FLAME_BY_FUNCTION, /* "refine" */
    FLAME_BY_LINE,     /* "refine (slow.c:25)", in the user's own code */
};

/* Fills a zeroed `flame`, which the caller frees either way. `run` may be NULL. */
int flame_take(struct flame *flame, struct run *run, enum flame_naming naming);
void flame_free(struct flame *flame);

static inline uint32_t flame_count(const struct flame *flame)
{
    return (uint32_t)BUFFER_COUNT(&flame->frames, struct flame_frame);
}

static inline struct flame_frame *flame_at(const struct flame *flame, uint32_t number)
{
    return &BUFFER_ITEMS(&flame->frames, struct flame_frame)[number - 1];
}

static inline const char *flame_name(const struct flame *flame, const struct flame_frame *frame)
{
    return flame->names.data + frame->name;
}
