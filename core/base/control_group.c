#include "base/control_group.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/proc.h"

#define TOP "/sys/fs/cgroup"
#define FILE_SIZE_LIMIT (1 << 20)

static bool list_has(const char *list, const char *name)
{
    for (size_t length; *list && *list != ':'; list += length + (list[length] == ',')) {
        length = strcspn(list, ",:");
        if (length == strlen(name) && !strncmp(list, name, length))
            return true;
    }
    return false;
}

/* Each line is "ID:CONTROLLERS:PATH", and that of version 2 has no controllers. */
static const char *find_path(char *lines, const char *controller, bool *is_version_1)
{
    const char *found = NULL;
    for (char *line; !*is_version_1 && (line = strsep(&lines, "\n"));) {
        const char *list = strchr(line, ':'), *path = list ? strchr(++list, ':') : NULL;
        *is_version_1 = path && list_has(list, controller);
        if (path && (*is_version_1 || path == list))
            found = path + 1;
    }
    return found;
}

int control_group_visit(pid_t pid, const char *controller,
                        int (*visit)(const struct control_group *group, void *context),
                        void *context)
{
    struct buffer text = {0};
    struct control_group group = {0};
    int result = proc_read(&text, pid, 0, "cgroup");
    const char *path = result ? NULL : find_path(text.data, controller, &group.is_version_1);
    for (int length = path ? (int)strlen(path) : -1; !result && length >= 0; length--) {
        if (path[length] != '/' && (path[length] || length == 1))
            continue;
        snprintf(group.folder, sizeof(group.folder), TOP "/%s%.*s",
                 group.is_version_1 ? controller : "", length, path);
        result = visit(&group, context);
    }
    buffer_free(&text);
    return result;
}

int64_t control_group_number(const struct control_group *group, const char *file, const char *label)
{
    struct buffer path = {0}, text = {0};
    buffer_printf(&path, "%s/%s", group->folder, file);
    file_read_path(buffer_string(&path), FILE_SIZE_LIMIT, &text);
    const char *found = strstr(buffer_string(&text), label);
    char *end = NULL;
    int64_t number = found ? strtoll(found + strlen(label), &end, 10) : -1;
    if (found && end == found + strlen(label))
        number = -1;
    buffer_free(&path);
    buffer_free(&text);
    return number;
}
