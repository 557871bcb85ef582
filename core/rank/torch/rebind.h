/*
 * Sends libtorch's calls of some of its own functions to rankfs's, after it has been loaded.
 *
 * The result is what preloading would give: the dynamic loader's slots for those symbols, in
 * global offset tables and in C++ tables of virtual functions, get another address. No code is
 * changed. A C++ symbol spells out its parameters, so a function whose parameters have changed is
 * simply not found.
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

/* Sets each `original`, and changes nothing else. */
void rebind_find(struct rebinding *rebindings, size_t count);

/* Returns 0, or a negative errno if some slots could not be made writable. */
int rebind_apply(struct rebinding *rebindings, size_t count);
