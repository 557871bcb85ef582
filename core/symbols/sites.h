/* Names call sites: "solver.c:88" where there is debug information, else "app+0x1a2b". */
#pragma once

#include "stacks/sites.h"

struct sites {
    struct site_finder finder;
};

struct site_name {
    char text[160];
};

static inline struct site_name sites_name(struct sites *sites, const struct snapshot *snapshot,
                                          uint32_t site, uid_t owner, gid_t group)
{
    struct place place;
    struct site_name name;
    site_place(&sites->finder, &(struct site_origin){.owner = owner, .group = group}, snapshot,
               site, &place);
    memcpy(name.text, place.site, sizeof(name.text));
    return name;
}

static inline void sites_close(struct sites *sites)
{
    site_finder_close(&sites->finder);
}
