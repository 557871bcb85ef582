/* The user's line in a chain of frames, as owner.h chooses it, in words that can be shown. */
#pragma once

#include "symbols/owner.h"

/* Zeroed, nothing is known. Its text is as found in a trace or a binary: escape it to show it. */
struct place {
    char site[160];                  /* "io.c:41", or "solver+0x1a2b" without debug information */
    char function[160];              /* that holds the site, or "" */
    char callers[LINE_CALLERS][160]; /* the user's nearest, written as `site` is */
    size_t caller_count;
    bool is_users; /* false if no frame was the user's, so that the site is in a library */

    /* Only a thread has these. */
    enum stack_state state;
    char doing[256]; /* open("input.fifo"), or "" */
    char cut[160];   /* why the stack is short or missing, or "" */
};

/* From `count` frames, innermost first, whose text is in `names`. */
void place_of_frames(struct place *place, const struct snapshot *names,
                     const struct stack_frame *frames, size_t count);

void place_of_thread(struct place *place, const struct snapshot *stacks,
                     const struct stack *thread);

/* Whether a site is a line of a source file, and not an address. */
bool place_is_line(const char *site);

/* Writes a frame's position as `site` is written. */
void place_name_frame(char name[160], const struct snapshot *names,
                      const struct stack_frame *frame);
