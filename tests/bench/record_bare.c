/* The least that any tracer does for an event: it reads the clock, and stores into a ring. */
#include "record.h"
#include "store/ticks.h"

#define RING_EVENTS (1 << 15)

static volatile struct {
    uint64_t ticks;
    int64_t step, peer;
} ring[RING_EVENTS];

int main(int argc, char **argv)
{
    for (int64_t n = 0, count = record_count(argc, argv); n < count; n++) {
        ring[n % RING_EVENTS].ticks = ticks_read(true);
        ring[n % RING_EVENTS].step = record_step(n);
        ring[n % RING_EVENTS].peer = record_peer(n);
    }
    return EXIT_SUCCESS;
}
