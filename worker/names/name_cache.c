#include "worker/names/name_cache.h"

#include <dwarf.h>
#include <limits.h>

#include "lib/base/text.h"
#include "worker/names/die_name.h"

void name_cache_free(struct name_cache *cache)
{
        hashmap_free(&cache->functions);
        hashmap_free(&cache->paths);
        hashmap_free(&cache->symbols);
        arena_free(&cache->arena);
}

static const char *path_of(struct source_position position, char path[PATH_MAX])
{
        bool is_relative = position.path[0] != '/' && position.folder && position.folder[0] == '/';
        char joined[PATH_MAX];
        snprintf(joined, sizeof(joined), "%s%s%s", is_relative ? position.folder : "",
                 is_relative ? "/" : "", position.path);

        size_t root = joined[0] == '/', used = root, removable = 0;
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
        known = arena_copy(&cache->arena, &fresh, sizeof(fresh));
        if (known)
                hashmap_put_pointer(&cache->paths, (uintptr_t)position.path, known);
        return fresh.path;
}

/* Every inlined copy of a function refers to one DIE for all that it does not say itself. */
static uintptr_t key_of(Dwarf_Die *function)
{
        static const unsigned own[] = { DW_AT_name, DW_AT_linkage_name, DW_AT_decl_file,
                                        DW_AT_decl_line };
        Dwarf_Attribute attribute;
        Dwarf_Die origin;

        for (size_t i = 0; i < ARRAY_SIZE(own); i++)
                if (dwarf_hasattr(function, own[i]))
                        return (uintptr_t)function->addr;
        return (uintptr_t)(dwarf_formref_die(
                                   dwarf_attr(function, DW_AT_abstract_origin, &attribute), &origin)
                                   ?: function)
                ->addr;
}

const struct declared_function *name_cache_function(struct name_cache *cache, Dwarf_Die *function)
{
        struct declared_function *known =
                hashmap_get_pointer(&cache->functions, (uintptr_t)function->addr);
        if (known)
                return known;

        uintptr_t key = key_of(function);
        known = hashmap_get_pointer(&cache->functions, key);
        if (!known) {
                struct source_position declaration = debug_info_declaration(function);
                char name[DEMANGLED_SIZE];
                struct declared_function fresh = {
                        die_name(function, name) ? arena_strdup(&cache->arena, name) : NULL,
                        die_symbol(function), name_cache_path(cache, declaration), declaration.line
                };
                known = arena_copy(&cache->arena, &fresh, sizeof(fresh));
        }
        return known && hashmap_put_pointer(&cache->functions, key, known) == 0 &&
                               hashmap_put_pointer(&cache->functions, (uintptr_t)function->addr,
                                                   known) == 0
                       ? known
                       : NULL;
}
