/*
 * Reports an uncaught C++ exception with its type and text.
 *
 * It stands in for the function with which libstdc++ prints such an exception before it aborts. The
 * stack has not been unwound then, so it still shows the line that threw. This library has no C++
 * in it, and reads the exception as the Itanium C++ ABI lays it out.
 */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unwind.h>

#include "rank/preload/report.h"

#define TERMINATE_HANDLER "_ZN9__gnu_cxx27__verbose_terminate_handlerEv"
#define TYPE_OF_STD_EXCEPTION "_ZTISt9exception"
#define CLASS_CAN_CATCH "_ZNK10__cxxabiv117__class_type_info10__do_catchEPKSt9type_infoPPvj"

/* In std::exception's table of virtual functions, what() follows the two destructors. */
#define WHAT_SLOT 2

struct type_info {
    const void *functions;
    const char *name;
};

/* What precedes a thrown object. */
struct exception_header {
    void *type_or_primary;
    void (*destroy)(void *);
    void (*unexpected_handler)(void);
    void (*terminate_handler)(void);
    struct exception_header *next;
    int handler_count;
    int handler_switch_value;
    const void *action_record;
    const void *language_data;
    uintptr_t catch_temporary;
    void *adjusted_pointer;
    struct _Unwind_Exception unwind;
};

/* "GNUCC++" and then 0, or 1 for an exception that std::rethrow_exception threw again. */
#define CLASS_PRIMARY UINT64_C(0x474e5543432b2b00)
#define CLASS_DEPENDENT (CLASS_PRIMARY | 1)

/* The exception that ends the program, or NULL. */
static void *find_thrown(void *library)
{
    struct exception_header **(*get_globals)(void) = dlsym(library, "__cxa_get_globals");
    struct exception_header *header = get_globals ? *get_globals() : NULL;
    if (header && header->unwind.exception_class == CLASS_PRIMARY)
        return header + 1;
    if (header && header->unwind.exception_class == CLASS_DEPENDENT)
        return header->type_or_primary;
    return NULL;
}

/* NULL unless it is derived from std::exception. */
static const char *call_what(void *library, const struct type_info *type, void *thrown)
{
    const struct type_info *base = dlsym(library, TYPE_OF_STD_EXCEPTION);
    bool (*can_catch)(const void *, const void *, void **, unsigned) =
        dlsym(library, CLASS_CAN_CATCH);
    if (!base || !can_catch || !can_catch(base, type, &thrown, 1))
        return NULL;
    const char *(**functions)(void *) = *(void **)thrown;
    return functions[WHAT_SLOT](thrown);
}

static void report_thrown(void *library, void *thrown)
{
    const struct type_info *type = ((struct exception_header *)thrown - 1)->type_or_primary;
    const char *mangled = type->name + (*type->name == '*'); /* which marks a local type */
    char *(*demangle)(const char *, char *, size_t *, int *) = dlsym(library, "__cxa_demangle");
    char *name = demangle ? demangle(mangled, NULL, NULL, &(int){0}) : NULL;
    const char *what = call_what(library, type, thrown) ?: "";
    char text[CRASH_TEXT_LIMIT];
    snprintf(text, sizeof(text), "%s%s%s", name ?: mangled, *what ? ": " : "", what);
    free(name);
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
