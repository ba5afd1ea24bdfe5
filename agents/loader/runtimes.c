#include "runtimes.h"

static const char BLANKS[] = " \t\r\n\"'";

static const char *word_at(const char *text) {
    text += strspn(text, BLANKS);
    return head(text, strcspn(text, BLANKS));
}

const char *value_of(const char *options, const char *option) {
    const char *value = "";
    while ((options = strstr(options, option))) value = word_at(options += strlen(option));
    return value;
}

static const char *files_named_by(const char *options, const char *const *file_options) {
    const char *texts = "";
    for (; *file_options; file_options++) {
        const char *rest = options;
        // A bound, since every word of an app's own arguments might look like such an option.
        for (int count = 0; count < 16 && (rest = strstr(rest, *file_options)); count++) {
            texts = joined(texts, " ", file_text(word_at(rest += strlen(*file_options))));
        }
    }
    return texts;
}

const char *all_options(const char *const *variables, const char *const *file_options) {
    // The inspector passes the Pod's command in a variable, so that nothing could run it.
    const char *options = joined(" ", variable("K8S_GRACE_INSPECT"), "");
    for (; *variables; variables++) options = joined(options, " ", variable(*variables));
    size_t size = 0;
    for (const char **word = arguments(); *word; word++) size += strlen(*word) + 1;
    char *line = malloc(size + 1);
    if (!line) return options;
    for (size_t at = 0; at < size; at++) line[at] = arguments()[0][at] ? arguments()[0][at] : ' ';
    line[size] = '\0';
    options = joined(options, " ", line);
    // Twice, because an argument file may name a file of flags.
    const char *files = files_named_by(options, file_options);
    return joined(options, files, files_named_by(files, file_options));
}

// Node exports this from 10.20 on. Older ones exit on --require=FILE in NODE_OPTIONS.
extern const char napi_get_instance_data __attribute__((weak, visibility("default")));

static struct obstacle node_obstacle(void) {
    static const char *const variables[] = {"NODE_OPTIONS", NULL};
    static const char *const files[] = {
        " --env-file=", " --env-file ", " --env-file-if-exists=", " --env-file-if-exists ",
        " --experimental-config-file=", " --experimental-config-file ", NULL};
    static const char *const guards[] = {
        "--permission", "--experimental-permission", "--experimental-policy", "\"permission\"", NULL};
    if (!&napi_get_instance_data) {
        return (struct obstacle){"it needs Node 18 or later", "use a newer Node"};
    }
    const char *options = all_options(variables, files);
    if (strstr(options, "--experimental-default-config-file")) {
        options = joined(options, " ", file_text("node.config.json"));
    }
    for (const char *const *guard = guards; *guard; guard++) {
        if (strstr(options, *guard)) {
            return (struct obstacle){"Node's permission flags would not let it work",
                                     "remove those flags, or let the app drain by itself"};
        }
    }
    // Node takes NODE_OPTIONS from such a file only while the variable is not set.
    if (!*variable("NODE_OPTIONS") && strstr(files_named_by(options, files), "NODE_OPTIONS")) {
        return (struct obstacle){"it would hide the NODE_OPTIONS that the file of --env-file sets",
                                 "set NODE_OPTIONS in the image or the Pod"};
    }
    return (struct obstacle){NULL, NULL};
}

static struct obstacle no_obstacle(void) { return (struct obstacle){NULL, NULL}; }

static const struct runtime JAVA = {
    "java", "_JAVA_OPTIONS", " ", "-javaagent:", "/java/agent.jar", java_obstacle};
// With "=", because Next joins two "--require FILE" into one path.
static const struct runtime NODE = {
    "node", "NODE_OPTIONS", " ", "--require=", "/node/agent.cjs", node_obstacle};
static const struct runtime PYTHON = {"python", "PYTHONPATH", ":", "", "/python", no_obstacle};

// python3.13t and node-20 are runtimes, and node_exporter is not. The hook has the same rule.
static bool is_named(const char *name) {
    const char *own = base_name(program());
    if (!starts(own, name)) return false;
    const char *rest = own + strlen(name);
    return !*rest || strspn(rest + (*rest == '-'), "0123456789") > 0;
}

const struct runtime *own_runtime(void) {
    if (is_named("java")) return &JAVA;
    if (is_named("node") || is_named("nodejs")) return &NODE;
    return is_named("python") || is_named("platform-python") ? &PYTHON : NULL;
}
