#include "query/profile/own_code.h"

#include <assert.h>
#include <limits.h>

#include "lib/base/text.h"
#include "lib/naming/installed.h"
#include "query/profile/frame_matches.h"

/* The rules for names have the form that installed_rules_match() takes. */

/* For native code without a source file: what toolchains link into a program. */
static const char library_names[] =
        /* Cython's names for the user's functions, and then those that C reserves. */
        "!__pyx_f_* !__pyx_pf_* !__pyx_pw_* __* _start _init _fini _dl_* _int_* _IO_* _Unwind_* "
        "_gfortran* _GLOBAL__* *@plt frame_dummy "
        /* What is commonly hot in a static C library. */
        "malloc calloc realloc free cfree malloc_consolidate sysmalloc unlink_chunk tcache_* "
        "memcpy memmove memset memcmp memchr strlen strcmp strcpy strchr qsort qsort_r "
        "msort_with_tmp printf fprintf sprintf snprintf vfprintf puts fputs fwrite fread read "
        "write "
        "exp log pow sin cos tan start_thread clone clone3 pthread_* GOMP_* gomp_* "
        /* C++ and Rust. */
        "std::* boost::* Eigen::* operator~new* operator~delete* core::* alloc::* hashbrown::* "
        "<std::* <core::* <alloc::* <hashbrown::* <&* <?~as~* <??~as~* <???~as~* "
        "<?size~as~* <?128~as~* <bool~as~* <char~as~* <[* rust_*";

/* The packages of Go's standard library, and its routines in assembly. They count in a Go program
 * only, and there wherever its toolchain was. */
static const char go_packages[] =
        "archive bufio bytes cmp compress container context crypto database debug embed encoding "
        "errors expvar flag fmt go hash html image index internal io iter log maps math mime net "
        "os "
        "path plugin reflect regexp runtime slices sort strconv strings sync syscall testing text "
        "time type type:* unicode unique vendor weak aeshashbody cmpbody countbody gcWriteBarrier "
        "gogo indexbody indexbytebody memeqbody _rt0_*";

/* What a runtime writes in its perf map for code that is not the user's. */
static const char generated_library_names[] =
        /* Node.js. */
        "*~node:* */node_modules/* Builtin:* BytecodeHandler:* Handler:* Stub:* RegExp* "
        /* Java, whose methods have a result and parameters, and whose stubs have neither. */
        "*~java.*(* *~javax.*(* *~jdk.*(* *~sun.*(* *~com.sun.*(* *~scala.*(* *~kotlin.*(* "
        "Ljava/* Ljdk/* Lsun/* !*~*(*) Interpreter *Stub* *stub* *Blob* *adapters* *arraycopy*";

enum origin {
        ORIGIN_UNKNOWN,
        ORIGIN_INSTALLED,
        ORIGIN_OWN,
};

struct module_facts {
        bool may_be_own;
        bool is_go;
        bool has_own_source;
};

struct finder {
        const struct session *session;
        byte_vector matches;       /* by location, as frame_matches_find() gives them */
        string_vector prefixes;    /* the folders of libraries that came with an interpreter */
        u32_vector function_files; /* by function: its file, or else one of its lines' */
        byte_vector file_origins;
        byte_vector function_origins;
        VECTOR(struct module_facts) modules;
        struct arena arena;
};

static void finder_free(struct finder *finder)
{
        vector_free(&finder->matches);
        vector_free(&finder->prefixes);
        vector_free(&finder->function_files);
        vector_free(&finder->file_origins);
        vector_free(&finder->function_origins);
        vector_free(&finder->modules);
        arena_free(&finder->arena);
}

void own_code_free(struct own_code *own)
{
        vector_free(&own->locations);
}

/* An environment of conda's can have any name. Its interpreter shows where it is. */
static int find_prefixes(struct finder *finder)
{
        vector_foreach(module, &finder->session->modules) {
                if (!module->binary || !module->binary->is_interpreter || !module->binary->path)
                        continue;

                const char *path = module->binary->path;
                const char *end = strstr(path, "/lib/") ?: strstr(path, "/bin/");
                if (!end)
                        continue;

                const char *prefix =
                        arena_printf(&finder->arena, "%.*s/lib/", (int)(end - path), path);
                if (!prefix || vector_push(&finder->prefixes, prefix) < 0)
                        return -ENOMEM;
        }
        return 0;
}

static bool is_installed_binary(const struct finder *finder, const struct binary_row *binary)
{
        const char *path = binary->path ?: binary->name;

        vector_foreach(prefix, &finder->prefixes)
                if (text_after(path, *prefix))
                        return true;
        return binary->is_interpreter || installed_has_binary(path);
}

