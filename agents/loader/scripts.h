#pragma once
#include "process.h"

// Whether this is a shell whose script acts on LD_PRELOAD being set or not, as in
// ${LD_PRELOAD:-libjemalloc.so.2}. Our entry would change what such a script does.
bool script_tests_preload(void);
