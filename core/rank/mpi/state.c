#include "rank/mpi/state.h"

struct state state = {
    .lock = PTHREAD_MUTEX_INITIALIZER,
    .memory_lock = PTHREAD_MUTEX_INITIALIZER,
};
