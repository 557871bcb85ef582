#include "inspect/python_runtime.h"

#include <sys/auxv.h>

/* Py_Version came with 3.11. The two before it are told by a function that each added. */
static int read_minor(const struct process *process, const struct module *module)
{
    uint64_t version = object_find_symbol(module->object, "Py_Version");
    if (version)
        return (int)(process_read_word(process, module->bias + version) >> 16 & 0xff);
    if (object_find_symbol(module->object, "Py_NewRef"))
        return 10;
    return object_find_symbol(module->object, "PyThreadState_GetFrame") ? 9 : 0;
}

static uint64_t find_entry_point(const struct process *process)
{
    struct buffer vector = {0};
    uint64_t entry = 0;
    proc_read(&vector, process->pid, 0, "auxv");
    for (size_t i = 0; i < BUFFER_COUNT(&vector, Elf64_auxv_t); i++)
        if (BUFFER_ITEMS(&vector, Elf64_auxv_t)[i].a_type == AT_ENTRY)
            entry = BUFFER_ITEMS(&vector, Elf64_auxv_t)[i].a_un.a_val;
    buffer_free(&vector);
    return entry;
}

static int try_module(struct process *process, uint64_t address, struct python_layout *layout)
{
    const struct module *module = process_module(process, address);
    uint64_t runtime =
        module && module->object ? object_find_symbol(module->object, "_PyRuntime") : 0;
    if (!runtime)
        return 0;
    uint64_t words[PYTHON_PUBLISHED_WORDS] = {0};
    runtime += module->bias;
    process_read(process, runtime, words, sizeof(words));
    return python_layout_fill(layout, read_minor(process, module), runtime, words) ? 1 : -ENOTSUP;
}

/* The interpreter is linked into the program, or else it is a library. */
int python_runtime_find(struct process *process, struct python_layout *layout)
{
    int found = try_module(process, find_entry_point(process), layout);
    const struct mapping *mapping;
    for (size_t i = 0; !found && (mapping = maps_at(&process->maps, i)); i++)
        if (mapping->executable && strstr(mapping->path, "/libpython3"))
            found = try_module(process, mapping->start, layout);
    return found;
}
