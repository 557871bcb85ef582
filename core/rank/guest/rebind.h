/*
 * Sends the calls that a loaded library makes of some functions to rankfs's own.
 *
 * The result is what preloading would give, for those libraries alone: the dynamic loader's slots
 * for the symbols, in global offset tables and in C++ tables of virtual functions, get another
 * address. No code is changed. A C++ symbol spells out its parameters, so a function whose
 * parameters have changed is simply not found.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct rebinding {
    const char *symbol;
    void *replacement;
    void *original; /* NULL unless the library that defines it reaches it through a slot */
    bool wanted;    /* whether rebind_apply changes its slots */
};

/* Whose slots are meant. With neither of the first two, those of every library. */
struct rebind_scope {
    const char *soname;  /* this library, and all that need it */
    const void *address; /* the library that holds this */

    /* If set, a quick test that all the symbols pass and most others fail. */
    bool (*may_match)(const char *symbol);
};

/* Sets each `original`, and changes nothing else. */
void rebind_find(const struct rebind_scope *scope, struct rebinding *rebindings, size_t count);

/* Returns 0, or a negative errno if some slots could not be made writable. */
int rebind_apply(const struct rebind_scope *scope, struct rebinding *rebindings, size_t count);

/*
 * Whether the program, or a library other than the one that has this code, defines `symbol`. Unlike
 * a search with dlopen and dlsym, it runs no constructor and leaves dlerror alone.
 */
bool rebind_others_define(const char *symbol);

/* Sets to null each weak reference that `may_match`, unless others define its symbol. */
void rebind_clear_weak(const struct rebind_scope *scope);
