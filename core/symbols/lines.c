#include "symbols/lines.h"

#include <elfutils/libdw.h>
#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/openat2.h>
#include <pthread.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/fsuid.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"

#define OPEN_FLAGS (O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)
#define GROUP_LIMIT 1024
#define SYSTEM_DEBUG_FOLDER "/usr/lib/debug/.build-id"

struct lines {
    int fd;
    Elf *elf;
    Dwarf *dwarf;
};

struct opening {
    const struct binary *binary;
    const char *path;
    int fd;
};

/*
 * Changes the calling thread alone, which is why it avoids libc's setgroups. The trace's group
 * serves only for an owner whom this host does not know.
 */
static bool take_owner_rights(const struct binary *binary)
{
    struct passwd entry, *known = NULL;
    char strings[4096];
    gid_t group = binary->group, groups[GROUP_LIMIT];
    int count = 0;
    if (!getpwuid_r(binary->owner, &entry, strings, sizeof(strings), &known) && known) {
        group = entry.pw_gid;
        count = GROUP_LIMIT;
        getgrouplist(entry.pw_name, group, groups, &count);
    }
    if (syscall(SYS_setgroups, MIN(count, GROUP_LIMIT), groups))
        return false;
    /* These two report no failure, but a second call tells what the first one did. */
    setfsgid(group);
    setfsuid(binary->owner);
    return (gid_t)setfsgid(group) == group && (uid_t)setfsuid(binary->owner) == binary->owner;
}

static void *open_as_owner(void *context)
{
    struct opening *opening = context;
    /* The links in /proc/self would lead to what this process has open, past any closed folder. */
    struct open_how how = {.flags = OPEN_FLAGS, .resolve = RESOLVE_NO_MAGICLINKS};
    if (take_owner_rights(opening->binary))
        opening->fd = (int)syscall(SYS_openat2, AT_FDCWD, opening->path, &how, sizeof(how));
    return NULL;
}

static int open_regular_file(const struct binary *binary, const char *path)
{
    struct opening opening = {.binary = binary, .path = path, .fd = -1};
    pthread_t thread; /* a thread of its own, so that no rights have to be restored */
    if (geteuid() != 0 || binary->owner == 0)
        opening.fd = open(path, OPEN_FLAGS);
    else if (!pthread_create(&thread, NULL, open_as_owner, &opening))
        pthread_join(thread, NULL);

    struct stat status;
    if (opening.fd >= 0 && (fstat(opening.fd, &status) || !S_ISREG(status.st_mode)))
        file_close(&opening.fd);
    return opening.fd;
}

static bool has_build_id(Elf *elf, const char *wanted)
{
    const void *id;
    struct buffer hex = {0};
    ssize_t size = dwelf_elf_gnu_build_id(elf, &id);
    for (ssize_t i = 0; i < size; i++)
        buffer_printf(&hex, "%02x", ((const unsigned char *)id)[i]);
    bool same = !strcmp(buffer_string(&hex), wanted) && !hex.failed;
    buffer_free(&hex);
    return same;
}

/* NULL unless `path` is of the binary's build. Its `dwarf` is NULL if it has been stripped. */
static struct lines *open_build(const struct binary *binary, const char *path)
{
    struct lines *lines = calloc(1, sizeof(*lines));
    if (!lines)
        return NULL;
    lines->fd = open_regular_file(binary, path);
    /* Read, not mapped: a rebuild that cuts the file short would be SIGBUS. */
    lines->elf = lines->fd < 0 ? NULL : elf_begin(lines->fd, ELF_C_READ, NULL);
    if (!lines->elf || !has_build_id(lines->elf, binary->build_id)) {
        lines_close(lines);
        return NULL;
    }
    lines->dwarf = dwarf_begin_elf(lines->elf, DWARF_C_READ, NULL);
    /* Else libdw opens whatever path the file gives for its shared strings, with our rights. */
    if (lines->dwarf)
        dwarf_setalt(lines->dwarf, lines->dwarf);
    return lines;
}

/* The file that `objcopy --add-gnu-debuglink` names, beside the binary. */
static struct lines *open_linked(const struct binary *binary, Elf *stripped)
{
    GElf_Word checksum;
    const char *name = dwelf_elf_gnu_debuglink(stripped, &checksum);
    if (!name)
        return NULL;
    char path[PATH_MAX];
    int folder_length = (int)(basename(binary->path) - binary->path);
    snprintf(path, sizeof(path), "%.*s%s", folder_length, binary->path, name);
    return open_build(binary, path);
}

/* The file that a distribution's debug package installs. */
static struct lines *open_packaged(const struct binary *binary)
{
    const char *id = binary->build_id;
    if (strlen(id) < 3 || id[strspn(id, "0123456789abcdef")])
        return NULL;
    char path[PATH_MAX];
    snprintf(path, sizeof(path), SYSTEM_DEBUG_FOLDER "/%.2s/%s.debug", id, id + 2);
    return open_build(binary, path);
}

static void start_libelf(void)
{
    elf_version(EV_CURRENT);
}

struct lines *lines_open(const struct binary *binary)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_libelf);

    struct lines *lines = open_build(binary, binary->path);
    if (lines && !lines->dwarf) {
        struct lines *stripped = lines;
        lines = open_linked(binary, stripped->elf);
        lines_close(stripped);
    }
    if (!lines)
        lines = open_packaged(binary);
    if (lines && lines->dwarf)
        return lines;
    lines_close(lines);
    return NULL;
}

void lines_close(struct lines *lines)
{
    if (!lines)
        return;
    dwarf_end(lines->dwarf);
    elf_end(lines->elf);
    file_close(&lines->fd);
    free(lines);
}

/* It asks each unit, since clang writes no index of addresses. */
const char *lines_find(struct lines *lines, uint64_t address, int *line)
{
    Dwarf_Die top;
    for (Dwarf_CU *unit = NULL;
         !dwarf_get_units(lines->dwarf, unit, &unit, NULL, NULL, &top, NULL);) {
        Dwarf_Line *found = dwarf_haspc(&top, address) > 0 ? dwarf_getsrc_die(&top, address) : NULL;
        if (found && !dwarf_lineno(found, line) && *line > 0)
            return dwarf_linesrc(found, NULL, NULL);
    }
    return NULL;
}
