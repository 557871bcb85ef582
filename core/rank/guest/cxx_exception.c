#include "rank/guest/cxx_exception.h"

#include <dlfcn.h>
#include <stdio.h>

/* "GNUCC++" and then 0, or 1 for an exception that std::rethrow_exception threw again. */
#define CLASS_PRIMARY UINT64_C(0x474e5543432b2b00)
#define CLASS_DEPENDENT (CLASS_PRIMARY | 1)

/* In std::exception's table of virtual functions, what() follows the two destructors. */
#define WHAT_SLOT 2

struct type_info {
    const void *functions;
    const char *name;
};

struct cxx_library cxx_library_find(void *handle)
{
    return (struct cxx_library){
        .exception_type = dlsym(handle, "_ZTISt9exception"),
        .can_catch =
            dlsym(handle, "_ZNK10__cxxabiv117__class_type_info10__do_catchEPKSt9type_infoPPvj"),
        .demangle = dlsym(handle, "__cxa_demangle"),
        .free = dlsym(RTLD_DEFAULT, "free"),
        .plain_what = {dlsym(handle, "_ZNKSt13runtime_error4whatEv"),
                       dlsym(handle, "_ZNKSt11logic_error4whatEv")},
    };
}

void *cxx_exception_object(struct cxx_exception *exception)
{
    if (exception->unwind.exception_class == CLASS_PRIMARY)
        return exception + 1;
    return exception->unwind.exception_class == CLASS_DEPENDENT ? exception->type_or_object : NULL;
}

static const struct type_info *type_of(const void *object)
{
    return ((const struct cxx_exception *)object - 1)->type_or_object;
}

const char *cxx_exception_type(const void *object)
{
    const char *name = type_of(object)->name;
    return name + (*name == '*'); /* which marks a local type */
}

const char *cxx_exception_what(const struct cxx_library *library, void *object, bool only_if_plain)
{
    if (!library->exception_type || !library->can_catch ||
        !library->can_catch(library->exception_type, type_of(object), &object, 1))
        return "";
    const char *(**functions)(void *) = *(void **)object;
    const void *what = functions[WHAT_SLOT];
    if (only_if_plain && what != library->plain_what[0] && what != library->plain_what[1])
        return "";
    return functions[WHAT_SLOT](object) ?: "";
}

struct cxx_name cxx_demangle(const struct cxx_library *library, const char *type)
{
    struct cxx_name name;
    char *plain = library->demangle ? library->demangle(type, NULL, NULL, &(int){0}) : NULL;
    snprintf(name.text, sizeof(name.text), "%s", plain ?: type);
    library->free(plain);
    return name;
}
