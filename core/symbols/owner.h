/*
 * Tells whose code a frame runs, from its names and paths alone, and so which frame of a chain is
 * the user's line. This is the one rule for that: in a rank, in stacks, and in other tools' files.
 *
 * `own` lists installed code that counts as the user's, and may be "". Its entries are parted by
 * colons: the absolute path of a folder or a file, or the name of a package or a library.
 */
#pragma once

#include "store/stacks.h"

/* Whether `text` matches one of some shell patterns, which are parted by spaces. */
bool owner_matches(const char *patterns, const char *text);

/* What follows site-packages/ in `path`, or NULL. */
const char *owner_path_in_packages(const char *path);

/* Whether `own` has the binary or source file. */
bool owner_is_listed(const char *own, const char *path);

/* By a binary's path. CODE_USER means that it may hold the user's code. */
enum code_owner owner_of_object(const char *object);

/* `file` and `function` may be "". */
enum code_owner owner_of_native(const char *own, const char *object, const char *file,
                                const char *function);

enum code_owner owner_of_python(const char *own, const char *file);

const char *owner_name(uint32_t owner); /* "user", "package", "mpi" and so on */

/* How well a frame would serve as the user's line. Each is better than the one before. */
enum line_fit {
    FIT_NONE,           /* it is rankfs's own, or the system's and has no name */
    FIT_SYSTEM,         /* in MPI, libc or the interpreter, or in a library and has no name */
    FIT_LIBRARY,        /* in an installed library, in PyTorch itself, or in generated code */
    FIT_PYTHON_PACKAGE, /* where only Python's frames are known, nothing less is worth showing */
    FIT_USER,
};

enum line_fit line_fit_of_python(const char *own, const char *file);

/* Of the first of `count` frames, innermost first, whose text is in `names`. */
enum line_fit line_fit_of_frame(const struct snapshot *names, const struct stack_frame *frames,
                                size_t count);

#define LINE_CALLERS 3

/* The innermost of the frames that fit best, and its nearest callers that fit as well. */
struct line_choice {
    enum line_fit fit; /* start it at the least that will do, and the rest at zero */
    size_t count;
    const void *frames[1 + LINE_CALLERS];
};

/* Takes each frame in turn, innermost first. Returns false once no further one can matter. */
static inline bool line_choice_offer(struct line_choice *choice, const void *frame,
                                     enum line_fit fit)
{
    if (fit > choice->fit) {
        choice->fit = fit;
        choice->count = 0;
    }
    if (fit == choice->fit && choice->count < (fit > FIT_SYSTEM ? COUNT_OF(choice->frames) : 1))
        choice->frames[choice->count++] = frame;
    return choice->fit != FIT_USER || choice->count < COUNT_OF(choice->frames);
}
