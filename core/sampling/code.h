/*
 * The code that samples have met: each address or instruction of Python once, with its frames.
 *
 * A sample is kept as the numbers of its entries here. Native code is named later, many addresses
 * at once. Python is named at once, since that needs the process.
 */
#pragma once

#include "inspect/inspect.h"
#include "symbols/naming.h"

/* What a frame says about the stack that it is in. */
enum code_trait {
    TRAIT_USER = 1 << 0,
    TRAIT_WORK = 1 << 1,       /* the user's, a package's or the interpreter's */
    TRAIT_IDLE_LOOP = 1 << 2,  /* where a library's pool spins until it has work */
    TRAIT_FORK_START = 1 << 3, /* the frames outside it are the parent process's */
    TRAIT_LOADER = 1 << 4,     /* anywhere in PyTorch's DataLoader */
    TRAIT_LOADER_WORKER = 1 << 5,
    TRAIT_LOADER_FETCH = 1 << 6,
    TRAIT_COLLECTOR = 1 << 7,
    TRAIT_DEVICE_WAIT = 1 << 8,
    TRAIT_PYTHON = 1 << 9,
    TRAIT_INTERPRETER = 1 << 10, /* its native code */
};

struct code_entry {
    struct code_address address;
    struct object *object; /* to name it from, or NULL */

    /* Once it is named. */
    uint32_t first_frame, frames; /* in `named`, innermost first */
    uint32_t traits;              /* enum code_trait */
    uint64_t identity;            /* the same for entries whose frames read alike */
};

/* Open `naming`, and zero the rest. */
struct sampled_code {
    struct naming naming;
    struct snapshot named;
    struct buffer entries; /* of struct code_entry */
    struct table index;
    size_t named_entries; /* all before this one have their frames */
};

/*
 * Appends the view's entries to `numbers`, as uint32_t and innermost first, and returns the traits
 * of its Python frames. The inspection must stay open until sampled_code_name.
 */
uint32_t sampled_code_add_view(struct sampled_code *code, struct inspection *inspection,
                               const struct thread_view *view, struct buffer *numbers);

void sampled_code_name(struct sampled_code *code);

static inline const struct code_entry *sampled_code_entry(const struct sampled_code *code,
                                                          uint32_t number)
{
    return &BUFFER_ITEMS(&code->entries, struct code_entry)[number];
}

/* Forgets every entry, but not the names of addresses. */
void sampled_code_clear(struct sampled_code *code);
void sampled_code_close(struct sampled_code *code);
