#include "views/control.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

#include "base/log.h"
#include "base/text.h"
#include "formats/native/native.h"

#define LATEST "latest"

int control_choose_run(struct tree *tree, const char *name)
{
    bool latest = !name || !strcasecmp(name, LATEST);
    char *copy = latest ? NULL : strdup(name);
    if (!latest && !copy)
        return -ENOMEM;
    pthread_mutex_lock(&tree->mutex);
    free(tree->chosen_run);
    tree->chosen_run = copy;
    pthread_mutex_unlock(&tree->mutex);
    return 0;
}

/* Appends nothing for the latest. */
static void get_chosen_run(struct tree *tree, struct buffer *name)
{
    pthread_mutex_lock(&tree->mutex);
    if (tree->chosen_run)
        buffer_puts(name, tree->chosen_run);
    pthread_mutex_unlock(&tree->mutex);
}

int control_shown_run(struct tree *tree, struct run **run)
{
    struct buffer name = {0};
    get_chosen_run(tree, &name);
    int error = buffer_error(&name);
    if (!error)
        error = source_find_run(tree->source, name.size ? buffer_string(&name) : NULL, run);
    if (error)
        *run = NULL;
    buffer_free(&name);
    return error == -ENOENT ? 0 : error;
}

bool control_has_chosen_run(struct tree *tree)
{
    struct buffer name = {0};
    struct run *run = NULL;
    get_chosen_run(tree, &name);
    bool missing = name.size && !control_shown_run(tree, &run) && !run;
    run_release(run);
    buffer_free(&name);
    return !missing;
}

static int refuse(const struct node *node, const char *value, const char *syntax)
{
    log_error("control/%s: bad value '%s'; use %s", node->type->name, value, syntax);
    return -EINVAL;
}

int control_write(const struct node *node, const char *data, size_t size)
{
    while (size && isspace((unsigned char)data[size - 1]))
        size--;
    while (size && isspace((unsigned char)*data))
        data++, size--;

    /* What cannot be a value is refused as an empty one, which lists the valid values. */
    char value[SETTING_VALUE_LIMIT] = "";
    if (size < sizeof(value) && !memchr(data, '\0', size))
        memcpy(value, data, size);
    else
        log_error("control/%s: a value is text of under %zu bytes", node->type->name,
                  sizeof(value));

    int error = node->type->write(node, value);
    if (!error)
        log_info("control/%s: took '%s'", node->type->name, value);
    return error;
}

int control_print_log_level(const struct node *node, struct buffer *line)
{
    (void)node;
    buffer_puts(line, log_level_name(log_level));
    return 0;
}

int control_write_log_level(const struct node *node, const char *value)
{
    enum log_level level;
    if (log_level_parse(value, &level))
        return refuse(node, value, LOG_LEVEL_SYNTAX);
    log_level = level;
    return 0;
}

int control_print_log_color(const struct node *node, struct buffer *line)
{
    (void)node;
    buffer_printf(line, "%d", (int)log_color);
    return 0;
}

int control_write_log_color(const struct node *node, const char *value)
{
    enum log_color color;
    if (log_color_parse(value, &color))
        return refuse(node, value, LOG_COLOR_SYNTAX);
    log_color = color;
    return 0;
}

int control_print_run(const struct node *node, struct buffer *line)
{
    struct buffer name = {0};
    get_chosen_run(node->tree, &name);
    text_put_printable(line, name.size ? buffer_string(&name) : LATEST);
    line->failed |= name.failed;
    buffer_free(&name);
    return 0;
}

/* The run with exactly this name, else the first with it in another letter case, else NULL. */
static const char *match_run(const struct source_listing *listing, const char *name)
{
    const char *match = NULL;
    for (size_t i = 0; i < source_listing_count(listing); i++) {
        const char *candidate = source_listing_run(listing, i)->name;
        if (!strcmp(name, candidate) || (!match && !strcasecmp(name, candidate)))
            match = candidate;
    }
    return match;
}

static int refuse_run(const struct node *node, const char *value,
                      const struct source_listing *listing)
{
    struct buffer names = {0};
    buffer_puts(&names, LATEST);
    for (size_t i = 0; i < source_listing_count(listing); i++)
        buffer_printf(&names, ", %s", source_listing_run(listing, i)->name);
    int error = refuse(node, value, buffer_string(&names));
    buffer_free(&names);
    return error;
}

int control_write_run(const struct node *node, const char *value)
{
    if (!strcasecmp(value, LATEST))
        return control_choose_run(node->tree, NULL);
    struct source_listing listing = {0};
    int error = source_list(node->tree->source, &listing);
    const char *name = match_run(&listing, value);
    if (!error)
        error = name ? control_choose_run(node->tree, name) : refuse_run(node, value, &listing);
    source_listing_free(&listing);
    return error;
}

static struct run *native_run(const struct node *node)
{
    return node->run && node->run->format == FORMAT_RANKFS ? node->run : NULL;
}

int control_print_applied(const struct node *node, struct buffer *line)
{
    int applied = 0, live = 0;
    int error = native_run(node) ? native_settings_applied(node->run, &applied, &live) : 0;
    buffer_printf(line, "%d/%d", applied, live);
    return error;
}

int control_print_setting(const struct node *node, struct buffer *line)
{
    return native_setting_read(node->tree->source, native_run(node),
                               (enum setting)node->type->variant, line);
}

/* Whether the tree shows a rankfs run, or would show one that started. */
static bool takes_settings(const struct node *node)
{
    const struct source_place *place = source_place(node->tree->source);
    if (node->run)
        return native_run(node);
    return !place->file && (place->format == FORMAT_AUTO || place->format == FORMAT_RANKFS);
}

int control_write_setting(const struct node *node, const char *value)
{
    enum setting setting = (enum setting)node->type->variant;
    const char *name = node->type->name;
    if (!takes_settings(node)) {
        log_error("control/%s: another tool's files take no settings", name);
        return -EOPNOTSUPP;
    }
    int error = native_setting_write(node->tree->source, node->run, setting, value);
    if (error == -EINVAL)
        return refuse(node, value, setting_syntax(setting));
    if (error)
        log_error("control/%s: cannot write in %s: %s", name,
                  source_place(node->tree->source)->path, strerror(-error));
    return error;
}
