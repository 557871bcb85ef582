#include "stacks/sites.h"

#include "base/file.h"
#include "formats/native/native_run.h"
#include "symbols/owner.h"

#define CHAIN_LIMIT 64

/* Past this many, the finder starts anew. */
#define PLACE_LIMIT 16384

struct known_place {
    uint64_t key;
    struct place place;
};

static uint64_t text_key(const char *text, uint64_t seed)
{
    return table_key(text, strlen(text), seed);
}

static size_t follow_chain(const struct snapshot *snapshot, uint32_t row,
                           const struct snapshot_site *chain[CHAIN_LIMIT])
{
    size_t count = 0;
    while (count < CHAIN_LIMIT && (chain[count] = snapshot_row(snapshot, SNAPSHOT_SITES, row)))
        row = chain[count++]->caller;
    return count;
}

/* The same on every rank that has this chain. */
static uint64_t chain_key(const struct snapshot *snapshot, const struct snapshot_site **chain,
                          size_t count)
{
    uint64_t key = 0;
    for (size_t i = 0; i < count; i++) {
        const struct snapshot_site *site = chain[i];
        key = text_key(snapshot_text(snapshot, site->binary ?: site->file), key + site->line);
        key =
            text_key(snapshot_text(snapshot, site->build_id ?: site->function), key + site->offset);
    }
    return key;
}

static void read_stored_names(struct site_finder *finder, const struct site_origin *origin)
{
    size_t known = finder->hosts.count;
    if (!origin->run || origin->run->format != FORMAT_RANKFS || !origin->host ||
        !TABLE_ADD(&finder->hosts, uint64_t, text_key(origin->host, 0)) ||
        finder->hosts.count == known)
        return;
    int fd = native_open_names(origin->run, origin->host);
    finder->names.file_offset = 0;
    if (fd >= 0)
        names_read(&finder->names, fd);
    file_close(&fd);
}

static void read_binary(struct site_finder *finder, const struct site_origin *origin,
                        const struct code_address *address)
{
    uint64_t key = text_key(address->object, text_key(address->build_id, origin->owner));
    if (key != finder->object_key) {
        struct binary binary = {
            .path = address->object,
            .build_id = address->build_id,
            .owner = origin->owner,
            .group = origin->group,
        };
        object_close(finder->object);
        finder->object = object_open(&binary);
        finder->object_key = key;
    }
    if (finder->object)
        names_learn(&finder->names, address, finder->object);
}

static void put_frames(struct site_finder *finder, const struct site_origin *origin,
                       struct code_address address, bool read_libraries, struct snapshot *frames)
{
    char path[PATH_MAX];
    address.object = binary_plain_path(path, address.object);
    if (!names_have(&finder->names, &address))
        read_stored_names(finder, origin);
    if (!names_have(&finder->names, &address) &&
        (read_libraries || owner_of_object(address.object) == CODE_USER ||
         owner_is_listed(finder->names.own, address.object)))
        read_binary(finder, origin, &address);
    names_put_frames(&finder->names, &address, frames);
}

static void place_chain(struct site_finder *finder, const struct site_origin *origin,
                        const struct snapshot *snapshot, const struct snapshot_site **chain,
                        size_t count, struct place *place)
{
    /* Libraries can be large, and their names matter only where no line is the user's. */
    for (int pass = 0; pass < 2 && !(place->is_users && place_is_line(place->site)); pass++) {
        struct snapshot frames = {0};
        for (size_t i = 0; i < count; i++)
            if (chain[i]->binary)
                put_frames(finder, origin, code_address_of_site(snapshot, chain[i]), pass, &frames);
            else
                names_put_python(&finder->names, snapshot_text(snapshot, chain[i]->file),
                                 chain[i]->line, snapshot_text(snapshot, chain[i]->function),
                                 &frames);
        place_of_frames(place, &frames, SNAPSHOT_ROWS(&frames, SNAPSHOT_FRAMES, struct stack_frame),
                        snapshot_count(&frames, SNAPSHOT_FRAMES));
        snapshot_free(&frames);
    }
}

void site_place(struct site_finder *finder, const struct site_origin *origin,
                const struct snapshot *snapshot, uint32_t site, struct place *place)
{
    const struct snapshot_site *chain[CHAIN_LIMIT];
    size_t count = follow_chain(snapshot, site, chain);
    uint64_t key = chain_key(snapshot, chain, count);
    struct known_place *known = count ? TABLE_FIND(&finder->places, struct known_place, key) : NULL;
    *place = known ? known->place : (struct place){0};
    if (known || !count)
        return;
    if (finder->places.count >= PLACE_LIMIT)
        site_finder_close(finder);
    if (origin->run && origin->run->format == FORMAT_RANKFS)
        memcpy(finder->names.own, native_run_of(origin->run)->manifest.own, MANIFEST_OWN_SIZE);
    place_chain(finder, origin, snapshot, chain, count, place);
    known = TABLE_ADD(&finder->places, struct known_place, key);
    if (known)
        known->place = *place;
}

void site_finder_close(struct site_finder *finder)
{
    table_free(&finder->places);
    table_free(&finder->hosts);
    names_free(&finder->names);
    object_close(finder->object);
    *finder = (struct site_finder){0};
}
