#include "rank/tracker/state.h"

struct state state = {
    .lock = PTHREAD_MUTEX_INITIALIZER,
    .memory_lock = PTHREAD_MUTEX_INITIALIZER,
};
