/* What one look at a rank found, without reading its events. */
#pragma once

#include "formats/native/writer.h"
#include "formats/run.h"

struct sighting {
    struct writer writer;
    enum rank_state state;
    bool unproven;   /* as in struct observation */
    int64_t silence; /* at least this long has passed since its last heartbeat */
};
