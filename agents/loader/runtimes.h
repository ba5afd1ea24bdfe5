// The runtimes that have an agent, and what makes an agent stand aside in each.
#pragma once
#include "process.h"

struct obstacle {
    const char *reason; // NULL if there is none
    const char *mend;
};

struct runtime {
    const char *name;
    const char *variable;
    const char *separator;
    const char *option; // written before the agent's path
    const char *agent;  // its path below the root
    struct obstacle (*obstacle)(void);
};

// The runtime that this process is, or NULL.
const struct runtime *own_runtime(void);

// The command line, these variables, and the files that the options in `file_options` name.
const char *all_options(const char *const *variables, const char *const *file_options);
// The word after the last `option`, or "".
const char *value_of(const char *options, const char *option);

struct obstacle java_obstacle(void);
bool java_only_tells_its_version(void);