static bool may_be_own(const struct finder *finder, const struct module *module)
{
        if (module->traits->is_file)
                return !is_installed_binary(finder, module->binary);
        return module->traits->is_script || module->traits->is_generated;
}

static bool is_program(const struct module *module)
{
        return module->traits->is_file && !module->binary->is_interpreter &&
               !installed_rules_match("*.so *.so.* *.oct *.mex *.node", module->binary->name);
}

static bool has_arguments(const struct session *session, const char *rules)
{
        vector_foreach(process, &session->processes)
                if (process->arguments && installed_rules_match(rules, process->arguments))
                        return true;
        return false;
}

/* Python has one name for the code of `python -c` and for what libraries generate, such as the
 * methods of a dataclass. */
static bool is_own_source(const struct session *session, const char *path)
{
        if (text_equal(path, "<string>"))
                return has_arguments(session, "*python*~-c~*");
        return !installed_has_source(path);
}

/* There are far more files than are asked about, so each is judged on demand. */
static bool is_own_file(struct finder *finder, uint32_t file_id)
{
        const struct session *session = finder->session;
        uint8_t *origin = &finder->file_origins.items[file_id];

        if (file_id && *origin == ORIGIN_UNKNOWN)
                *origin = is_own_source(session, session->files.items[file_id].path)
                                  ? ORIGIN_OWN
                                  : ORIGIN_INSTALLED;
        return *origin == ORIGIN_OWN;
}

static bool is_go_library(const char *name)
{
        char package[32];

        snprintf(package, sizeof(package), "%.*s", (int)strcspn(name, "./"), name);
        return installed_rules_match(go_packages, package);
}

/* Without source references, R's frames have no file. Their module is then a package, or else the
 * script, or a name in brackets for code that was typed. */
static bool is_named_as_script(const struct session *session, const char *name)
{
        static const char *const prefixes[] = { "--file=", "--file=*/", "~-f~", "~-f~'", "~-f~*/" };
        char pattern[NAME_MAX + 1], rules[NAME_MAX * 4];

        if (installed_rules_match("[* *.R *.r", name))
                return true;

        /* The stored command line quotes an apostrophe, and has "~+~" for a space. */
        text_copy(pattern, sizeof(pattern), name);
        for (char *odd; (odd = strpbrk(pattern, " '"));)
                *odd = '*';

        for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++) {
                snprintf(rules, sizeof(rules), "*%s%s *%s%s~* *%s%s'*", prefixes[i], pattern,
                         prefixes[i], pattern, prefixes[i], pattern);
                if (has_arguments(session, rules))
                        return true;
        }
        return false;
}

static bool is_own_function(struct finder *finder, uint32_t id)
{
        const struct session *session = finder->session;
        const struct function_row *function = &session->functions.items[id];
        const struct module *module = session_module(session, id);
        const struct module_facts *facts = &finder->modules.items[session_module_id(session, id)];
        uint32_t file_id = finder->function_files.items[id];

        if (!facts->may_be_own || (facts->is_go && is_go_library(function->name)))
                return false;
        if (module->traits->is_generated)
                return function->is_named &&
                       !installed_rules_match(generated_library_names, function->name);
        if (file_id)
                return is_own_file(finder, file_id);
        if (module->traits->is_script)
                return function->is_named && is_named_as_script(session, module->binary->name);

        /* Where the user's code has lines, what has none came from a static library. */
        if (facts->has_own_source)
                return text_equal(function->name, "main");
        return !installed_rules_match(library_names, function->name);
}

static void find_files_of_functions(struct finder *finder)
{
        const struct session *session = finder->session;
        uint32_t *files = finder->function_files.items;

        for (uint32_t id = 1; id < session->functions.count; id++)
                files[id] = session->functions.items[id].file_id;

        /* A script's function may run lines that are not its own. */
        vector_foreach(location, &session->locations)
                if (!files[location->function_id] &&
                    !session_module(session, location->function_id)->traits->is_script)
                        files[location->function_id] = location->file_id;
}

static void judge_functions(struct finder *finder)
{
        const struct session *session = finder->session;

        for (uint32_t id = 1; id < session->functions.count; id++) {
                struct module_facts *facts = &finder->modules.items[session_module_id(session, id)];
                const char *name = session->functions.items[id].name;

                if (!facts->may_be_own || !session_module(session, id)->traits->is_file)
                        continue;
                facts->is_go |= installed_rules_match("!*._omp_fn.* runtime.*", name);
                facts->has_own_source = facts->has_own_source ||
                                        is_own_file(finder, finder->function_files.items[id]);
        }

        for (uint32_t id = 1; id < session->functions.count; id++)
                finder->function_origins.items[id] =
                        is_own_function(finder, id) ? ORIGIN_OWN : ORIGIN_INSTALLED;
}

