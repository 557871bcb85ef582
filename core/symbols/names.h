/*
 * The names of addresses in binaries, and the file in which the ranks of one host share them.
 *
 * RUN/host-HASH.names is a series of BLOCK_NAMES, each a snapshot with only SNAPSHOT_FRAMES. It is
 * only appended to, under a lock. It spares every rank but the first the work of naming an address,
 * and it keeps the lines of snapshots' sites when the binaries are gone.
 */
#pragma once

#include "store/manifest.h"
#include "store/stacks.h"
#include "symbols/object.h"

/* A place in a binary, as a frame or a snapshot's site gives it. */
struct code_address {
    const char *object;
    const char *build_id;
    uint64_t offset;
    bool exact; /* see FRAME_EXACT */
};

/* Zeroed, it is empty. */
struct names {
    struct snapshot known; /* frames: for each address, its inlined ones and then its own */
    struct table index;
    uint32_t stored;             /* how many of those frames the file has */
    uint64_t file_offset;        /* up to which the file has been read; zero it to read another */
    char own[MANIFEST_OWN_SIZE]; /* the run's, as owner.h takes it */
};

/* The address of a snapshot's site that is not a line of Python. */
struct code_address code_address_of_site(const struct snapshot *snapshot,
                                         const struct snapshot_site *site);

bool names_have(const struct names *names, const struct code_address *address);

/* Looks the address up in `object`, and remembers the answer. */
void names_learn(struct names *names, const struct code_address *address, struct object *object);

/* Adds the address's frames to `out`. An address that is not known gives one without names. */
void names_put_frames(const struct names *names, const struct code_address *address,
                      struct snapshot *out);

/* Adds a frame of Python to `out`. */
void names_put_python(const struct names *names, const char *file, uint32_t line,
                      const char *function, struct snapshot *out);

/* Reads what is new in a names file. Do not call it between names_learn and names_write. */
void names_read(struct names *names, int fd);

/* Appends what has been learnt since names_read. The caller has held the lock since before that. */
int names_write(struct names *names, int fd);

void names_free(struct names *names);
