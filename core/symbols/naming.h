/* Names addresses once for all the ranks of a host, through a names file that they share. */
#pragma once

#include "symbols/names.h"

struct naming {
    struct names names;
    int fd; /* of the names file, or -1 */
    int folder;
    const char *host;
    bool learning; /* it has met an address that the file lacked */
    bool locked;
};

/* `run` says whose code is the user's. The file is in `folder`; with -1, nothing is shared. */
void naming_open(struct naming *naming, int run, int folder, const char *host);

/*
 * Whether the caller is to look the address up with names_learn. The first time that it is, this
 * waits for any other rank that is naming, since that is most likely naming the same addresses.
 */
bool naming_lacks(struct naming *naming, const struct code_address *address);

/* Both store what was learnt, and let other ranks go on. */
int naming_share(struct naming *naming);
int naming_close(struct naming *naming);
