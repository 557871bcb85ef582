/* What the preloaded library tells librankfs when the program asks to exit. */
#pragma once

#include <stdbool.h>

struct exit_call {
    int status;
    const void *site;   /* where a call in native code would return to; or NULL */
    const char *frames; /* else "LINE\tFILE\tFUNCTION\n" for each Python frame, outermost first */
    bool is_immediate;  /* no exit handler will run, as after _exit */
};

/* It runs on the thread that exits, which may be in a signal handler. */
typedef void exit_listener(const struct exit_call *call);

/* In the preloaded library. A child of a fork does not inherit the listener. */
__attribute__((visibility("default"))) void rankfs_listen_for_exit(exit_listener *listener);
