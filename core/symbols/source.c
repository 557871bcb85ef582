#include "symbols/source.h"

#include <dwarf.h>
#include <elfutils/libdwelf.h>
#include <libiberty/demangle.h>
#include <stdio.h>
#include <stdlib.h>

#define NESTING_LIMIT 128

/* The demangler takes stack in proportion to the name. */
#define MANGLED_LIMIT 1024

struct source_function {
    uint64_t low, high;
    Dwarf_Die die;
};

struct unit {
    uint64_t key;
    size_t first, end; /* in the object's functions */
};

static bool is_mangled(const char *name)
{
    return name && !strncmp(name, "_Z", 2);
}

struct source_name source_plain_name(const char *symbol)
{
    char bare[MANGLED_LIMIT];
    symbol = symbol ?: "";
    snprintf(bare, sizeof(bare), "%.*s", (int)strcspn(symbol, ".@"), symbol);
    char *demangled = is_mangled(bare) ? cplus_demangle_v3(bare, DMGL_ANSI) : NULL;
    struct source_name name;
    snprintf(name.text, sizeof(name.text), "%.255s", demangled ?: bare);
    free(demangled);
    return name;
}

/* It asks each unit, since clang writes no index of addresses. */
static bool find_unit(Dwarf *dwarf, uint64_t address, Dwarf_Die *top)
{
    for (Dwarf_CU *unit = NULL; !dwarf_get_units(dwarf, unit, &unit, NULL, NULL, top, NULL);)
        if (dwarf_haspc(top, address) > 0)
            return true;
    return false;
}

/*
 * Lambdas, OpenMP regions and Fortran's contained procedures are described inside a function that
 * does not hold their code, where dwarf_getscopes does not look.
 */
static void index_functions(struct buffer *functions, Dwarf_Die *parent, int depth)
{
    Dwarf_Die die;
    if (depth > NESTING_LIMIT || dwarf_child(parent, &die))
        return;
    do {
        int tag = dwarf_tag(&die);
        struct source_function function = {.die = die};
        Dwarf_Addr base;
        for (ptrdiff_t next = 0;
             tag == DW_TAG_subprogram &&
             (next = dwarf_ranges(&die, next, &base, &function.low, &function.high)) > 0;)
            if (function.low) /* the linker leaves what it discards at 0 */
                buffer_append(functions, &function, sizeof(function));
        if (tag != DW_TAG_inlined_subroutine && tag != DW_TAG_enumeration_type)
            index_functions(functions, &die, depth + 1);
    } while (!dwarf_siblingof(&die, &die));
}

static bool find_function(struct object *object, Dwarf_Die *top, uint64_t address, Dwarf_Die *die)
{
    size_t known = object->units.count;
    Dwarf_Off offset = dwarf_dieoffset(top);
    struct unit *unit =
        TABLE_ADD(&object->units, struct unit, table_key(&offset, sizeof(offset), 0));
    if (!unit)
        return false;
    if (object->units.count > known) {
        unit->first = BUFFER_COUNT(&object->functions, struct source_function);
        index_functions(&object->functions, top, 0);
        unit->end = BUFFER_COUNT(&object->functions, struct source_function);
    }
    const struct source_function *functions =
        BUFFER_ITEMS(&object->functions, struct source_function);
    for (size_t i = unit->first; i < unit->end; i++)
        if (address >= functions[i].low && address < functions[i].high) {
            *die = functions[i].die;
            return true;
        }
    return false;
}

/* Moves `scope` to the block or inlined call in it that holds `address`. */
static bool enter_scope(Dwarf_Die *scope, uint64_t address)
{
    Dwarf_Die die;
    if (dwarf_child(scope, &die))
        return false;
    do {
        int tag = dwarf_tag(&die);
        if ((tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block) &&
            dwarf_haspc(&die, address) > 0) {
            *scope = die;
            return true;
        }
    } while (!dwarf_siblingof(&die, &die));
    return false;
}

/* The function that holds `address` and the calls inlined into it, outermost first. */
static size_t find_scopes(struct object *object, Dwarf_Die *top, uint64_t address,
                          Dwarf_Die scopes[SOURCE_INLINE_LIMIT])
{
    /* The names are in a file shared between binaries, which object.c does not let libdw open. */
    const char *shared_file;
    const void *shared_id;
    if (dwelf_dwarf_gnu_debugaltlink(object->dwarf, &shared_file, &shared_id) ||
        !find_function(object, top, address, &scopes[0]))
        return 0;
    size_t count = 1;
    for (Dwarf_Die scope = scopes[0]; count < SOURCE_INLINE_LIMIT && enter_scope(&scope, address);)
        if (dwarf_tag(&scope) == DW_TAG_inlined_subroutine)
            scopes[count++] = scope;
    return count;
}

/* Only a mangled name has a C++ function's class and namespace. `symbol` may be NULL. */
static const char *scope_name(Dwarf_Die *scope, const char *symbol)
{
    Dwarf_Attribute attribute;
    const char *linked =
        dwarf_formstring(dwarf_attr_integrate(scope, DW_AT_linkage_name, &attribute));
    return is_mangled(linked) ? linked : is_mangled(symbol) ? symbol : dwarf_diename(scope) ?: symbol;
}

static void set_call_position(struct source_position *position, Dwarf_Die *top, Dwarf_Die *inlined)
{
    Dwarf_Attribute attribute;
    Dwarf_Files *files;
    Dwarf_Word file, line;
    if (!dwarf_formudata(dwarf_attr(inlined, DW_AT_call_file, &attribute), &file) &&
        !dwarf_formudata(dwarf_attr(inlined, DW_AT_call_line, &attribute), &line) &&
        !dwarf_getsrcfiles(top, &files, NULL)) {
        position->file = dwarf_filesrc(files, file, NULL, NULL);
        position->line = (int)(line & INT32_MAX);
    }
}

size_t source_find(struct object *object, uint64_t address, bool with_lines,
                   struct source_position positions[SOURCE_INLINE_LIMIT])
{
    const char *symbol = object_symbol_at(object, address).name;
    positions[0] = (struct source_position){0};
    positions[0].function = source_plain_name(symbol);
    Dwarf_Die top, scopes[SOURCE_INLINE_LIMIT];
    if (!with_lines || !object_dwarf(object) || !find_unit(object->dwarf, address, &top))
        return 1;

    Dwarf_Line *line = dwarf_getsrc_die(&top, address);
    if (line && !dwarf_lineno(line, &positions[0].line) && positions[0].line > 0)
        positions[0].file = dwarf_linesrc(line, NULL, NULL);
    size_t count = find_scopes(object, &top, address, scopes);
    for (size_t i = 0; i < count; i++) {
        size_t scope = count - 1 - i;
        if (i) {
            positions[i] = (struct source_position){0};
            set_call_position(&positions[i], &top, &scopes[scope + 1]);
        }
        positions[i].function =
            source_plain_name(scope_name(&scopes[scope], scope ? NULL : symbol));
    }
    return MAX(count, 1);
}
