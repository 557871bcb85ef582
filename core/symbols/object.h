/*
 * An ELF binary, opened together with its debug information wherever that lies.
 *
 * Paths are untrusted. A process that runs as root opens them with no more than the rights of the
 * trace's owner, nothing but regular files is read, and the network is never asked.
 */
#pragma once

#include <elfutils/libdw.h>
#include <sys/types.h>

#include "base/table.h"

struct binary {
    const char *path;
    const char *build_id; /* in hexadecimal, or ""; NULL takes any build */
    uid_t owner;          /* of the trace */
    gid_t group;

    /*
     * Mapping spares reading large tables, but a rebuild that cuts the file short is then SIGBUS.
     */
    bool mapped;
};

struct object_file {
    int fd;
    Elf *elf; /* NULL if there is no such file */
};

/* One table of symbols. They are chained by their addresses when it is first searched. */
struct object_symbols {
    bool is_read;
    Elf_Scn *section;
    const Elf64_Sym *all;
    uint32_t chain_count;
    uint32_t *heads, *next; /* numbers of symbols, plus one */
};

struct object {
    struct binary binary; /* its strings are the object's own */
    struct object_file main, debug;
    bool debug_sought, dwarf_sought;
    Dwarf *dwarf;
    struct object_symbols exported, internal, debug_symbols;

    /* source.c's index of the functions in the compilation units that it has met. */
    struct table units;
    struct buffer functions;
};

/*
 * Copies `recorded` into `path` without the kernel's mark on a file that was deleted or replaced.
 */
const char *binary_plain_path(char path[PATH_MAX], const char *recorded);

/* NULL if that very build is neither at its path nor among the system's debug files. */
struct object *object_open(const struct binary *binary);

/* The same from an open file, which it takes over. */
struct object *object_adopt(const struct binary *binary, int fd);

void object_close(struct object *object); /* NULL is allowed */

/* NULL if there is no debug information. */
Dwarf *object_dwarf(struct object *object);

struct object_symbol {
    const char *name; /* it lasts until the close */
    uint64_t address, size;
};

/* The symbol of the function or variable that holds `address`, or zeros. */
struct object_symbol object_symbol_at(struct object *object, uint64_t address);

/* The address of a symbol that the binary exports, or 0. */
uint64_t object_find_symbol(struct object *object, const char *name);
