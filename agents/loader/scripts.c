#include "scripts.h"

static const char NAME[] = "LD_PRELOAD";

static bool is_shell(const char *name) {
    static const char *const shells[] = {"sh", "ash", "bash", "dash", "ksh", "mksh", "zsh", NULL};
    for (const char *const *shell = shells; *shell; shell++) {
        if (is(name, *shell)) return true;
    }
    return false;
}

// ${NAME:-} and ${NAME:+$NAME:} only extend the variable, and are no test.
static bool is_tested(const char *text, const char *name) {
    const char *after = name + sizeof NAME - 1;
    if (name > text && name[-1] == '{') {
        if (*after == '+' && !strstr(head(after, strcspn(after, "}")), NAME)) return true;
        after += *after == ':';
        if ((*after == '-' || *after == '=') && after[1] != '}') return true;
    }
    while (name > text && strspn(name - 1, "${\"")) name--;
    if (name - text < 3) return false;
    return starts(name - 3, "-z ") || starts(name - 3, "-n ") || starts(name - 3, "-v ");
}

static bool tests_preload(const char *text) {
    for (const char *name = text; (name = strstr(name, NAME)); name++) {
        if (is_tested(text, name)) return true;
    }
    return false;
}

bool script_tests_preload(void) {
    const char *name = base_name(program());
    if (!is_shell(name) && !is(name, "busybox")) return false;
    const char **word = arguments();
    if (!*word || (is(name, "busybox") && !is_shell(base_name(*word)))) return false;
    // The script, or the text of -c, is among the first words, after options and their values.
    for (int count = 0; count < 6 && *++word; count++) {
        if (tests_preload(*word) || tests_preload(file_text(*word))) return true;
    }
    return false;
}
