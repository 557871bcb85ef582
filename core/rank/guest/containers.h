/* The tracker's containers: a hash map, a list and a pool, all of entries inside structs. */
#pragma once

#include <stdatomic.h>

#include "base/common.h"

/* For a word that one thread at a time changes, and that another reads without a lock. */
#define READ_ONCE(place) __atomic_load_n(&(place), __ATOMIC_RELAXED)
#define WRITE_ONCE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELAXED)
#define ADD(place, amount) WRITE_ONCE(place, (place) + (amount))

#define MAP_FIRST_BITS 4
#define HASH_FACTOR UINT64_C(0x9e3779b97f4a7c15) /* 2^64 over the golden ratio */

struct map_entry {
    uint64_t key;
    struct map_entry *next;
};

struct map {
    struct map_entry **buckets;
    unsigned bits;
    size_t count;
    struct map_entry *first_buckets[1 << MAP_FIRST_BITS];
};

/* The first value of the static map `name`. Any other needs map_init. */
#define MAP_EMPTY(name)                                         \
    {                                                           \
        .buckets = (name).first_buckets, .bits = MAP_FIRST_BITS \
    }

static ALWAYS_INLINE void map_init(struct map *map)
{
    *map = (struct map)MAP_EMPTY(*map);
}

/* Mixes `value` into a hash. Communicator ids are made with it, so all ranks must agree on it. */
static ALWAYS_INLINE uint64_t hash_mix(uint64_t hash, uint64_t value)
{
    /* Stirred before `value` goes in, or two small numbers could cancel out. */
    hash = (hash + 1) * UINT64_C(0xd1b54a32d192ed03);
    hash = (hash ^ hash >> 31 ^ value) * HASH_FACTOR;
    return hash ^ hash >> 29;
}

static ALWAYS_INLINE uint64_t hash_text(uint64_t hash, const char *text)
{
    for (; text && *text; text++)
        hash = hash_mix(hash, (unsigned char)*text);
    return hash;
}

static ALWAYS_INLINE size_t hash_slot(uint64_t key, unsigned bits)
{
    return key * HASH_FACTOR >> (64 - bits);
}

static ALWAYS_INLINE struct map_entry *map_find(const struct map *map, uint64_t key)
{
    struct map_entry *entry = map->buckets[hash_slot(key, map->bits)];
    while (entry && entry->key != key)
        entry = entry->next;
    return entry;
}

/* `entry->key` is set, and no other entry has it. */
void map_add(struct map *map, struct map_entry *entry);
void map_remove(struct map *map, struct map_entry *entry);

/* A ring. A link that is taken out keeps its `next`, so that the helper can walk on from it. */
struct list_link {
    struct list_link *_Atomic next;
    struct list_link *previous;
};

#define LINK_ALONE(link)                     \
    {                                        \
        .next = &(link), .previous = &(link) \
    }

static ALWAYS_INLINE struct list_link *link_next(const struct list_link *link)
{
    return atomic_load_explicit(&link->next, memory_order_acquire);
}

static ALWAYS_INLINE void link_init(struct list_link *link)
{
    atomic_store_explicit(&link->next, link, memory_order_relaxed);
    link->previous = link;
}

/* Puts `link` last in the ring that starts at `head`. */
static ALWAYS_INLINE void link_append(struct list_link *head, struct list_link *link)
{
    atomic_store_explicit(&link->next, head, memory_order_relaxed);
    link->previous = head->previous;
    /* Pairs with link_next: whoever reaches the link sees its struct filled. */
    atomic_store_explicit(&head->previous->next, link, memory_order_release);
    head->previous = link;
}

static ALWAYS_INLINE void link_remove(struct list_link *link)
{
    struct list_link *next = link_next(link);
    atomic_store_explicit(&link->previous->next, next, memory_order_release);
    next->previous = link->previous;
}

/*
 * Structs of one type that are never given back to malloc, so that a stale pointer to one is still
 * safe to read. Each starts with a map_entry, which also chains the spare ones.
 */
struct entry_pool {
    size_t size;
    size_t limit;
    size_t made;
    struct map_entry *spare;
};

/* A struct as it was last left, or zeroed if it is new. NULL at the limit. */
void *pool_take(struct entry_pool *pool);
void pool_give(struct entry_pool *pool, struct map_entry *entry);
