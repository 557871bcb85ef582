#include "rank/preload/tracing_consent.h"

#include <stdarg.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/common.h"
#include "rank/preload/next.h"
#include "rank/preload/origin.h"

/* The process that has made a choice of its own. A child of a fork does not inherit one. */
static _Atomic pid_t chooser;
static _Atomic unsigned long choice;

DEFINE_NEXT(prctl)

EXPORTED int prctl(int option, ...)
{
    unsigned long words[4];
    va_list arguments;
    va_start(arguments, option);
    for (size_t i = 0; i < COUNT_OF(words); i++)
        words[i] = va_arg(arguments, unsigned long);
    va_end(arguments);
    if (option == PR_SET_PTRACER) {
        choice = words[0];
        chooser = getpid();
    }
    return next_prctl()(option, words[0], words[1], words[2], words[3]);
}

void tracing_consent_give(pid_t supervisor)
{
    if (!supervisor || chooser == getpid())
        return;
    next_prctl()(PR_SET_PTRACER, (unsigned long)supervisor, 0UL, 0UL, 0UL);
    /* Another thread may have chosen at this very moment. */
    if (chooser == getpid())
        next_prctl()(PR_SET_PTRACER, choice, 0UL, 0UL, 0UL);
}

__attribute__((constructor)) static void find_prctl(void)
{
    next_prctl();
}
