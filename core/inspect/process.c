#include "inspect/process.h"

#include <dwarf.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/file.h"
#include "symbols/owner.h"

/* Frames beyond this are read from the live process. They are the outer ones, and seldom change. */
#define STACK_COPY_SIZE (128 << 10)

/* x86-64 lets a function keep data this far below the stack pointer. */
#define RED_ZONE 128

#define IMAGE_LIMIT (256 << 20)

/* Mappings are read again when their sum has changed, and after this long in any case. */
#define MAPS_LIFE SECOND

static ssize_t read_live(pid_t pid, uint64_t address, void *data, size_t size)
{
    struct iovec here = {data, size}, there = {(void *)address, size};
    return process_vm_readv(pid, &here, 1, &there, 1, 0);
}

bool process_describe_thread(const struct process *process, pid_t tid,
                             struct process_thread *thread)
{
    struct proc_stat stat;
    struct buffer status = {0};
    bool lives = !proc_stat(process->pid, tid, &stat) && !strchr("ZX", stat.state) &&
                 !proc_read(&status, process->pid, tid, "status");
    if (lives) {
        *thread = (struct process_thread){
            .tid = tid,
            .own_tid = (pid_t)proc_status_number(status.data, "NSpid", 10) ?: tid,
            .tracer = (pid_t)proc_status_number(status.data, "TracerPid", 10),
            .is_rankfs = !strncmp(stat.name, "rankfs", strlen("rankfs")),
            .state = stat.state,
            .processor_time = stat.user_time + stat.kernel_time,
            .kernel_time = stat.kernel_time,
            .blocked_signals = proc_status_number(status.data, "SigBlk", 16),
        };
        memcpy(thread->name, stat.name, sizeof(thread->name));
    }
    buffer_free(&status);
    return lives;
}

static void add_thread(struct process *process, pid_t tid)
{
    struct process_thread thread;
    if (process_describe_thread(process, tid, &thread))
        buffer_append(&process->threads, &thread, sizeof(thread));
}

static int add_other_thread(pid_t tid, void *context)
{
    struct process *process = context;
    process->has_more_threads = process_thread_at(process, STACK_THREAD_LIMIT - 1);
    if (tid != process->pid && !process->has_more_threads)
        add_thread(process, tid);
    return process->has_more_threads;
}

static int update_maps(struct process *process)
{
    struct proc_stat stat;
    int64_t now = time_now(CLOCK_MONOTONIC);
    int error = proc_stat(process->pid, 0, &stat);
    if (error || (stat.address_space == process->maps_size && process->maps.mappings.size &&
                  now - process->maps_time < MAPS_LIFE))
        return error;
    process->maps_time = now;
    process->maps_size = stat.address_space;
    maps_free(&process->maps);
    error = maps_read(&process->maps, process->pid);
    const struct buffer *text = &process->maps.text;
    process->has_io_uring =
        error || memmem(text->data, text->size, "[io_uring]", strlen("[io_uring]"));
    return error;
}

/* The threads come first, so that each one's stack is among the mappings. */
int process_update(struct process *process)
{
    if (!process->pid)
        return -ESRCH;
    process->threads.size = 0;
    add_thread(process, process->pid);
    proc_list_threads(process->pid, add_other_thread, process);
    return update_maps(process) ?: process_check(process);
}

int process_check(const struct process *process)
{
    const struct mapping *first = maps_at(&process->maps, 0);
    if (!first || proc_fatal_signal(process->pid))
        return -ESRCH;
    return read_live(process->pid, first->start, &(char){0}, 1) < 0 && errno != EFAULT ? -errno : 0;
}

const struct process_thread *process_thread_at(const struct process *process, size_t index)
{
    return index < BUFFER_COUNT(&process->threads, struct process_thread)
               ? &BUFFER_ITEMS(&process->threads, struct process_thread)[index]
               : NULL;
}

const struct process_thread *process_find_thread(const struct process *process, pid_t own_tid)
{
    const struct process_thread *thread;
    for (size_t i = 0; (thread = process_thread_at(process, i)) && thread->own_tid != own_tid;)
        i++;
    return thread;
}

int64_t process_thread_time(const struct process *process, pid_t tid)
{
    struct proc_stat stat;
    proc_stat(process->pid, tid, &stat);
    return stat.user_time + stat.kernel_time;
}

static int is_rankfs_thread(pid_t tid, void *pid)
{
    struct process_thread thread;
    return process_describe_thread(&(struct process){.pid = *(pid_t *)pid}, tid, &thread) &&
           thread.is_rankfs;
}

bool process_is_rank(pid_t pid)
{
    return proc_list_threads(pid, is_rankfs_thread, &pid) > 0;
}

void process_forget_rules(struct process *process)
{
    for (size_t i = 0; i < BUFFER_COUNT(&process->rules.slots, struct unwind_rules); i++)
        free(BUFFER_ITEMS(&process->rules.slots, struct unwind_rules)[i].frame);
    table_free(&process->rules);
}

void process_close(struct process *process)
{
    process_forget_rules(process);
    for (size_t i = 0; i < BUFFER_COUNT(&process->modules, struct module *); i++) {
        struct module *module = BUFFER_ITEMS(&process->modules, struct module *)[i];
        dwarf_cfi_end(module->frames);
        object_close(module->object);
        free((char *)module->code.path);
        free(module);
    }
    buffer_free(&process->threads);
    buffer_free(&process->modules);
    buffer_free(&process->stack);
    maps_free(&process->maps);
}

