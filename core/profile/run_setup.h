/* How a run was set up, in words that can be put beside another run's. */
#pragma once

#include "formats/run.h"

enum setup_aspect {
    SETUP_COMMAND,
    SETUP_RANKS,
    SETUP_HOSTS,
    SETUP_BINDING,
    SETUP_THREADS,
    SETUP_RUNTIME,
    SETUP_ASPECT_COUNT
};

/* Zeroed, nothing is known. */
struct run_setup {
    struct setup_value {
        struct buffer text; /* empty if unknown; escape it before showing it */
        uint64_t key;       /* equal for equal set-ups, also where `text` leaves some out */
    } values[SETUP_ASPECT_COUNT];
};

/* Fills a zeroed `setup`, which the caller frees either way. */
int run_setup_take(struct run_setup *setup, struct run *run);
void run_setup_free(struct run_setup *setup);

const char *setup_aspect_name(enum setup_aspect aspect); /* "command", "ranks" and so on */
