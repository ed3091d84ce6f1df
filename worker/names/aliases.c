#include "worker/names/aliases.h"

#include "lib/base/interner.h"
#include "lib/base/text.h"
#include "worker/names/demangle.h"
#include "worker/probes/ifunc.h"

enum {
        MOST_IFUNCS = 4096,
        LONGEST_LIST = 8192, /* a linker may fold thousands of empty functions into one */
};

static int compare_versions(const void *left, const void *right)
{
        const struct ifunc_version *a = left, *b = right;
        return COMPARE(a->address, b->address) ?: strcmp(a->ifunc, b->ifunc);
}

static int load_versions(struct loaded_binary *binary)
{
        _cleanup_(disassembler_freep) struct disassembler *disassembler = NULL;
        _cleanup_vector_ u64_vector addresses = { 0 };
        struct name_cache *cache = &binary->names;
        const struct symbol *ifuncs = binary->symbols.ifuncs.items;
        size_t count = MIN(binary->symbols.ifuncs.count, MOST_IFUNCS);

        if (cache->has_versions || count == 0 || !probe_traits_apply_to(binary->file))
                return 0;

        cache->has_versions = true;
        int r = probe_traits_disassembler(&disassembler, &(struct error){ 0 });
        if (r < 0)
                return r;

        for (size_t i = 0; i < count; i++) {
                if (i == 0 || ifuncs[i].address != ifuncs[i - 1].address) {
                        addresses.count = 0;
                        r = ifunc_find_versions(binary, disassembler, ifuncs[i].address,
                                                &addresses);
                        if (r < 0)
                                return r;
                }

                vector_foreach(address, &addresses) {
                        struct ifunc_version version = { .address = *address,
                                                         .ifunc = ifuncs[i].name };
                        if (vector_push(&cache->versions, version) < 0)
                                return -ENOMEM;
                }
        }

        vector_sort(&cache->versions, compare_versions);
        return 0;
}

struct alias_list {
        struct interner seen;
        VECTOR(char) text;
};

static void alias_list_free(struct alias_list *list)
{
        interner_free(&list->seen);
        vector_free(&list->text);
}

static int add_symbol(struct alias_list *list, const struct loaded_binary *binary,
                      const char *symbol)
{
        char base[DEMANGLED_SIZE * 8], name[DEMANGLED_SIZE];
        size_t length = binary->is_go ? strlen(symbol) : symbol_base_length(symbol);
        uint32_t index;

        /* glibc has a hidden copy of each name, for its own calls. */
        if (list->text.count > LONGEST_LIST || text_after(symbol, "__GI_"))
                return 0;

        text_copy(base, MIN(length + 1, sizeof(base)), symbol);
        demangle(base, name);
        int r = interner_add_string(&list->seen, name, &index);
        if (r <= 0)
                return r;

        if (list->text.count > 0 && vector_push(&list->text, '\n') < 0)
                return -ENOMEM;
        return vector_append(&list->text, name, strlen(name));
}

static int list_aliases(const struct loaded_binary *binary, uint64_t address,
                        struct alias_list *list)
{
        const struct ifunc_version *versions = binary->names.versions.items;
        const struct symbol *aliases = binary->symbols.aliases.items;

        for (size_t i = vector_count_up_to(&binary->names.versions, address, address);
             i-- > 0 && versions[i].address == address;)
                if (add_symbol(list, binary, versions[i].ifunc) < 0)
                        return -ENOMEM;

        for (size_t i = vector_count_up_to(&binary->symbols.aliases, address, address);
             i-- > 0 && aliases[i].address == address;)
                if (add_symbol(list, binary, aliases[i].name) < 0)
                        return -ENOMEM;

        /* Folded code goes by a name that is no symbol's. */
        const struct symbol *chosen = symbols_preceding(&binary->symbols, address);
        if (chosen && chosen->address == address && add_symbol(list, binary, chosen->name) < 0)
                return -ENOMEM;
        return vector_push(&list->text, '\0');
}

int aliases_find(struct loaded_binary *binary, uint64_t address, const char *name, const char **out)
{
        _cleanup_(alias_list_free) struct alias_list list = { 0 };
        struct name_cache *cache = &binary->names;
        uint32_t index;

        *out = hashmap_get_pointer(&cache->aliases, address);
        if (*out)
                return 0;

        int r = load_versions(binary);
        if (r < 0)
                return r;

        if (interner_add_string(&list.seen, name, &index) < 0 ||
            list_aliases(binary, address, &list) < 0)
                return -ENOMEM;

        char *text = arena_strdup(&cache->arena, list.text.items);
        if (!text)
                return -ENOMEM;

        *out = text;
        return hashmap_put_pointer(&cache->aliases, address, text);
}