static bool is_own_location(struct finder *finder, size_t index)
{
        const struct location_row *location = &finder->session->locations.items[index];
        uint8_t matches = finder->matches.items[index];

        if (matches & 1 << FILTER_NOT_MINE)
                return false;
        if (matches & 1 << FILTER_ALSO_MINE ||
            finder->function_origins.items[location->function_id] == ORIGIN_OWN)
                return true;

        /* R's eval() runs the lines of a file that is sourced, and any function may run those of a
         * lazy argument. */
        return session_module(finder->session, location->function_id)->traits->is_script &&
               is_own_file(finder, location->file_id);
}

bool own_code_is_hotlines(const struct module *module)
{
        return !module->traits->is_code && text_equal(module->label, HOTLINE_MODULE);
}

static enum owner find_owner(struct finder *finder, size_t index)
{
        const struct session *session = finder->session;

        if (own_code_is_hotlines(
                    session_module(session, session->locations.items[index].function_id)))
                return OWNER_HOTLINE;
        return is_own_location(finder, index) ? OWNER_USER : OWNER_OTHERS;
}

static void judge_locations(struct finder *finder, struct own_code *out)
{
        judge_functions(finder);

        out->is_empty = true;
        for (size_t i = 0; i < out->locations.count; i++) {
                out->locations.items[i] = find_owner(finder, i);
                out->is_empty &= !own_code_has(out, i);
        }
}

static void let_programs_stand_in(struct finder *finder, struct own_code *out)
{
        const struct session *session = finder->session;

        for (size_t id = 1; id < session->modules.count; id++)
                finder->modules.items[id].may_be_own = is_program(&session->modules.items[id]);
        judge_locations(finder, out);

        for (size_t i = 0; i < out->locations.count && !out->stand_in; i++)
                if (own_code_has(out, i))
                        out->stand_in =
                                session_module(session, session->locations.items[i].function_id);
}

int own_code_find(const struct session *session, const struct filter *filter, struct own_code *out)
{
        _cleanup_(finder_free) struct finder finder = { .session = session };

        assert(out->locations.count == 0);

        if (frame_matches_find(session, filter, &finder.matches) < 0 ||
            find_prefixes(&finder) < 0 ||
            vector_extend_to(&finder.function_files, session->functions.count) < 0 ||
            vector_extend_to(&finder.function_origins, session->functions.count) < 0 ||
            vector_extend_to(&finder.file_origins, MAX(session->files.count, 1)) < 0 ||
            vector_extend_to(&finder.modules, session->modules.count) < 0 ||
            vector_extend_to(&out->locations, session->locations.count) < 0)
                return -ENOMEM;

        for (size_t id = 1; id < session->modules.count; id++)
                finder.modules.items[id].may_be_own =
                        may_be_own(&finder, &session->modules.items[id]);
        find_files_of_functions(&finder);

        judge_locations(&finder, out);
        if (out->is_empty)
                let_programs_stand_in(&finder, out);
        return 0;
}

int own_code_explain(const struct own_code *own, struct arena *arena, const char **out)
{
        *out = own->is_empty
                       ? "none of this code counts as yours; --also-mine PATTERN says which does"
                       : NULL;
        if (!own->stand_in)
                return 0;

        *out = arena_printf(arena,
                            "all of this code is installed, so --mine takes programs such as %s "
                            "for yours, without their libraries",
                            own->stand_in->label);
        return *out ? 0 : -ENOMEM;
}

const struct location_row *own_code_in_frame(const struct own_code *own,
                                             const struct session *session, uint32_t frame_id)
{
        const uint32_t *range = &session->first_location.items[frame_id];

        for (uint32_t location = range[0]; location < range[1]; location++)
                if (own_code_has(own, location))
                        return &session->locations.items[location];
        return NULL;
}

const struct location_row *own_code_nearest_to_node(const struct own_code *own,
                                                    const struct session *session, uint32_t node_id)
{
        for (uint32_t id = node_id; id; id = session->nodes.items[id].parent_id) {
                const struct location_row *location =
                        own_code_in_frame(own, session, session->nodes.items[id].frame_id);
                if (location)
                        return location;
        }
        return NULL;
}

const struct location_row *own_code_nearest_to_call(const struct own_code *own,
                                                    const struct session *session,
                                                    const call_vector *calls, uint32_t call)
{
        for (; call_is_step(call); call = calls->items[call].caller)
                if (own_code_has(own, calls->items[call].location))
                        return &session->locations.items[calls->items[call].location];
        return NULL;
}
