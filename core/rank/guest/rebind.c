#include "rank/guest/rebind.h"

#include <errno.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/common.h"

/* What the dynamic loader knows of one library. */
struct rebind_library {
    uintptr_t base, start, end;
    const ElfW(Dyn) * dynamic;
    const ElfW(Sym) * symbols;
    const char *names;
    uintptr_t data_start;                     /* below this, nothing can be written */
    uintptr_t protected_start, protected_end; /* the pages that the loader has made read-only */
};

struct rebind_search {
    const struct rebind_scope *scope;
    struct rebinding *rebindings;
    size_t count;
    bool apply;
    int error;
};

static uintptr_t dynamic_value(const struct rebind_library *library, ElfW(Sxword) tag)
{
    for (const ElfW(Dyn) *entry = library->dynamic; entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_val;
    return 0;
}

static bool holds(const struct rebind_library *library, const void *address)
{
    return (uintptr_t)address >= library->start && (uintptr_t)address < library->end;
}

/*
 * The loader adds the base to these in place, unless the dynamic section is read-only. That of the
 * vDSO is, and some kernels link it at the very top of memory, so a value may be large and still
 * lack the base.
 */
static const void *dynamic_address(const struct rebind_library *library, ElfW(Sxword) tag)
{
    uintptr_t value = dynamic_value(library, tag);
    return (const void *)(!value || holds(library, (const void *)value) ? value
                                                                        : library->base + value);
}

static bool read_library(struct rebind_library *library, const struct dl_phdr_info *loaded)
{
    uintptr_t page_mask = ~((uintptr_t)getpagesize() - 1);
    *library = (struct rebind_library){
        .base = loaded->dlpi_addr, .start = UINTPTR_MAX, .data_start = UINTPTR_MAX};
    for (int i = 0; i < loaded->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &loaded->dlpi_phdr[i];
        uintptr_t start = library->base + segment->p_vaddr;
        if (segment->p_type == PT_LOAD) {
            library->start = MIN(library->start, start);
            library->end = MAX(library->end, start + segment->p_memsz);
        }
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_W)
            library->data_start = MIN(library->data_start, start);
        if (segment->p_type == PT_DYNAMIC)
            library->dynamic = (const void *)start;
        if (segment->p_type == PT_GNU_RELRO) {
            library->protected_start = start & page_mask;
            library->protected_end = (start + segment->p_memsz) & page_mask;
        }
    }
    if (!library->dynamic)
        return false;
    library->symbols = dynamic_address(library, DT_SYMTAB);
    library->names = dynamic_address(library, DT_STRTAB);
    return library->symbols && library->names;
}

static bool is_in_scope(const struct rebind_library *library, const struct rebind_scope *scope)
{
    if (!scope->soname)
        return !scope->address || holds(library, scope->address);
    for (const ElfW(Dyn) *entry = library->dynamic; entry->d_tag != DT_NULL; entry++)
        if ((entry->d_tag == DT_NEEDED || entry->d_tag == DT_SONAME) &&
            !strcmp(library->names + entry->d_un.d_val, scope->soname))
            return true;
    return false;
}

static int write_slot(const struct rebind_library *library, uintptr_t slot, void *value)
{
    size_t page_size = (size_t)getpagesize();
    void *page = (void *)(slot & ~(page_size - 1));
    bool is_protected = slot >= library->protected_start && slot < library->protected_end;
    if (is_protected && mprotect(page, page_size, PROT_READ | PROT_WRITE))
        return -errno;
    /* Another thread may be calling through it. The release lets that thread see `original`. */
    __atomic_store_n((void **)slot, value, __ATOMIC_RELEASE);
    if (is_protected)
        mprotect(page, page_size, PROT_READ);
    return 0;
}

static struct rebinding *find_rebinding(const struct rebind_search *search, const char *name)
{
    if (search->scope->may_match && !search->scope->may_match(name))
        return NULL;
    for (size_t i = 0; i < search->count; i++)
        if (!strcmp(search->rebindings[i].symbol, name))
            return &search->rebindings[i];
    return NULL;
}

static void visit_slots(struct rebind_search *search, const struct rebind_library *library,
                        const ElfW(Rela) * slots, size_t first, size_t end)
{
    for (size_t i = first; i < end; i++) {
        const ElfW(Sym) *symbol = &library->symbols[ELF64_R_SYM(slots[i].r_info)];
        struct rebinding *rebinding = find_rebinding(search, library->names + symbol->st_name);
        if (!rebinding || slots[i].r_addend)
            continue;
        if (!search->apply && symbol->st_shndx != SHN_UNDEF && !rebinding->original)
            rebinding->original = (void *)(library->base + symbol->st_value);
        if (search->apply && rebinding->wanted && !search->error)
            search->error =
                write_slot(library, library->base + slots[i].r_offset, rebinding->replacement);
    }
}

