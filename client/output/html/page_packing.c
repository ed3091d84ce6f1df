#include "client/output/html/page_packing.h"

#include <assert.h>

#include "lib/base/text.h"

static int numbering_init(struct numbering *numbering, size_t count)
{
        int r = vector_extend_to(&numbering->new_ids, count);
        if (r < 0)
                return r;

        return vector_reserve(&numbering->old_ids, count);
}

int packing_init(struct packing *packing, const struct profile *profile)
{
        const struct session *session = profile->session;

        packing->profile = profile;
        packing->session = session;
        if (numbering_init(&packing->locations, session->locations.count) < 0 ||
            numbering_init(&packing->functions, session->functions.count) < 0 ||
            numbering_init(&packing->modules, session->modules.count) < 0 ||
            numbering_init(&packing->files, session->files.count) < 0 ||
            numbering_init(&packing->threads, session->threads.count) < 0 ||
            numbering_init(&packing->processes, session->processes.count) < 0)
                return -ENOMEM;
        return 0;
}

void packing_free(struct packing *packing)
{
        struct numbering *all[] = { &packing->locations, &packing->functions, &packing->modules,
                                    &packing->files,     &packing->threads,   &packing->processes };

        for (size_t i = 0; i < ARRAY_SIZE(all); i++) {
                vector_free(&all[i]->new_ids);
                vector_free(&all[i]->old_ids);
        }
}

uint32_t numbering_add(struct numbering *numbering, uint32_t id)
{
        assert(id < numbering->new_ids.count);

        if (!numbering->new_ids.items[id]) {
                numbering->old_ids.items[numbering->old_ids.count++] = id;
                numbering->new_ids.items[id] = numbering->old_ids.count;
        }
        return numbering->new_ids.items[id];
}

json_t *json_printable(const char *text)
{
        _cleanup_free_ char *safe = text ? text_printable(text) : NULL;
        return text ? json_string(safe) : json_null();
}

json_t *json_appended(json_t *array, json_t *item)
{
        if (json_array_append_new(array, item) == 0)
                return array;
        json_decref(array);
        return NULL;
}
