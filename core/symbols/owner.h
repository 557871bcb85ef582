/* Tells whose code a frame runs, from its names and paths alone. */
#pragma once

#include "store/stacks.h"

/* By a binary's path. CODE_USER means that it may hold the user's code. */
enum code_owner owner_of_object(const char *object);

/* `file` and `function` may be "". */
enum code_owner owner_of_native(const char *object, const char *file, const char *function);

enum code_owner owner_of_python(const char *file);

const char *owner_name(uint32_t owner); /* "user", "package", "mpi" and so on */
