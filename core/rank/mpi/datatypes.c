#include "rank/mpi/datatypes.h"

#include <stdlib.h>

#define NAME_LIMIT 4096
#define UNNAMED "derived"

struct name {
    struct map_entry entry; /* by a hash of the text */
    char text[];
};

_Atomic uint64_t datatypes_generation = 1;

static pthread_mutex_t names_lock = PTHREAD_MUTEX_INITIALIZER;
static struct map names = MAP_EMPTY(names);

void datatypes_forget(void)
{
    atomic_fetch_add_explicit(&datatypes_generation, 1, memory_order_relaxed);
}

/* A lasting copy of `text`, as a request can outlive its datatype. */
static const char *keep_name(const char *text)
{
    uint64_t key = hash_text(0, text);
    pthread_mutex_lock(&names_lock);
    struct name *name = (struct name *)map_find(&names, key);
    size_t size = strlen(text) + 1;
    if (!name && names.count < NAME_LIMIT && (name = malloc(sizeof(*name) + size))) {
        name->entry.key = key;
        memcpy(name->text, text, size);
        map_add(&names, &name->entry);
    }
    pthread_mutex_unlock(&names_lock);
    return name ? name->text : UNNAMED;
}

NEVER_INLINE void datatype_load(struct datatype *datatype, MPI_Datatype handle)
{
    *datatype = (struct datatype){.handle = handle, .name = "invalid"};
    if (!mpi_has_world() || !abi_datatype_is_valid(handle))
        return;

    MPI_Count size = 0;
    char name[MPI_MAX_OBJECT_NAME] = "";
    int length = 0;
    PMPI_Type_size_x(handle, &size);
    PMPI_Type_get_name(handle, name, &length);
    datatype->size = MAX(size, 0);
    datatype->name = *name ? keep_name(name) : UNNAMED;
}

const char *datatype_guess_name(const struct datatype_cache *cache, MPI_Datatype handle)
{
    const struct datatype *slot = &cache->slots[hash_slot(HANDLE_KEY(handle), DATATYPE_CACHE_BITS)];
    if (slot->handle == handle && slot->generation == datatypes_generation)
        return slot->name;

#define NAMED(type) \
    {               \
        type, #type \
    }
    static const struct {
        MPI_Datatype handle;
        const char *name;
    } common[] = {
        NAMED(MPI_DATATYPE_NULL), NAMED(MPI_BYTE),
        NAMED(MPI_CHAR),          NAMED(MPI_INT),
        NAMED(MPI_UNSIGNED),      NAMED(MPI_LONG),
        NAMED(MPI_UNSIGNED_LONG), NAMED(MPI_LONG_LONG),
        NAMED(MPI_INT32_T),       NAMED(MPI_INT64_T),
        NAMED(MPI_UINT64_T),      NAMED(MPI_FLOAT),
        NAMED(MPI_DOUBLE),        NAMED(MPI_INTEGER),
        NAMED(MPI_REAL),          NAMED(MPI_DOUBLE_PRECISION),
    };
    for (size_t i = 0; i < COUNT_OF(common); i++)
        if (common[i].handle == handle)
            return common[i].name;
    return NULL;
}
