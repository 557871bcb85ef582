#include "setup/options.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#define CONFIG_OPTION "config="

static const char *value_of(const char *word)
{
    return strchr(word, '=') + 1;
}

static void choose_run(struct options *options, const char *word)
{
    options->tree.run = value_of(word);
}

static void show_exports(struct options *options, const char *word)
{
    (void)word;
    options->tree.exports = true;
}

static void leave_locks(struct options *options, const char *word)
{
    (void)word;
    options->no_locks = true;
}

static void pass_to_fuse(struct options *options, const char *word)
{
    buffer_putc(&options->for_fuse, ',');
    for (; *word; word++) {
        if (*word == ',' || *word == '\\')
            buffer_putc(&options->for_fuse, '\\');
        buffer_putc(&options->for_fuse, *word);
    }
}

static void allow_other(struct options *options, const char *word)
{
    options->allow_other = true;
    pass_to_fuse(options, word);
}

static const struct option_rule {
    const char *pattern;
    void (*apply)(struct options *options, const char *word);
} rules[] = {
    {"run=?*", choose_run},
    {"exports", show_exports},
    {"nolocks", leave_locks},
    {"allow_other", allow_other},
    {"@(allow_root|auto_unmount|ro|rw|exec|noexec|?(fs|def|root)context=?*)", pass_to_fuse},

    /* Read before the others. */
    {CONFIG_OPTION "?*", NULL},
    /* What mount(8) hands on, which is its own business or means nothing for these files. */
    {"@(defaults|default_permissions|nofail|_netdev|users|owner|group|async|sync|dirsync)", NULL},
    {"?(no)@(auto|user|dev|suid|atime|diratime|relatime|strictatime|lazytime)", NULL},
    {"@(user=|comment=|helper=|uhelper=|[xX]-)*", NULL},
};

void options_add(struct options *options, const char *list)
{
    for (bool quoted = false; *list; list++) {
        bool escaped = list[0] == '\\' && list[1] == ',';
        list += escaped;
        quoted ^= *list == '"';
        bool separator = *list == ',' && !escaped && !quoted;
        buffer_append(&options->words, separator ? "" : list, 1);
    }
    buffer_putc(&options->words, '\0');
}

/* The word after `word`, or with NULL the first; NULL at the end. */
static const char *next_word(const struct options *options, const char *word)
{
    size_t at = word ? (size_t)(word - options->words.data) + strlen(word) + 1 : 0;
    return at < options->words.size ? options->words.data + at : NULL;
}

static int apply_word(struct options *options, const char *word)
{
    for (const struct option_rule *rule = rules; rule < rules + COUNT_OF(rules); rule++) {
        if (fnmatch(rule->pattern, word, FNM_EXTMATCH))
            continue;
        if (rule->apply)
            rule->apply(options, word);
        return 0;
    }
    int error = config_set_option(&options->config, word);
    if (error != -ENOENT)
        return error;
    if (options->sloppy || !*word)
        return 0;
    log_error("unknown option '%s'; see rankfs(1) for the options and their values", word);
    return -EINVAL;
}

int options_apply(struct options *options)
{
    if (options->words.failed) {
        log_error("%s", strerror(ENOMEM));
        return EXIT_FAILURE;
    }
    const char *file = NULL;
    for (const char *word = NULL; (word = next_word(options, word));)
        if (!fnmatch(CONFIG_OPTION "?*", word, 0))
            file = value_of(word);
    if (config_load(&options->config, file))
        return EXIT_FAILURE;

    for (const char *word = NULL; (word = next_word(options, word));)
        if (apply_word(options, word))
            return EXIT_USAGE;
    log_level = options->config.log_level;
    log_color = options->config.log_color;
    return EXIT_SUCCESS;
}

void options_free(struct options *options)
{
    config_free(&options->config);
    buffer_free(&options->words);
    buffer_free(&options->for_fuse);
}

/* tail -f rank*.jsonl takes a descriptor for each rank, and so does an export of a live job. */
static void raise_descriptor_limit(void)
{
    struct rlimit limit;
    if (!getrlimit(RLIMIT_NOFILE, &limit)) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

int options_open_tree(const struct options *options, const char *path, struct source **source,
                      struct tree **tree)
{
    struct source_options choice = {options->config.format, options->config.pattern};
    raise_descriptor_limit();
    int error = source_open(path, &choice, source);
    if (error)
        return error;
    error = tree_create(*source, &options->tree, tree);
    if (error) {
        log_error("%s: %s", path, strerror(-error));
        source_close(*source);
    }
    return error;
}

int options_misused(int found, char *const argv[])
{
    const char *program = program_invocation_short_name;
    if (found == ':')
        log_error("%s needs a value; see %s --help", argv[optind - 1], program);
    else if (optopt && strncmp(argv[optind - 1], "--", 2))
        log_error("unknown option '-%c'; see %s --help", optopt, program);
    else
        log_error("unknown option '%s'; see %s --help", argv[optind - 1], program);
    return EXIT_USAGE;
}
