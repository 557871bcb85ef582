/*
 * The functions that stand in for the methods of PyTorch's backends that return a Work.
 *
 * They are C++ only because C cannot pass on a class that is returned by value. Every argument of
 * those methods is an integer or a reference, so they are passed on as machine words.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define ENTRY_LIMIT 64
#define ENTRY_ARGUMENTS 5 /* after `this`; as many as any method has */

#ifdef __cplusplus
extern "C" {
#endif

/* The entry point with this number, which is below ENTRY_LIMIT. */
void *entry_address(unsigned number);

/* Calls Work::getDuration, which is `method`. Negative if that throws. */
float entry_try_duration(void *method, const void *work);

/* Entry points call these around the method, which the first returns. hooks.c has them. */
void *entry_begin(unsigned number, const void *backend, const uintptr_t arguments[ENTRY_ARGUMENTS]);
void entry_end(bool returned);

#ifdef __cplusplus
}
#endif
