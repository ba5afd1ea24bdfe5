// When -javaagent would stop a JVM, or slow its start.
#include "runtimes.h"

static const char MODULE[] = "java.instrument";

static bool has_instrument_library(const char *home) {
    static const char *const places[] = {
        "/lib", "/lib/amd64", "/lib/aarch64", "/jre/lib/amd64", "/jre/lib/aarch64", NULL};
    for (const char *const *place = places; *place; place++) {
        if (access(joined(home, *place, "/libinstrument.so"), F_OK) == 0) return true;
    }
    return false;
}

// Java 8 brought tzdb.dat, and 9 did away with rt.jar. Not every build has a file with its version.
static bool is_too_old(const char *library) {
    return access(joined(library, "/rt.jar", ""), F_OK) == 0 &&
           access(joined(library, "/tzdb.dat", ""), F_OK) != 0;
}

static bool is_in_a_module_list(char letter) {
    return (letter >= 'a' && letter <= 'z') || (letter >= '0' && letter <= '9') || letter == '.' ||
           letter == ',';
}

// A cache holds the modules that were added when it was made as one C string, such as
// "java.instrument,java.sql", at a multiple of 8. The name also stands in every cache as a symbol,
// which is not so aligned, and as a Java string, which has its length before it.
static bool cache_has_module(const char *path) {
    struct bytes cache = mapped(path);
    const char *end = cache.start + cache.size, *at = cache.start;
    bool found = false;
    while (!found && (at = memmem(at, (size_t)(end - at), MODULE, sizeof MODULE - 1))) {
        const char *first = at;
        while (first > cache.start && is_in_a_module_list(first[-1])) first--;
        while (at < end && is_in_a_module_list(*at)) at++;
        if (first == cache.start || (first - cache.start) % 8 || at == end || *at) continue;
        found = ((const int *)(const void *)first)[-1] != at - first;
    }
    unmap(cache);
    return found;
}

static const char *first_of(const char *options, const char *const *flags) {
    for (; *flags; flags++) {
        if (strstr(options, *flags)) return *flags;
    }
    return NULL;
}

struct obstacle java_obstacle(void) {
    static const char *const variables[] = {
        "JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS", NULL};
    static const char *const files[] = {" @", "-XX:VMOptionsFile=", "-XX:Flags=", NULL};
    // With no "-XX:", since a file of flags has none.
    static const char *const archiving[] = {
        "-Xshare:dump", "ArchiveClassesAtExit=", "+AutoCreateSharedArchive", "+RecordDynamicDumpInfo",
        "AOTMode=record", "AOTMode=create", "AOTCacheOutput=", "+AOTClassLinking", NULL};
    const char *home = parent(parent(program()));
    if (is_too_old(joined(home, "/lib", "")) || is_too_old(joined(home, "/jre/lib", ""))) {
        return (struct obstacle){"it needs Java 8 or later", "use a newer Java"};
    }
    if (!has_instrument_library(home)) {
        return (struct obstacle){"the JRE lacks the module java.instrument",
                                 "add that module to jlink --add-modules"};
    }
    const char *options = all_options(variables, files);
    if (strstr(options, "-Djava.system.class.loader")) {
        return (struct obstacle){"the JVM has its own system class loader, which may take no agent",
                                 "remove -Djava.system.class.loader"};
    }
    if (strstr(options, "--limit-modules") && !strstr(options, MODULE)) {
        return (struct obstacle){"--limit-modules leaves out java.instrument", "add that module"};
    }
    if (first_of(options, archiving)) {
        return (struct obstacle){"the JVM writes a class archive, which it refuses under any agent",
                                 "write the archive when you build the image"};
    }
    const char *cache = value_of(options, "AOTCache=");
    if (*cache && access(cache, F_OK) == 0 && !cache_has_module(cache)) {
        return (struct obstacle){"the JVM would reject its AOT cache, which lacks java.instrument",
                                 "make the cache with --add-modules java.instrument"};
    }
    return (struct obstacle){NULL, NULL};
}

// Start scripts read the first line of `java -version`, and the JVM would put "Picked up" there.
bool java_only_tells_its_version(void) {
    for (const char **word = arguments(); *word; word++) {
        if (is(*word, "-jar")) return false;
        if (is(*word, "-version") || is(*word, "--version") || is(*word, "-fullversion")) {
            return word == arguments() + 1 || !word[1];
        }
    }
    return false;
}
