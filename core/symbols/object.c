#include "symbols/object.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <grp.h>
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

/*
 * A symbol is chained by the span in which it starts. Chain 0 has those that are longer than one.
 */
#define SYMBOL_SPAN (16 << 10)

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
    if (take_owner_rights(opening->binary))
        opening->fd = file_open_absolute(opening->path, LINKS_BY_TEXT, O_RDONLY, NULL);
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

const char *binary_plain_path(char path[PATH_MAX], const char *recorded)
{
    static const char mark[] = " (deleted)";
    size_t length = strlen(recorded);
    if (length >= strlen(mark) && !strcmp(recorded + length - strlen(mark), mark))
        length -= strlen(mark);
    snprintf(path, PATH_MAX, "%.*s", (int)MIN(length, PATH_MAX), recorded);
    return path;
}

static void close_file(struct object_file *file)
{
    elf_end(file->elf);
    file->elf = NULL;
    file_close(&file->fd);
}

static char *read_build_id(Elf *elf)
{
    const void *id;
    struct buffer hex = {0};
    ssize_t size = dwelf_elf_gnu_build_id(elf, &id);
    for (ssize_t i = 0; i < size; i++)
        buffer_printf(&hex, "%02x", ((const unsigned char *)id)[i]);
    char *text = hex.failed ? NULL : strdup(buffer_string(&hex));
    buffer_free(&hex);
    return text;
}

static void start_libelf(void)
{
    elf_version(EV_CURRENT);
}

/* Takes over `fd`. Gives no file unless that is of the binary's build. */
static struct object_file read_build(const struct binary *binary, int fd)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_libelf);

    struct object_file file = {.fd = fd};
    if (fd >= 0)
        file.elf = elf_begin(fd, binary->mapped ? ELF_C_READ_MMAP : ELF_C_READ, NULL);
    char *id = file.elf && elf64_getehdr(file.elf) ? read_build_id(file.elf) : NULL;
    if (!id || (binary->build_id && strcmp(id, binary->build_id)))
        close_file(&file);
    free(id);
    return file;
}

/* The file that `objcopy --add-gnu-debuglink` names, beside the binary. */
static int open_linked(const struct binary *binary, Elf *stripped)
{
    GElf_Word checksum;
    const char *name = dwelf_elf_gnu_debuglink(stripped, &checksum);
    if (!name)
        return -1;
    char path[PATH_MAX];
    int folder_length = (int)(basename(binary->path) - binary->path);
    snprintf(path, sizeof(path), "%.*s%s", folder_length, binary->path, name);
    return open_regular_file(binary, path);
}

/* The file that a distribution's debug package installs. */
static int open_packaged(const struct binary *binary)
{
    const char *id = binary->build_id;
    if (!id || strlen(id) < 3 || id[strspn(id, "0123456789abcdef")])
        return -1;
    char path[PATH_MAX];
    snprintf(path, sizeof(path), SYSTEM_DEBUG_FOLDER "/%.2s/%s.debug", id, id + 2);
    return open_regular_file(binary, path);
}

struct object *object_adopt(const struct binary *binary, int fd)
{
    struct object_file file = read_build(binary, fd);
    struct object *object = file.elf ? malloc(sizeof(*object)) : NULL;
    if (!object) {
        close_file(&file);
        return NULL;
    }
    *object = (struct object){.binary = *binary, .main = file, .debug.fd = -1};
    object->binary.path = strdup(binary->path);
    object->binary.build_id = read_build_id(file.elf);
    if (object->binary.path && object->binary.build_id)
        return object;
    object_close(object);
    return NULL;
}

struct object *object_open(const struct binary *binary)
{
    return object_adopt(binary, open_regular_file(binary, binary->path))
               ?: object_adopt(binary, open_packaged(binary));
}

void object_close(struct object *object)
{
    if (!object)
        return;
    free(object->exported.heads);
    free(object->internal.heads);
    free(object->debug_symbols.heads);
    table_free(&object->units);
    buffer_free(&object->functions);
    dwarf_end(object->dwarf);
    close_file(&object->debug);
    close_file(&object->main);
    free((char *)object->binary.path);
    free((char *)object->binary.build_id);
    free(object);
}

/* The separate file with the object's symbols and debug information, or NULL. */
static Elf *debug_file(struct object *object)
{
    const struct binary *binary = &object->binary;
    if (!object->debug_sought) {
        object->debug = read_build(binary, open_linked(binary, object->main.elf));
        if (!object->debug.elf)
            object->debug = read_build(binary, open_packaged(binary));
    }
    object->debug_sought = true;
    return object->debug.elf;
}

