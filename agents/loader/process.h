// The process that the loader is in: its program, arguments, variables and files.
// No function returns NULL for text. What is absent or unreadable is "".
#pragma once
#include "libc.h"

struct bytes {
    const char *start;
    size_t size;
};

bool is(const char *text, const char *other);
bool starts(const char *text, const char *prefix);
const char *joined(const char *first, const char *second, const char *third);
const char *head(const char *text, size_t length);
const char *base_name(const char *path);
const char *parent(const char *path);

// `list` without the entry, and without one separator beside it.
const char *without(const char *list, const char *entry, const char *separator);
// The two lists as one, with a separator only if both have entries.
const char *listed(const char *first, const char *separator, const char *second);

const char *program(void);
const char **arguments(void);
const char *variable(const char *name);
void set_variable(const char *name, const char *value);
void hide_variable(const char *name);
// Starts this program again, as it was started, with the variables as they are now.
void start_again(void);

// Only regular files are read: reading a pipe would take its text from the app.
struct bytes mapped(const char *path);
void unmap(struct bytes file);
// The first 256 kB of a regular file.
const char *file_text(const char *path);
