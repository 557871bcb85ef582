#include "rank/guest/containers.h"

#include <stdlib.h>

static void insert(struct map_entry **buckets, unsigned bits, struct map_entry *entry)
{
    struct map_entry **bucket = &buckets[hash_slot(entry->key, bits)];
    entry->next = *bucket;
    *bucket = entry;
}

/* Without memory the map stays as it is, and is only slower. */
static NEVER_INLINE void grow(struct map *map)
{
    struct map_entry **buckets = calloc((size_t)2 << map->bits, sizeof(void *));
    if (!buckets)
        return;
    for (size_t slot = 0; slot < (size_t)1 << map->bits; slot++) {
        for (struct map_entry *entry = map->buckets[slot], *next; entry; entry = next) {
            next = entry->next;
            insert(buckets, map->bits + 1, entry);
        }
    }
    if (map->bits > MAP_FIRST_BITS)
        free(map->buckets);
    map->buckets = buckets;
    map->bits++;
}

void map_add(struct map *map, struct map_entry *entry)
{
    if (UNLIKELY(++map->count * 2 > (size_t)1 << map->bits))
        grow(map);
    insert(map->buckets, map->bits, entry);
}

void map_remove(struct map *map, struct map_entry *entry)
{
    struct map_entry **place = &map->buckets[hash_slot(entry->key, map->bits)];
    while (*place != entry)
        place = &(*place)->next;
    *place = entry->next;
    map->count--;
}

void *pool_take(struct entry_pool *pool)
{
    struct map_entry *entry = pool->spare;
    if (LIKELY(entry)) {
        pool->spare = entry->next;
    } else if (pool->made < pool->limit) {
        entry = calloc(1, pool->size);
        pool->made += entry != NULL;
    }
    return entry;
}

void pool_give(struct entry_pool *pool, struct map_entry *entry)
{
    entry->next = pool->spare;
    pool->spare = entry;
}
