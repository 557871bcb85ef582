#include "inspect/maps.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "base/sorted.h"

#define READ_SIZE 4096

int proc_read(struct buffer *out, const char *format, ...)
{
    char path[128];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(path, sizeof(path), format, arguments);
    va_end(arguments);

    out->size = 0;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t count = fd;
    for (char *end; fd >= 0 && (end = buffer_reserve(out, READ_SIZE)) &&
                    (count = read(fd, end, READ_SIZE)) > 0;)
        out->size += (size_t)count;
    int error = count < 0 ? -errno : 0;
    if (fd >= 0)
        close(fd);
    buffer_string(out);
    return error ?: buffer_error(out);
}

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
    int error = proc_read(&maps->text, "/proc/%d/maps", pid);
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
