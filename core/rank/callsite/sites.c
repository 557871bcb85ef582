#include "rank/callsite/sites.h"

#include <stdlib.h>

struct site *site_add(struct map *sites, const struct site *model, uint64_t key)
{
    size_t file_size = model->file ? strlen(model->file) + 1 : 0;
    size_t function_size = model->function ? strlen(model->function) + 1 : 0;
    struct site *site =
        sites->count < SITE_LIMIT ? malloc(sizeof(*site) + file_size + function_size) : NULL;
    if (!site)
        return NULL;
    char *texts = (char *)(site + 1);
    *site = *model;
    site->entry.key = hash_mix(site_key(model->inner), key);
    if (model->file)
        site->file = memcpy(texts, model->file, file_size);
    if (model->function)
        site->function = memcpy(texts + file_size, model->function, function_size);
    map_add(sites, &site->entry);
    return site;
}

uint32_t site_describe(const struct site *site, struct snapshot *snapshot)
{
    uint32_t row = 0;
    for (; site; site = site->inner)
        row = site->address
                  ? snapshot_add_frame(snapshot, site->address, row)
                  : snapshot_add_line(snapshot, site->file, site->line, site->function, row);
    return row;
}
