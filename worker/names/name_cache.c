#include "worker/names/name_cache.h"

#include <dwarf.h>
#include <limits.h>

#include "lib/base/log.h"
#include "lib/base/text.h"
#include "worker/names/die_name.h"

void name_cache_free(struct name_cache *cache)
{
        hashmap_free(&cache->functions);
        hashmap_free(&cache->builds);
        hashmap_free(&cache->paths);
        hashmap_free(&cache->symbols);
        hashmap_free(&cache->aliases);
        hashmap_free(&cache->folded);
        interner_free(&cache->defined);
        vector_free(&cache->versions);
        arena_free(&cache->arena);
}

void name_cache_remember(struct name_cache *cache, struct hashmap *map, uint64_t key,
                         const void *value, size_t size)
{
        void *copy = arena_copy(&cache->arena, value, size);

        if (!copy || hashmap_put_pointer(map, key, copy) < 0)
                log_ignored(-ENOMEM, /* err= */ NULL, "caching a name");
}

/* Works on the text alone, as the worker cannot look at the file system. */
static const char *path_of(struct source_position position, char path[PATH_MAX])
{
        bool is_relative = position.path[0] != '/' && position.folder && position.folder[0] == '/';
        char joined[PATH_MAX];
        snprintf(joined, sizeof(joined), "%s%s%s", is_relative ? position.folder : "",
                 is_relative ? "/" : "", position.path);

        size_t root = joined[0] == '/' ? 1 : 0;
        size_t used = root;
        size_t removable = 0; /* the parts written that a ".." can cancel */

        path[0] = '/';
        for (char *rest = joined, *part; (part = strsep(&rest, "/"));) {
                bool is_parent = text_equal(part, "..");
                if (!part[0] || text_equal(part, "."))
                        continue;

                if (is_parent && removable > 0) {
                        while (used > root && path[--used] != '/')
                                continue;
                        removable--;
                } else {
                        used += sprintf(path + used, "%s%s", used > root ? "/" : "", part);
                        removable += !is_parent;
                }
        }
        path[used] = '\0';
        return path;
}

struct known_path {
        const char *folder;
        const char *path;
};

const char *name_cache_path(struct name_cache *cache, struct source_position position)
{
        if (!position.path)
                return NULL;

        struct known_path *known = hashmap_get_pointer(&cache->paths, (uintptr_t)position.path);
        if (known && known->folder == position.folder)
                return known->path;

        char path[PATH_MAX];
        struct known_path fresh = { position.folder,
                                    arena_strdup(&cache->arena, path_of(position, path)) };
        name_cache_remember(cache, &cache->paths, (uintptr_t)position.path, &fresh, sizeof(fresh));
        return fresh.path;
}

/* The inlined copies of a function share the entry of their abstract origin, unless one has a name
 * or a declaration of its own. */
static uintptr_t key_of(Dwarf_Die *function)
{
        static const unsigned own[] = { DW_AT_name, DW_AT_linkage_name, DW_AT_decl_file,
                                        DW_AT_decl_line };
        Dwarf_Attribute attribute;
        Dwarf_Die origin;

        for (size_t i = 0; i < ARRAY_SIZE(own); i++)
                if (dwarf_hasattr(function, own[i]))
                        return (uintptr_t)function->addr;

        if (dwarf_formref_die(dwarf_attr(function, DW_AT_abstract_origin, &attribute), &origin))
                return (uintptr_t)origin.addr;
        return (uintptr_t)function->addr;
}

/* Returns NULL if memory ran out. */
static struct declared_function *read_declaration(struct name_cache *cache, Dwarf_Die *function)
{
        struct source_position position = debug_info_declaration(function);
        Dwarf_Die class;

        /* A member that the compiler wrote, such as a lambda's operator(), is where its class is.
         */
        if (!position.path && die_find_class(function, &class))
                position = debug_info_declaration(&class);

        struct declared_function declared = {
                .symbol = die_symbol(function),
                .file = name_cache_path(cache, position),
                .line = position.line,
        };

        char name[DEMANGLED_SIZE];
        if (die_name(function, name))
                declared.name = arena_strdup(&cache->arena, name);
        return arena_copy(&cache->arena, &declared, sizeof(declared));
}

const struct declared_function *name_cache_function(struct name_cache *cache, Dwarf_Die *function)
{
        struct declared_function *known =
                hashmap_get_pointer(&cache->functions, (uintptr_t)function->addr);
        if (known)
                return known;

        uintptr_t key = key_of(function);
        known = hashmap_get_pointer(&cache->functions, key);
        if (!known)
                known = read_declaration(cache, function);
        if (!known)
                return NULL;

        if (hashmap_put_pointer(&cache->functions, key, known) < 0 ||
            hashmap_put_pointer(&cache->functions, (uintptr_t)function->addr, known) < 0)
                return NULL;
        return known;
}
