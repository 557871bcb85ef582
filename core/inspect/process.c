#include "inspect/process.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/file.h"

/* Frames beyond this are read from the live process. They are the outer ones, and seldom change. */
#define STACK_COPY_SIZE (128 << 10)

/* x86-64 lets a function keep data this far below the stack pointer. */
#define RED_ZONE 128

#define IMAGE_LIMIT (256 << 20)

static ssize_t read_live(pid_t pid, uint64_t address, void *data, size_t size)
{
    struct iovec here = {data, size}, there = {(void *)address, size};
    return process_vm_readv(pid, &here, 1, &there, 1, 0);
}

int process_open(struct process *process, pid_t pid, const struct binaries *binaries)
{
    *process = (struct process){.pid = pid, .binaries = binaries};
    int error = pid ? maps_read(&process->maps, pid) : -ESRCH;
    const struct mapping *first = maps_at(&process->maps, 0);
    if (error || !first)
        return error ?: -ESRCH;
    return read_live(pid, first->start, &(char){0}, 1) < 0 && errno != EFAULT ? -errno : 0;
}

void process_close(struct process *process)
{
    for (size_t i = 0; i < BUFFER_COUNT(&process->modules, struct module *); i++) {
        struct module *module = BUFFER_ITEMS(&process->modules, struct module *)[i];
        dwarf_cfi_end(module->frames);
        object_close(module->object);
        free(module->path);
        free(module);
    }
    buffer_free(&process->modules);
    buffer_free(&process->stack);
    maps_free(&process->maps);
}

bool process_read(const struct process *process, uint64_t address, void *data, size_t size)
{
    uint64_t offset = address - process->stack_address;
    if (offset >= process->stack.size || size > process->stack.size - offset)
        return read_live(process->pid, address, data, size) == (ssize_t)size;
    memcpy(data, process->stack.data + offset, size);
    return true;
}

uint64_t process_read_word(const struct process *process, uint64_t address)
{
    uint64_t word;
    return process_read(process, address, &word, sizeof(word)) ? word : 0;
}

void process_read_string(const struct process *process, uint64_t address, char *text, size_t size)
{
    ssize_t count = read_live(process->pid, address, text, size - 1);
    text[MAX(count, 0)] = '\0';
}

void process_copy_stack(struct process *process, uint64_t stack_pointer)
{
    const struct mapping *mapping = maps_find(&process->maps, stack_pointer);
    process->stack.size = 0;
    if (!mapping || !buffer_reserve(&process->stack, STACK_COPY_SIZE))
        return;
    process->stack_address = MAX(stack_pointer - RED_ZONE, mapping->start);
    ssize_t count = read_live(process->pid, process->stack_address, process->stack.data,
                              MIN(mapping->end - process->stack_address, STACK_COPY_SIZE));
    process->stack.size = (size_t)MAX(count, 0);
}

static bool map_one_file(const struct mapping *a, const struct mapping *b)
{
    return a->inode == b->inode && !strcmp(a->path, b->path);
}

/*
 * The vDSO has no file, and a library may have been deleted. What is loaded of either is enough to
 * unwind through it, and to know its build.
 */
static struct object *read_from_memory(const struct process *process, const struct mapping *code)
{
    int fd = memfd_create("binary", MFD_CLOEXEC);
    struct buffer bytes = {0};
    uint64_t size = 0;
    const struct mapping *part;
    for (size_t i = 0; (part = maps_at(&process->maps, i)); i++) {
        uint64_t length = part->end - part->start;
        if (map_one_file(part, code) && length <= IMAGE_LIMIT && buffer_reserve(&bytes, length) &&
            process_read(process, part->start, bytes.data, length) &&
            part->file_offset + length > size) {
            /* Segments can share a page of the file, and the first one's copy is unchanged. */
            uint64_t skip = size > part->file_offset ? size - part->file_offset : 0;
            file_write(fd, bytes.data + skip, length - skip, part->file_offset + skip);
            size = part->file_offset + length;
        }
    }
    buffer_free(&bytes);
    Elf64_Ehdr header;
    if (code->inode && file_read(fd, &header, sizeof(header), 0) == sizeof(header)) {
        header.e_shoff = header.e_shnum = header.e_shstrndx = 0; /* sections are not loaded */
        file_write(fd, &header, sizeof(header), 0);
    }
    return binaries_adopt(fd, code->path, NULL);
}

static uint64_t find_bias(Elf *elf, const struct mapping *code)
{
    size_t count = 0;
    const Elf64_Phdr *segments = elf && !elf_getphdrnum(elf, &count) ? elf64_getphdr(elf) : NULL;
    uint64_t file_start = code->start - code->file_offset;
    for (size_t i = 0; segments && i < count; i++)
        if (segments[i].p_type == PT_LOAD && segments[i].p_flags & PF_X &&
            segments[i].p_offset + segments[i].p_filesz > code->file_offset)
            return file_start + segments[i].p_offset - segments[i].p_vaddr;
    return file_start;
}

struct module *process_module(struct process *process, uint64_t address)
{
    const struct mapping *code = maps_find(&process->maps, address);
    if (!code || !code->executable || (*code->path != '/' && strcmp(code->path, "[vdso]")))
        return NULL;
    struct module *module;
    for (size_t i = 0; i < BUFFER_COUNT(&process->modules, struct module *); i++) {
        module = BUFFER_ITEMS(&process->modules, struct module *)[i];
        if (module->code == code)
            return module;
    }

    char path[PATH_MAX];
    module = calloc(1, sizeof(*module));
    char *own_path = strdup(binary_plain_path(path, code->path));
    if (!module || !own_path ||
        !buffer_append(&process->modules, &module, sizeof(struct module *))) {
        free(own_path);
        free(module);
        return NULL;
    }
    module->path = own_path;
    module->code = code;
    module->object = binaries_open_mapped(process->binaries, process->pid, code)
                         ?: read_from_memory(process, code);
    Elf *elf = module->object ? module->object->main.elf : NULL;
    module->bias = find_bias(elf, code);
    module->frames = elf ? dwarf_getcfi_elf(elf) : NULL;
    return module;
}

/*
 * A binary's data follows its code, and the part that starts as zeros has a mapping with no path.
 */
const char *process_variable(struct process *process, uint64_t address)
{
    const struct mapping *mapping = maps_find(&process->maps, address);
    for (int steps = 0; mapping && !mapping->executable && steps < 5; steps++)
        mapping = mapping > maps_at(&process->maps, 0) ? mapping - 1 : NULL;
    struct module *module = mapping ? process_module(process, mapping->start) : NULL;
    return module && module->object ? object_symbol(module->object, address - module->bias) : NULL;
}
