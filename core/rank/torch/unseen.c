#include "rank/torch/unseen.h"

#include <stdio.h>
#include <unistd.h>

#include "rank/torch/events.h"

static _Atomic bool expected;
static _Atomic uint64_t count;

void unseen_expect(const char *backend)
{
    if (atomic_exchange(&expected, true))
        return;
    state_begin();
    state.incomplete = true;
    state_end();
    if (state.rank == 0)
        dprintf(STDERR_FILENO, "rankfs: operations of %.64s are counted, but not traced\n",
                backend);
}

/* Works with no title also stand for Python's futures, and for what torch.compile only traces. */
void unseen_count(const char *title)
{
    if (title)
        unseen_expect(title);
    if (expected)
        event_unseen(title ?: "", ++count);
}
