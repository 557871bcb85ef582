#include "rank/mpi/table.h"

#include "rank/mpi/abi.h"

#include <stdlib.h>

static void insert(struct table_entry **buckets, unsigned bits, struct table_entry *entry)
{
    struct table_entry **bucket = &buckets[hash_slot(entry->key, bits)];
    entry->next = *bucket;
    *bucket = entry;
}

/* Without memory the table stays as it is, and is only slower. */
static NEVER_INLINE void grow(struct table *table)
{
    struct table_entry **buckets = calloc((size_t)2 << table->bits, sizeof(void *));
    if (!buckets)
        return;
    for (size_t slot = 0; slot < (size_t)1 << table->bits; slot++) {
        for (struct table_entry *entry = table->buckets[slot], *next; entry; entry = next) {
            next = entry->next;
            insert(buckets, table->bits + 1, entry);
        }
    }
    if (table->bits > TABLE_FIRST_BITS)
        free(table->buckets);
    table->buckets = buckets;
    table->bits++;
}

void table_add(struct table *table, struct table_entry *entry)
{
    if (UNLIKELY(++table->count * 2 > (size_t)1 << table->bits))
        grow(table);
    insert(table->buckets, table->bits, entry);
}

void table_remove(struct table *table, struct table_entry *entry)
{
    struct table_entry **place = &table->buckets[hash_slot(entry->key, table->bits)];
    while (*place != entry)
        place = &(*place)->next;
    *place = entry->next;
    table->count--;
}

void *pool_take(struct pool *pool)
{
    struct table_entry *entry = pool->spare;
    if (LIKELY(entry)) {
        pool->spare = entry->next;
    } else if (pool->made < pool->limit) {
        entry = calloc(1, pool->size);
        pool->made += entry != NULL;
    }
    return entry;
}

void pool_give(struct pool *pool, struct table_entry *entry)
{
    entry->next = pool->spare;
    pool->spare = entry;
}
