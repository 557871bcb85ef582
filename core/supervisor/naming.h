/* Names addresses once for all the ranks of a host, through the names file that they share. */
#pragma once

#include "inspect/binaries.h"
#include "symbols/names.h"

struct naming {
    struct names names;
    int fd; /* of the names file, or -1 */
    int run;
    const char *host;
    bool learning; /* it has met an address that the file lacked */
    bool locked;
};

/* Reads what the host's ranks have named. `run` is the run's folder. */
void naming_open(struct naming *naming, int run, const char *host);

/*
 * Whether the caller is to look the address up with names_learn. The first time that it is, this
 * waits for any other rank that is naming, since that is most likely naming the same addresses.
 */
bool naming_lacks(struct naming *naming, const struct code_address *address);

/* Does all that for the sites of a snapshot of process `pid`. */
void naming_add_sites(struct naming *naming, const struct snapshot *snapshot,
                      const struct binaries *binaries, pid_t pid);

/* Stores what was learnt. */
int naming_close(struct naming *naming);
