/*
 * Decides what other users may do in root's mount: no more than they could do in SOURCE.
 *
 * The thread takes on the caller's identity and tries the files behind a node, so the filesystem
 * that holds them gives the answer, with its ACLs and the way down to SOURCE included.
 */
#pragma once

#include "views/tree.h"

struct caller {
    uid_t user;
    gid_t group;
    struct buffer groups; /* of gid_t */
};

enum intent {
    INTENT_FIND,
    INTENT_READ,
    INTENT_WRITE,
};

/*
 * Returns 0, -EACCES, or what else kept it from telling. The process must be root. If the caller
 * may see only part of the file, sets `*contents` to a reference to that part; so whoever is going
 * to read the file must pass `contents`.
 */
int access_check(const struct node *node, const struct caller *caller, enum intent intent,
                 struct stream **contents);
