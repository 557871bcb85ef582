/* Limits on other tools' files, and the words that name them. rankfs-sources(7) has them. */
#pragma once

#define EVENT_LIMIT (32 << 20)
#define EVENT_LIMIT_TEXT "over the event size limit of 32 MiB"

/* Deflate can reach 1,032 to 1. Traces stay below 100, and one event repeated below 400. */
#define EXPANSION_LIMIT 500
#define EXPANSION_ALLOWANCE (16 << 20) /* this much may come from any input */
#define EXPANSION_LIMIT_TEXT "over the gzip expansion limit of 500 times"

/* A file's format must show within this many bytes. */
#define RECOGNITION_LIMIT (4 << 20)
#define RECOGNITION_LIMIT_TEXT "the first 4 MiB"

/* Unix nanoseconds in 1973. A time below this has some other origin or unit. */
#define EARLIEST_TIME INT64_C(100000000000000000)

#define CACHE_LIMIT (UINT64_C(4) << 30)
