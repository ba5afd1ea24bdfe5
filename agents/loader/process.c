#include "process.h"

// Nothing is freed: the loader runs once, and takes a few hundred bytes in most processes.

bool is(const char *text, const char *other) { return strcmp(text, other) == 0; }

bool starts(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

const char *joined(const char *first, const char *second, const char *third) {
    char *text = NULL;
    return asprintf(&text, "%s%s%s", first, second, third) < 0 ? "" : text;
}

const char *head(const char *text, size_t length) {
    const char *copy = strndup(text, length);
    return copy ? copy : "";
}

const char *base_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

const char *parent(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? head(path, (size_t)(slash - path)) : "";
}

const char *without(const char *list, const char *entry, const char *separator) {
    const char *found = strstr(list, entry);
    if (!found) return list;
    size_t before = (size_t)(found - list);
    const char *after = found + strlen(entry);
    if (starts(after, separator)) return joined(head(list, before), after + 1, "");
    return joined(head(list, before && !*after ? before - 1 : before), after, "");
}

const char *listed(const char *first, const char *separator, const char *second) {
    return joined(first, *first && *second ? separator : "", second);
}

const char *program(void) {
    static char path[PATH_MAX];
    if (!*path && readlink("/proc/self/exe", path, sizeof path - 1) < 0) return "";
    return path;
}

// musl passes a constructor no arguments.
const char **arguments(void) {
    static const char *none[] = {NULL};
    static const char **words;
    if (words) return words;
    int file = open("/proc/self/cmdline", O_RDONLY | O_CLOEXEC);
    if (file < 0) return none;
    char *text = NULL;
    size_t size = 0, count = 0;
    ssize_t got = 1;
    for (size_t room = 4096; got > 0; room = size + size + 4096) {
        char *larger = realloc(text, size + room);
        got = larger ? read(file, (text = larger) + size, room) : -1;
        if (got > 0) size += (size_t)got;
    }
    close(file);
    for (size_t at = 0; at < size; at++) count += !text[at];
    if (got < 0 || !(words = malloc((count + 1) * sizeof *words))) return none;
    for (size_t index = 0; index < count; index++, text += strlen(text) + 1) words[index] = text;
    words[count] = NULL;
    return words;
}

// bash brings its own getenv and setenv, which do not work before its main. So entries that exist
// are read and replaced in place.
static char **entry_of(const char *name) {
    size_t length = strlen(name);
    for (char **entry = environ; entry && *entry; entry++) {
        if (starts(*entry, name) && (*entry)[length] == '=') return entry;
    }
    return NULL;
}

const char *variable(const char *name) {
    char **entry = entry_of(name);
    return entry ? *entry + strlen(name) + 1 : "";
}

void set_variable(const char *name, const char *value) {
    char **entry = entry_of(name);
    char *text = (char *)joined(name, "=", value);
    if (!*text) return;
    if (entry) *entry = text;
    else putenv(text);
}

// The entry is renamed and not removed, since some runtimes look for the kernel's data behind the
// end of the list.
void hide_variable(const char *name) {
    static char instead[] = "K8S_GRACE_WITHDRAWN=1"; // no constant: bash writes to its entries
    char **entry = entry_of(name);
    if (entry) *entry = instead;
}

void start_again(void) {
    const char **words = arguments();
    if (!*words) return;
    // With no base, the dynamic loader was itself run as a program.
    const char *path = getauxval(AT_BASE) ? (const char *)getauxval(AT_EXECFN) : program();
    if (starts(file_text(path), "#!")) {
        // The kernel has put the interpreter before the script's name, and will do so again.
        do words++;
        while (*words && !is(*words, path));
    }
    if (*words) execve(path, (char *const *)words, environ);
}

struct bytes mapped(const char *path) {
    struct bytes none = {"", 0};
    struct stat status; // stat itself is no function in glibc before 2.33
    if (syscall(SYS_newfstatat, AT_FDCWD, path, &status, 0) || !S_ISREG(status.st_mode)) return none;
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) return none;
    const char *start = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, file, 0);
    close(file);
    return start == MAP_FAILED ? none : (struct bytes){start, (size_t)status.st_size};
}

void unmap(struct bytes file) {
    if (file.size) munmap((void *)file.start, file.size);
}

const char *file_text(const char *path) {
    const size_t limit = 256 * 1024;
    struct bytes file = mapped(path);
    const char *text = head(file.start, file.size < limit ? file.size : limit);
    unmap(file);
    return text;
}