static int visit_library(struct dl_phdr_info *loaded, size_t size, void *context)
{
    (void)size;
    struct rebind_search *search = context;
    struct rebind_library library;
    if (!read_library(&library, loaded) || !is_in_scope(&library, search->scope))
        return 0;
    /* The first DT_RELACOUNT name no symbol, and are most of them. */
    visit_slots(search, &library, dynamic_address(&library, DT_RELA),
                dynamic_value(&library, DT_RELACOUNT),
                dynamic_value(&library, DT_RELASZ) / sizeof(ElfW(Rela)));
    visit_slots(search, &library, dynamic_address(&library, DT_JMPREL), 0,
                dynamic_value(&library, DT_PLTRELSZ) / sizeof(ElfW(Rela)));
    return 0;
}

void rebind_find(const struct rebind_scope *scope, struct rebinding *rebindings, size_t count)
{
    dl_iterate_phdr(visit_library, &(struct rebind_search){
                                       .scope = scope, .rebindings = rebindings, .count = count});
}

int rebind_apply(const struct rebind_scope *scope, struct rebinding *rebindings, size_t count)
{
    struct rebind_search search = {
        .scope = scope, .rebindings = rebindings, .count = count, .apply = true};
    dl_iterate_phdr(visit_library, &search);
    return search.error;
}

static bool is_definition(const struct rebind_library *library, uint32_t index, const char *name)
{
    const ElfW(Sym) *symbol = &library->symbols[index];
    return symbol->st_shndx != SHN_UNDEF && !strcmp(library->names + symbol->st_name, name);
}

static bool defines(const struct rebind_library *library, const char *name)
{
    const struct {
        uint32_t bucket_count, first_symbol, filter_words, filter_shift;
        ElfW(Addr) filter[];
    } *table = dynamic_address(library, DT_GNU_HASH);
    if (!table) {
        /* The second word of the older kind of table is the number of symbols. */
        const uint32_t *old_table = dynamic_address(library, DT_HASH);
        for (uint32_t index = 0; old_table && index < old_table[1]; index++)
            if (is_definition(library, index, name))
                return true;
        return false;
    }
    uint32_t hash = 5381;
    for (const char *next = name; *next; next++)
        hash = hash * 33 + (unsigned char)*next;
    const uint32_t *buckets = (const uint32_t *)(table->filter + table->filter_words);
    const uint32_t *chains = buckets + table->bucket_count;
    for (uint32_t index = table->bucket_count ? buckets[hash % table->bucket_count] : 0; index;
         index++) {
        if (is_definition(library, index, name))
            return true;
        if (chains[index - table->first_symbol] & 1) /* which ends a bucket's chain */
            break;
    }
    return false;
}

static int look_for_definition(struct dl_phdr_info *loaded, size_t size, void *name)
{
    (void)size;
    struct rebind_library library;
    return read_library(&library, loaded) && !holds(&library, (const void *)defines) &&
           defines(&library, name);
}

bool rebind_others_define(const char *symbol)
{
    return dl_iterate_phdr(look_for_definition, (void *)symbol);
}

static int clear_weak_slots(struct dl_phdr_info *loaded, size_t size, void *context)
{
    (void)size;
    const struct rebind_scope *scope = context;
    struct rebind_library library;
    if (!read_library(&library, loaded) || !is_in_scope(&library, scope))
        return 0;
    /* A test of an address never goes through the slots for calls, which are in DT_JMPREL. */
    const ElfW(Rela) *slots = dynamic_address(&library, DT_RELA);
    size_t end = dynamic_value(&library, DT_RELASZ) / sizeof(*slots);
    for (size_t i = dynamic_value(&library, DT_RELACOUNT); i < end; i++) {
        const ElfW(Sym) *symbol = &library.symbols[ELF64_R_SYM(slots[i].r_info)];
        const char *name = library.names + symbol->st_name;
        uintptr_t slot = library.base + slots[i].r_offset;
        if (ELF64_ST_BIND(symbol->st_info) == STB_WEAK && scope->may_match(name) &&
            slot >= library.data_start && *(void **)slot && !rebind_others_define(name))
            write_slot(&library, slot, NULL);
    }
    return 0;
}

void rebind_clear_weak(const struct rebind_scope *scope)
{
    dl_iterate_phdr(clear_weak_slots, (void *)scope);
}
