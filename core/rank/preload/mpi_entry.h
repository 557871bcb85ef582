/*
 * The entry points of the preloaded library, which knows no MPI's header.
 *
 * Every argument of an intercepted call is an integer or a pointer, and each takes one register or
 * stack slot, so an entry point passes them on as machine words. It compiles to a jump.
 *
 * Fortran bindings end in the C calls, under the MPI or the PMPI name, and are recorded there.
 * Their own entry points only note where the program made the call.
 */
#pragma once

#include "rank/preload/origin.h"

typedef uintptr_t word;

/* As many as any call has. Where it has fewer, the rest are passed on and never looked at. */
#define ALL_PARAMETERS                                                                      \
    word a, word b, word c, word d, word e, word f, word g, word h, word i, word j, word k, \
        word l, word m, word n
#define ALL_ARGUMENTS a, b, c, d, e, f, g, h, i, j, k, l, m, n

/* The first target of a C call, and the only one of a Fortran call. */
int entry_bind(ALL_PARAMETERS);
int entry_from_fortran(ALL_PARAMETERS);

/* The load pairs with the store in entry_bind, so that `next` is set. */
#define ENTRY(symbol, first_target, is_profiling, parameters, arguments)                 \
    EXPORTED int symbol parameters;                                                      \
    int symbol parameters                                                                \
    {                                                                                    \
        static struct binding binding = {                                                \
            .target = (first_target), .name = #symbol, .profiling = (is_profiling)};     \
        rankfs_origin.binding = &binding;                                                \
        rankfs_origin.site = __builtin_return_address(0);                                \
        __typeof__(symbol) *target = __atomic_load_n(&binding.target, __ATOMIC_ACQUIRE); \
        return target arguments;                                                         \
    }
