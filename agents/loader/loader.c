// The library that LD_PRELOAD brings into every process of a container that has an agent.
// ../README.md says what it may assume. Whatever fails here, the process goes on without an agent.
#include "runtimes.h"
#include "scripts.h"

// The hook sends this to a first process that has outlived its time. SIGKILL cannot reach it.
enum { OVERDUE = 61 };

static void end_as_if_killed(int number) {
    (void)number;
    _exit(128 + SIGKILL);
}

// The Pod's LD_PRELOAD has replaced the image's, which the inspector saw and wrote down.
static void restore_preload(const char *state, const char *root) {
    const char *own = file_text(joined(state, "/preload", ""));
    const char *list = variable("LD_PRELOAD");
    bool missing = !strstr(list, own);
    bool withdraw = script_tests_preload();
    if (!missing && !withdraw) return;
    if (missing) list = listed(own, ":", list);
    if (withdraw) list = without(list, joined(root, "/loader.so", ""), ":");
    if (*list) set_variable("LD_PRELOAD", list);
    else hide_variable("LD_PRELOAD");
    // A library that is to replace malloc must be there from the start.
    if (missing && strstr(variable("LD_PRELOAD"), own)) start_again();
}

// Once for the container, so that probes do not repeat it. The hook reads the file.
static void say_aside(const char *state, const char *runtime, struct obstacle obstacle) {
    const char *path = joined(state, "/aside.", runtime);
    bool said = starts(file_text(path), obstacle.reason);
    int file = said ? -1 : open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (file < 0) return;
    dprintf(file, "%s\n%s\n", obstacle.reason, obstacle.mend);
    close(file);
    dprintf(STDERR_FILENO, "k8s-grace: the agent is off: %s; %s\n", obstacle.reason, obstacle.mend);
}

static void load_agent(const char *state, const char *root, const struct runtime *runtime) {
    const char *ours = joined(runtime->option, root, runtime->agent);
    const char *value = variable(runtime->variable);
    // A parent's entry is taken out first, since this process may have other flags or another JRE.
    const char *theirs = without(value, ours, runtime->separator);
    if (theirs != value) set_variable(runtime->variable, theirs);
    if (theirs != value && !*theirs) hide_variable(runtime->variable);

    const char *wanted = file_text(joined(state, "/runtime", ""));
    if (!is(wanted, "auto") && !is(wanted, runtime->name)) return;
    if (is(runtime->name, "java") && java_only_tells_its_version()) return;
    if (access(joined(root, runtime->agent, ""), R_OK) != 0) return;
    struct obstacle obstacle = runtime->obstacle();
    if (obstacle.reason) say_aside(state, runtime->name, obstacle);
    else set_variable(runtime->variable, listed(ours, runtime->separator, theirs));
}

// The inspector starts a runtime only to hear what the loader would do in it.
static void answer_inspector(const struct runtime *runtime) {
    struct obstacle obstacle = runtime->obstacle();
    dprintf(STDOUT_FILENO, "k8s-grace\n%s\n%s\n%s\n", program(),
            obstacle.reason ? obstacle.reason : "", obstacle.reason ? obstacle.mend : "");
    _exit(0);
}

__attribute__((constructor)) static void load(void) {
    if (!&environ || !getauxval || !asprintf) return; // no C library, or one from before 2012
    const struct runtime *runtime = own_runtime();
    if (runtime && *variable("K8S_GRACE_INSPECT")) answer_inspector(runtime);
    const char *state = variable("K8S_GRACE_AGENT_DIR"); // ROOT/state/CONTAINER
    if (!*state) return;
    const char *root = parent(parent(state));
    restore_preload(state, root);
    if (getpid() == 1) signal(OVERDUE, end_as_if_killed);
    if (runtime) load_agent(state, root, runtime);
}

// A program that was built with AddressSanitizer refuses to start behind any preloaded library.
__attribute__((visibility("default"))) const char *__asan_default_options(void) {
    return "verify_asan_link_order=0";
}