Dwarf *object_dwarf(struct object *object)
{
    if (object->dwarf_sought)
        return object->dwarf;
    object->dwarf_sought = true;
    object->dwarf = dwarf_begin_elf(object->main.elf, DWARF_C_READ, NULL);
    if (!object->dwarf && debug_file(object))
        object->dwarf = dwarf_begin_elf(debug_file(object), DWARF_C_READ, NULL);
    /* Else libdw opens whatever path the file gives for its shared strings, with our rights. */
    if (object->dwarf)
        dwarf_setalt(object->dwarf, object->dwarf);
    return object->dwarf;
}

/* Gives none unless the section is of that type. */
static const Elf64_Sym *read_symbols(Elf_Scn *section, uint32_t section_type, size_t *count)
{
    const Elf64_Shdr *header = elf64_getshdr(section);
    Elf_Data *data = header && header->sh_type == section_type ? elf_getdata(section, NULL) : NULL;
    *count = data && data->d_buf ? data->d_size / sizeof(Elf64_Sym) : 0;
    return *count ? data->d_buf : NULL;
}

static const char *symbol_name(Elf *elf, Elf_Scn *section, const Elf64_Sym *symbol)
{
    return elf_strptr(elf, elf64_getshdr(section)->sh_link, symbol->st_name) ?: "";
}

static uint32_t chain_at(const struct object_symbols *symbols, uint64_t address)
{
    return 1 + (uint32_t)(address / SYMBOL_SPAN) % (symbols->chain_count - 1);
}

/* PyTorch has half a million, and a sampler looks up thousands. This is far faster than a sort. */
static void chain_symbols(struct object_symbols *symbols, Elf *elf, uint32_t section_type)
{
    size_t count = 0;
    while (elf && !count && (symbols->section = elf_nextscn(elf, symbols->section)))
        symbols->all = read_symbols(symbols->section, section_type, &count);
    count = MIN(count, INT32_MAX);
    symbols->is_read = true;
    symbols->chain_count = (uint32_t)count / 16 + 2;
    symbols->heads = calloc(symbols->chain_count + count, sizeof(uint32_t));
    if (!symbols->heads)
        return;
    symbols->next = symbols->heads + symbols->chain_count;
    for (uint32_t i = (uint32_t)count; i--;) {
        const Elf64_Sym *symbol = &symbols->all[i];
        if (!symbol->st_size || ELF64_ST_TYPE(symbol->st_info) == STT_TLS)
            continue;
        uint32_t chain = symbol->st_size > SYMBOL_SPAN ? 0 : chain_at(symbols, symbol->st_value);
        symbols->next[i] = symbols->heads[chain];
        symbols->heads[chain] = i + 1;
    }
}

/* Of a function's aliases, the shortest is the one that programs use: open, not __libc_open64. */
static struct object_symbol search_symbols(struct object_symbols *symbols, Elf *elf,
                                           uint32_t section_type, uint64_t address)
{
    struct object_symbol best = {0};
    if (!symbols->is_read)
        chain_symbols(symbols, elf, section_type);
    uint32_t chains[] = {0, chain_at(symbols, address - SYMBOL_SPAN), chain_at(symbols, address)};
    for (size_t i = 0; symbols->heads && i < COUNT_OF(chains); i++) {
        for (uint32_t at = symbols->heads[chains[i]]; at; at = symbols->next[at - 1]) {
            const Elf64_Sym *symbol = &symbols->all[at - 1];
            if (address - symbol->st_value >= symbol->st_size)
                continue;
            const char *name = symbol_name(elf, symbols->section, symbol);
            if (*name && (!best.name || strcspn(name, "@") < strcspn(best.name, "@")))
                best = (struct object_symbol){name, symbol->st_value, symbol->st_size};
        }
    }
    return best;
}

struct object_symbol object_symbol_at(struct object *object, uint64_t address)
{
    Elf *elf = object->main.elf;
    struct object_symbol found = search_symbols(&object->exported, elf, SHT_DYNSYM, address);
    if (!found.name)
        found = search_symbols(&object->internal, elf, SHT_SYMTAB, address);
    if (!found.name)
        found = search_symbols(&object->debug_symbols, debug_file(object), SHT_SYMTAB, address);
    return found;
}

uint64_t object_find_symbol(struct object *object, const char *name)
{
    Elf *elf = object->main.elf;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        size_t count;
        const Elf64_Sym *symbols = read_symbols(section, SHT_DYNSYM, &count);
        for (size_t i = 0; i < count; i++)
            if (symbols[i].st_shndx != SHN_UNDEF &&
                !strcmp(symbol_name(elf, section, &symbols[i]), name))
                return symbols[i].st_value;
    }
    return 0;
}