bool process_read_live(const struct process *process, uint64_t address, void *data, size_t size)
{
    return read_live(process->pid, address, data, size) == (ssize_t)size;
}

bool process_read(const struct process *process, uint64_t address, void *data, size_t size)
{
    uint64_t offset = address - process->stack_address;
    if (offset >= process->stack.size || size > process->stack.size - offset)
        return process_read_live(process, address, data, size);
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

void process_set_stack(struct process *process, uint64_t address, const void *data, size_t size)
{
    process->stack_address = address;
    process->stack.size = 0;
    buffer_append(&process->stack, data, size);
}

bool process_is_code(const struct process *process, uint64_t address)
{
    const struct mapping *mapping = maps_find(&process->maps, address);
    return mapping && mapping->executable;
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

/* Sets the module's bias and its index of functions. */
static void read_segments(struct module *module, Elf *elf)
{
    size_t count = 0;
    const Elf64_Phdr *segments = elf && !elf_getphdrnum(elf, &count) ? elf64_getphdr(elf) : NULL;
    uint64_t file_start = module->code.start - module->code.file_offset;
    module->bias = file_start;
    for (size_t i = segments ? count : 0; i--;) {
        const Elf64_Phdr *segment = &segments[i];
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X &&
            segment->p_offset + segment->p_filesz > module->code.file_offset)
            module->bias = file_start + segment->p_offset - segment->p_vaddr;
        if (segment->p_type == PT_GNU_EH_FRAME) {
            module->index = elf_getdata_rawchunk(elf, (int64_t)segment->p_offset, segment->p_filesz,
                                                 ELF_T_WORD);
            module->index_address = segment->p_vaddr;
        }
    }
}

struct module *process_module(struct process *process, uint64_t address)
{
    const struct mapping *code = maps_find(&process->maps, address);
    if (!code || !code->executable || (*code->path != '/' && strcmp(code->path, "[vdso]")))
        return NULL;
    struct module *module;
    for (size_t i = 0; i < BUFFER_COUNT(&process->modules, struct module *); i++) {
        module = BUFFER_ITEMS(&process->modules, struct module *)[i];
        if (module->code.start == code->start && module->code.inode == code->inode &&
            module->code.file_offset == code->file_offset)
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
    module->code = *code;
    module->code.path = own_path;
    module->owner = owner_of_object(own_path);
    module->object = binaries_open_mapped(process->binaries, process->pid, code)
                         ?: read_from_memory(process, code);
    Elf *elf = module->object ? module->object->main.elf : NULL;
    read_segments(module, elf);
    module->frames = elf ? dwarf_getcfi_elf(elf) : NULL;
    return module;
}

/*
 * .eh_frame_hdr has three words, and then each function's start and the place of its rules. The
 * starts are sorted, and relative to the section. The last function is taken to end with the code.
 */
static struct code_range search_index(const struct module *module, uint64_t address)
{
    static const uint8_t usual[] = {1, DW_EH_PE_pcrel | DW_EH_PE_sdata4, DW_EH_PE_udata4,
                                    DW_EH_PE_datarel | DW_EH_PE_sdata4};
    const size_t head = 3;
    const Elf_Data *index = module->index;
    if (!index || index->d_size < head * sizeof(int32_t) ||
        memcmp(index->d_buf, usual, sizeof(usual)))
        return (struct code_range){0};
    const int32_t *entries = (const int32_t *)index->d_buf + head;
    struct code_range range = {.end = module->code.end};
    for (size_t low = 0, high = (index->d_size / sizeof(int32_t) - head) / 2; low < high;) {
        size_t middle = low + (high - low) / 2;
        uint64_t start = module->bias + module->index_address + (uint64_t)entries[2 * middle];
        if (start <= address) {
            range.start = start;
            low = middle + 1;
        } else {
            range.end = start;
            high = middle;
        }
    }
    return range.start ? range : (struct code_range){0};
}

struct code_range process_function(struct process *process, uint64_t address)
{
    struct module *module = process_module(process, address);
    if (!module || !module->object)
        return (struct code_range){0};
    /* The index has only the functions that .eh_frame has. */
    Dwarf_Frame *rules = NULL;
    if (module->index && module->frames &&
        !dwarf_cfi_addrframe(module->frames, address - module->bias, &rules)) {
        free(rules);
        return search_index(module, address);
    }
    struct object_symbol symbol = object_symbol_at(module->object, address - module->bias);
    uint64_t start = symbol.size ? module->bias + symbol.address : 0;
    return (struct code_range){start, start + symbol.size};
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
    return module && module->object ? object_symbol_at(module->object, address - module->bias).name
                                    : NULL;
}

uint64_t process_find_symbol(struct process *process, const char *library, const char *name)
{
    const struct mapping *mapping;
    for (size_t i = 0; (mapping = maps_at(&process->maps, i)); i++) {
        struct module *module = mapping->executable && strstr(mapping->path, library)
                                    ? process_module(process, mapping->start)
                                    : NULL;
        uint64_t offset = module && module->object ? object_find_symbol(module->object, name) : 0;
        if (offset)
            return module->bias + offset;
    }
    return 0;
}
