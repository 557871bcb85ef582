#include "inspect/maps.h"

#include "base/sorted.h"

/* "START-END rwxp OFFSET MAJOR:MINOR INODE PATH" */
static void add_mapping(struct maps *maps, char *line)
{
    struct mapping mapping;
    mapping.start = strtoull(line, &line, 16);
    mapping.end = strtoull(line + 1, &line, 16);
    mapping.executable = line[3] == 'x';
    mapping.file_offset = strtoull(line + 5, &line, 16);
    mapping.inode = strtoull(strchrnul(line + 1, ' '), &line, 10);
    mapping.path = line + strspn(line, " ");
    buffer_append(&maps->mappings, &mapping, sizeof(mapping));
}

int maps_read(struct maps *maps, pid_t pid)
{
    int error = proc_read(&maps->text, pid, 0, "maps");
    for (char *line = maps->text.data, *end; !error && (end = strchr(line, '\n')); line = end + 1) {
        *end = '\0';
        add_mapping(maps, line);
    }
    return error ?: buffer_error(&maps->mappings);
}

void maps_free(struct maps *maps)
{
    buffer_free(&maps->text);
    buffer_free(&maps->mappings);
}

const struct mapping *maps_at(const struct maps *maps, size_t index)
{
    return index < BUFFER_COUNT(&maps->mappings, struct mapping)
               ? &BUFFER_ITEMS(&maps->mappings, struct mapping)[index]
               : NULL;
}

static int compare_ends(const void *left, const void *right)
{
    const struct mapping *a = left, *b = right;
    return COMPARE(a->end, b->end);
}

const struct mapping *maps_find(const struct maps *maps, uint64_t address)
{
    struct mapping key = {.end = address + 1};
    const struct mapping *found =
        maps_at(maps, sorted_find(&maps->mappings, sizeof(key), &key, compare_ends));
    return found && found->start <= address && address < found->end ? found : NULL;
}
