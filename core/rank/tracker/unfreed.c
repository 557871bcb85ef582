#include "rank/tracker/unfreed.h"

#include "base/table.h"
#include "rank/tracker/requests.h"

/* Far more than a program needs at once, and far fewer than an MPI allows. */
#define MANY_COMMS 200
#define MANY_REQUESTS 10000

struct maker_count {
    uint64_t key;
    uint64_t count;
};

static void count_maker(struct table *counts, struct unfreed *most, struct call_entry maker)
{
    const void *facts[] = {maker.call, maker.site};
    struct maker_count *slot =
        TABLE_ADD(counts, struct maker_count, table_key(facts, sizeof(facts), 0));
    if (slot && ++slot->count > most->count)
        *most = (struct unfreed){maker, slot->count};
}

struct unfreed unfreed_comms(void)
{
    struct table counts = {0};
    struct unfreed most = {0};
    for (struct list_link *link = link_next(&comms); link != &comms; link = link_next(link)) {
        const struct comm *comm = CONTAINER_OF(link, struct comm, link);
        if (READ_ONCE(comm->has_handle) && comm->maker.call)
            count_maker(&counts, &most, comm->maker);
    }
    table_free(&counts);
    return most.count >= MANY_COMMS ? most : (struct unfreed){0};
}

/* Those that ended at once cost the runtime nothing. */
static bool takes_room(const struct request *request)
{
    return request->handle_kind == HANDLE_REQUEST &&
           !(runtime.handle_has_ended && runtime.handle_has_ended(request->entry.key));
}

struct unfreed unfreed_requests(uint64_t version)
{
    struct table counts = {0};
    struct unfreed most = {0};
    if (READ_ONCE(requests_held) < MANY_REQUESTS)
        return most;
    for (const struct list_link *link = link_next(&requests_by_age);
         link != &requests_by_age && state_version() == version; link = link_next(link)) {
        const struct request *request = CONTAINER_OF(link, struct request, link);
        if (takes_room(request))
            count_maker(&counts, &most, request->start);
    }
    table_free(&counts);
    return most.count >= MANY_REQUESTS ? most : (struct unfreed){0};
}
