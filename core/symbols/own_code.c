#include "symbols/own_code.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "base/file.h"
#include "base/proc.h"
#include "symbols/owner.h"

/* Where each package has a prefix to itself. */
#define PACKAGE_TREES "*/opt/spack/* */easybuild/* /cvmfs/* /nix/store/* /gnu/store/*"

/* These may start the user's code, or be imported beside it, but that code also calls them. */
#define FRAMEWORKS "torch numpy mpi4py ray accelerate deepspeed lightning* pytorch_lightning"

#define LAUNCHER_SIZE_LIMIT 2048
#define WORKER_DEPTH_LIMIT 4

#define SPACE " \t\r"
#define NAME_CHARACTERS "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ_abcdefghijklmnopqrstuvwxyz"

static bool begins_with(const char *text, const char *start)
{
    return !strncmp(text, start, strlen(start));
}

static void add_entry(struct buffer *list, const char *entry, size_t length)
{
    buffer_printf(list, "%s%.*s", list->size ? ":" : "", (int)length, entry);
}

/* Adds the top package of the module whose name begins `text`. */
static void add_package(struct buffer *list, const char *text)
{
    char name[NAME_MAX + 1];
    snprintf(name, sizeof(name), "%.*s", (int)strspn(text, NAME_CHARACTERS), text);
    if (*name && !owner_matches(FRAMEWORKS, name))
        add_entry(list, name, strlen(name));
}

static void add_imports(struct buffer *list, const char *modules)
{
    for (; modules; modules = strchr(modules, ','))
        add_package(list, modules += strspn(modules, SPACE ","));
}

/* A launcher may also name its module in a string, as in runpy.run_module("solver"). */
static void add_module_in_call(struct buffer *list, const char *call)
{
    const char *module = strstr(call, "_module(");
    const char *quote = module ? strpbrk(module, "'\"") : NULL;
    if (quote)
        add_package(list, quote + 1);
    else if (strstr(call, "run_path("))
        add_package(list, owner_path_in_packages(call) ?: "");
}

/* Cuts the first statement off `*code`, and gives it without its indent. */
static char *take_statement(char **code)
{
    char *start = *code + strspn(*code, SPACE), *end = start;
    for (int depth = 0; *end && (depth > 0 || !strchr(";\n", *end)); end++) {
        if (*end == '#')
            end += strcspn(end, "\n") - 1;
        else
            depth += (*end == '(') - (*end == ')');
    }
    *code = *end ? end + 1 : NULL;
    *end = '\0';
    return start;
}

/* Comments, docstrings, and what installers and people put around a launcher's one call. */
static bool does_nothing(const char *statement)
{
    return strchr("#\"'", *statement) || strstr(statement, "sys.argv[0]") ||
           begins_with(statement, "sys.path") || begins_with(statement, "if __name__");
}

/* Adds what `code` imports, if it has at most one statement besides. It changes `code`. */
static void add_if_launcher(struct buffer *list, char *code)
{
    size_t size_before = list->size;
    int statements = 0;
    while (code) {
        const char *statement = take_statement(&code);
        if (begins_with(statement, "import ")) {
            add_imports(list, statement + strlen("import "));
        } else if (begins_with(statement, "from ")) {
            add_package(list, statement + strlen("from "));
        } else if (!does_nothing(statement)) {
            add_module_in_call(list, statement);
            statements++;
        }
    }
    if (statements > 1)
        list->size = size_before;
}

static void add_script(struct buffer *list, pid_t pid, const char *script)
{
    struct buffer path = {0}, code = {0};
    buffer_printf(&path, "/proc/%d/%s/%s", pid, *script == '/' ? "root" : "cwd", script);
    struct stat status;
    bool is_short = !stat(buffer_string(&path), &status) && S_ISREG(status.st_mode) &&
                    status.st_size <= LAUNCHER_SIZE_LIMIT;
    int fd = is_short ? open(buffer_string(&path), O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    if (fd >= 0 && !file_read_rest(fd, 0, LAUNCHER_SIZE_LIMIT, &code) && *buffer_string(&code))
        add_if_launcher(list, code.data);
    add_package(list, owner_path_in_packages(buffer_string(&path)) ?: "");
    file_close(&fd);
    buffer_free(&code);
    buffer_free(&path);
}

/* What Python's command line tells it to run. */
struct python_target {
    char kind; /* 'c' for code, 'm' for a module, or 0 for a script */
    char *text;
};

static struct python_target find_target(const struct buffer *words)
{
    const char *word = proc_next_word(words, NULL);
    while (word && (word = proc_next_word(words, word)) && *word == '-') {
        const char *option = word[1] == '-' ? NULL : strpbrk(word, "cmWX");
        if (!option)
            continue;
        const char *value = option[1] ? option + 1 : (word = proc_next_word(words, word));
        /* mpi4py's module takes a target as Python does. */
        if (value && (*option == 'c' || (*option == 'm' && !begins_with(value, "mpi4py"))))
            return (struct python_target){*option, (char *)value};
    }
    return (struct python_target){.text = (char *)word};
}

static void add_python_target(struct buffer *list, pid_t pid)
{
    struct buffer words = {0};
    struct python_target target = {0};
    for (int depth = 0; depth < WORKER_DEPTH_LIMIT; depth++, pid = proc_parent(pid)) {
        proc_read(&words, pid, 0, "cmdline");
        target = find_target(&words);
        /* A worker of multiprocessing's runs the program of the process that started it. */
        if (target.kind != 'c' || !strstr(target.text, "from multiprocessing."))
            break;
    }
    if (target.kind == 'c')
        add_if_launcher(list, target.text);
    else if (target.kind == 'm')
        add_package(list, target.text);
    else if (target.text)
        add_script(list, pid, target.text);
    buffer_free(&words);
}

static void add_prefix(struct buffer *list, const char *program)
{
    const char *folder = strstr(program, "/bin/") ?: strstr(program, "/libexec/");
    if (folder && owner_matches(PACKAGE_TREES, program) && !strchr(program, ':'))
        add_entry(list, program, (size_t)(folder - program));
}

void own_code_find(char *own, size_t size, pid_t pid, const char *chosen)
{
    struct buffer list = {0};
    char link[32], program[PATH_MAX] = "";
    snprintf(link, sizeof(link), "/proc/%d/exe", pid);
    buffer_puts(&list, chosen ?: "");
    if (readlink(link, program, sizeof(program) - 1) > 0 &&
        owner_of_object(program) == CODE_INTERPRETER)
        add_python_target(&list, pid);
    else
        add_prefix(&list, program);

    const char *text = buffer_string(&list);
    const char *end = strlen(text) < size ? strchr(text, '\0') : memrchr(text, ':', size);
    snprintf(own, size, "%.*s", end ? (int)(end - text) : 0, text);
    buffer_free(&list);
}
