/*
 * The names of rankfs's own files in SOURCE.
 *
 *     rankfs.next          settings kept for the next run
 *     RUN/rankfs.run       the run's manifest, which marks the folder as a run
 *     RUN/control          settings for its ranks
 *     RUN/host-ID.beats    on a network filesystem, the latest heartbeats of one host's ranks
 *     RUN/rank0.state      who the rank is, its heartbeat and its last snapshot
 *     RUN/rank0.N.log      its events: segment N, of which the last two are kept
 *     RUN/rank0.spool      only in format version 1: its rings while it lives
 *     RUN/rank0.dumps      its dumps, once it has any
 *     RUN/rank0.crash      why it failed, if it did
 *     RUN/rank0.stacks     its stacks, once any have been taken
 *     RUN/host-HASH.names  the names of the addresses that one host's ranks have met
 *     RUN/rankfs.lease     held by the rankfs-run that is finding out whether the job hangs
 *     RUN/rankfs.ended     made by the one that ends it
 */
#pragma once

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "store/checksum.h"

#define LAYOUT_NEXT "rankfs.next"
#define LAYOUT_MANIFEST "rankfs.run"
#define LAYOUT_CONTROL FILE_CONTROL
#define LAYOUT_LEASE "rankfs.lease"
#define LAYOUT_ENDED "rankfs.ended"
#define LAYOUT_STAGING ".rankfs-" /* begins the name of a run's folder while it is being made */

/* Every name in a run's folder, for fnmatch with FNM_EXTMATCH. rankfs --prune removes these. */
#define LAYOUT_RUN_FILES                                                   \
    "@(control|rankfs.@(run|lease|ended)|host-+([0-9a-f]).@(names|beats)|" \
    "rank+([0-9]).@(state|+([0-9]).log|spool|dumps|crash|stacks?(.new)))"

struct layout_name {
    char text[48];
};

/* `suffix` is "state", "spool" or "dumps". */
static inline struct layout_name layout_rank_file(int rank, const char *suffix)
{
    struct layout_name name;
    snprintf(name.text, sizeof(name.text), "rank%d.%s", rank, suffix);
    return name;
}

static inline struct layout_name layout_segment(int rank, uint32_t segment)
{
    struct layout_name name;
    snprintf(name.text, sizeof(name.text), "rank%d.%" PRIu32 ".log", rank, segment);
    return name;
}

static inline struct layout_name layout_names(const char *host)
{
    struct layout_name name;
    snprintf(name.text, sizeof(name.text), "host-%016" PRIx64 ".names",
             checksum(host, strlen(host), 0));
    return name;
}

static inline struct layout_name layout_host_file(uint64_t relay)
{
    struct layout_name name;
    snprintf(name.text, sizeof(name.text), "host-%016" PRIx64 ".beats", relay);
    return name;
}

/* The rank whose file with that suffix is called `name`, or -1. */
static inline int layout_parse_rank(const char *name, const char *suffix)
{
    if (strncmp(name, "rank", 4))
        return -1;
    char *end;
    long rank = strtol(name + 4, &end, 10);
    if (rank < 0 || rank >= RANK_LIMIT || *end != '.' || strcmp(end + 1, suffix))
        return -1;
    return strcmp(name, layout_rank_file((int)rank, suffix).text) ? -1 : (int)rank;
}

/* Whether `name`, directly in the folder `source`, is a run or another file of rankfs's. */
static inline bool layout_owns(int source, const char *name)
{
    char manifest[NAME_MAX + sizeof("/" LAYOUT_MANIFEST)];
    memcpy(mempcpy(manifest, name, strnlen(name, NAME_MAX)), "/" LAYOUT_MANIFEST,
           sizeof("/" LAYOUT_MANIFEST));
    return !strcmp(name, LAYOUT_NEXT) || !strncmp(name, LAYOUT_STAGING, strlen(LAYOUT_STAGING)) ||
           !faccessat(source, manifest, F_OK, 0);
}
