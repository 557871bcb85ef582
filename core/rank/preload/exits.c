/*
 * Learns where the program asks to exit. A return from main has no line.
 *
 * A rank's trace takes the news. A process that may be a rank, but has opened no trace yet, tells
 * rankfs-run instead.
 */
#include <stdlib.h>
#include <unistd.h>

#include "protocol/exit_call.h"
#include "rank/preload/next.h"
#include "rank/preload/origin.h"
#include "rank/preload/start.h"

DEFINE_NEXT(exit)
DEFINE_NEXT(_exit)

static exit_listener *_Atomic listener;
static _Atomic pid_t listening; /* its process: a child of vfork shares this memory */

/* Only CPython has this. */
extern void Py_Exit(int status) __attribute__((weak, visibility("default")));

void rankfs_listen_for_exit(exit_listener *new_listener)
{
    listener = new_listener;
    listening = getpid();
}

static void tell(struct exit_call call)
{
    int saved_errno = errno;
    call.status &= 0xff;
    if (listening == getpid())
        listener(&call);
    else
        start_note_exit(&call);
    errno = saved_errno;
}

/* The interpreter's own call of exit says nothing about the program. */
static bool is_in_interpreter(const void *site)
{
    Dl_info caller, python;
    return Py_Exit && dladdr(site, &caller) && dladdr(Py_Exit, &python) &&
           caller.dli_fbase == python.dli_fbase;
}

EXPORTED void exit(int status)
{
    const void *site = __builtin_return_address(0);
    if (!is_in_interpreter(site))
        tell((struct exit_call){status, site, .is_immediate = false});
    next_exit()(status);
    __builtin_unreachable();
}

EXPORTED void _exit(int status)
{
    tell((struct exit_call){status, __builtin_return_address(0), .is_immediate = true});
    next__exit()(status);
    __builtin_unreachable();
}

EXPORTED void _Exit(int status)
{
    tell((struct exit_call){status, __builtin_return_address(0), .is_immediate = true});
    next__exit()(status);
    __builtin_unreachable();
}

/* For sitecustomize.py, since Python's frames are gone by the time that it calls exit. */
EXPORTED void rankfs_report_exit(int status, const char *frames);

void rankfs_report_exit(int status, const char *frames)
{
    tell((struct exit_call){status, .frames = frames});
}

static void note_return(int status, void *unused)
{
    (void)unused;
    if (!listening)
        tell((struct exit_call){.status = status});
}

__attribute__((constructor)) static void find_exits(void)
{
    on_exit(note_return, NULL);
    next_exit();
    next__exit();
}
