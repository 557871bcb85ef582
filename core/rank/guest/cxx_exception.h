/*
 * Reads an exception of libstdc++'s, as the Itanium C++ ABI lays it out. The libraries in a rank
 * have no C++ in them, and a process need not have libstdc++.
 */
#pragma once

#include <unwind.h>

#include "base/common.h"

/* What precedes a thrown object. std::rethrow_exception makes one that only points to an object. */
struct cxx_exception {
    void *type_or_object;
    void (*destroy)(void *);
    void (*unexpected_handler)(void);
    void (*terminate_handler)(void);
    struct cxx_exception *next;
    int handler_count;
    int handler_switch_value;
    const void *action_record;
    const void *language_data;
    uintptr_t catch_temporary;
    void *adjusted_pointer;
    struct _Unwind_Exception unwind;
};

/* What is needed of libstdc++. Any of it may be NULL. */
struct cxx_library {
    const void *exception_type;
    bool (*can_catch)(const void *base, const void *type, void **object, unsigned outer);
    char *(*demangle)(const char *mangled, char *buffer, size_t *size, int *status);
    void (*free)(void *);      /* the program's, since a library in a rank may have its own */
    const void *plain_what[2]; /* what() of std::runtime_error and std::logic_error */
};

/* `handle` is as for dlsym. */
struct cxx_library cxx_library_find(void *handle);

/* NULL if the exception is of another language. */
void *cxx_exception_object(struct cxx_exception *exception);

/* The mangled name of a thrown object's type. */
const char *cxx_exception_type(const void *object);

/*
 * Its what(), or "" if it is no std::exception. With `only_if_plain` none of the program's code is
 * run, which may take any time.
 */
const char *cxx_exception_what(const struct cxx_library *library, void *object, bool only_if_plain);

struct cxx_name {
    char text[256];
};

/* Such as "std::runtime_error". */
struct cxx_name cxx_demangle(const struct cxx_library *library, const char *type);
