/* Another process, as a capture sees it: its memory, and the binaries that are loaded in it. */
#pragma once

#include "inspect/binaries.h"

/* A binary as it is loaded. */
struct module {
    const struct mapping *code; /* its executable mapping */
    char *path;
    struct object *object; /* NULL if it cannot be read */
    uint64_t bias;         /* what is added to the binary's addresses */
    Dwarf_CFI *frames;     /* its .eh_frame, or NULL */
};

struct process {
    pid_t pid;
    const struct binaries *binaries;
    struct maps maps;
    struct buffer modules; /* of struct module *: those that have been asked for */

    /* A copy of the top of one thread's stack, which reads of those addresses come from. */
    uint64_t stack_address;
    struct buffer stack;
};

/* Fails with -EPERM or -EACCES if its memory may not be read. Close it whatever this returns. */
int process_open(struct process *process, pid_t pid, const struct binaries *binaries);
void process_close(struct process *process);

/* Whether all `size` bytes could be read. */
bool process_read(const struct process *process, uint64_t address, void *data, size_t size);

/* 0 if it cannot be read. */
uint64_t process_read_word(const struct process *process, uint64_t address);

/* Reads as much of a string as there is and as fits. */
void process_read_string(const struct process *process, uint64_t address, char *text, size_t size);

/* Copies the top of the stack, so that it can be unwound while its thread runs on. 0 forgets it. */
void process_copy_stack(struct process *process, uint64_t stack_pointer);

/* The module whose code is at `address`, or NULL if no binary's is. */
struct module *process_module(struct process *process, uint64_t address);

/* The name of the global variable that holds `address`, or NULL. */
const char *process_variable(struct process *process, uint64_t address);
