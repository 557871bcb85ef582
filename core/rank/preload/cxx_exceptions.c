/*
 * Reports an uncaught C++ exception with its type and text.
 *
 * It stands in for the function with which libstdc++ prints such an exception before it aborts. The
 * stack has not been unwound then, so it still shows the line that threw.
 */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "rank/guest/cxx_exception.h"
#include "rank/preload/report.h"

#define TERMINATE_HANDLER "_ZN9__gnu_cxx27__verbose_terminate_handlerEv"

/* The exception that ends the program, or NULL. */
static void *find_thrown(void *library)
{
    struct cxx_exception **(*get_globals)(void) = dlsym(library, "__cxa_get_globals");
    struct cxx_exception *exception = get_globals ? *get_globals() : NULL;
    return exception ? cxx_exception_object(exception) : NULL;
}

static void report_thrown(void *handle, void *thrown)
{
    struct cxx_library library = cxx_library_find(handle);
    const char *what = cxx_exception_what(&library, thrown, false);
    char text[CRASH_TEXT_LIMIT];
    snprintf(text, sizeof(text), "%s%s%s", cxx_demangle(&library, cxx_exception_type(thrown)).text,
             *what ? ": " : "", what);
    rankfs_report_crash(CRASH_EXCEPTION, 0, text);
}

EXPORTED _Noreturn void terminate_verbosely(void) __asm__(TERMINATE_HANDLER);

void terminate_verbosely(void)
{
    /*
     * The caller's libstdc++ may have been loaded with RTLD_LOCAL, or be part of another library.
     */
    Dl_info caller;
    void *library = dladdr(__builtin_return_address(0), &caller)
                        ? dlopen(caller.dli_fname, RTLD_LAZY | RTLD_NOLOAD)
                        : NULL;
    void (*next)(void) = library ? dlsym(library, TERMINATE_HANDLER) : NULL;
    if (!next || next == terminate_verbosely) {
        library = RTLD_DEFAULT;
        next = dlsym(RTLD_NEXT, TERMINATE_HANDLER);
    }
    void *thrown = find_thrown(library);
    if (thrown)
        report_thrown(library, thrown);
    if (next)
        next();
    abort();
}
