#include "daemon/recorder/track/address_space.h"

#include <assert.h>

static struct mapping part_of(const struct mapping *mapping, uint64_t start, uint64_t end)
{
        struct mapping part = *mapping;

        part.start = MAX(start, mapping->start);
        part.end = MIN(end, mapping->end);
        part.file_offset = mapping_file_offset(mapping, part.start);
        return part;
}

int address_space_apply(struct address_space *space, struct mapping mapping)
{
        mapping_vector *current = &space->current;
        if (mapping.start >= mapping.end)
                return 0;
        mapping.until_ns = UINT64_MAX;

        /* The mappings from `first` up to, but not including, `last` overlap the new one. */
        size_t first = vector_count_up_to(current, end, mapping.start);
        size_t last = vector_count_up_to(current, start, mapping.end - 1);
        assert(first <= last); /* `current` is sorted, and has no overlaps */

        /* mprotect() reports a mapping again, and some JITs call it all the time. */
        if (last == first + 1 && mappings_agree(&current->items[first], &mapping) &&
            current->items[first].start <= mapping.start &&
            current->items[first].end >= mapping.end)
                return 0;
        if (vector_reserve(current, 2) < 0 || vector_reserve(&space->past, last - first) < 0)
                return -ENOMEM;

        bool hides_code = false;
        for (size_t i = first; i < last; i++) {
                struct mapping hidden = part_of(&current->items[i], mapping.start, mapping.end);
                hidden.until_ns = mapping.from_ns;
                space->past.items[space->past.count++] = hidden;
                hides_code |= !mappings_agree(&hidden, &mapping);
        }

        /* The new mapping, between what it leaves of the first and the last that it overlaps. */
        struct mapping parts[3];
        size_t count = 0;
        if (first < last && current->items[first].start < mapping.start)
                parts[count++] = part_of(&current->items[first], 0, mapping.start);
        parts[count++] = mapping;
        if (first < last && current->items[last - 1].end > mapping.end)
                parts[count++] = part_of(&current->items[last - 1], mapping.end, UINT64_MAX);

        memmove(current->items + first + count, current->items + last,
                (current->count - last) * sizeof(mapping));
        memcpy(current->items + first, parts, count * sizeof(mapping));
        current->count += count - (last - first);
        space->version++;
        return hides_code;
}

static bool holds(const struct mapping *mapping, uint64_t address, uint64_t time_ns)
{
        return address >= mapping->start && address < mapping->end && time_ns >= mapping->from_ns &&
               time_ns < mapping->until_ns;
}

const struct mapping *address_space_find(const struct address_space *space, uint64_t address,
                                         uint64_t time_ns)
{
        size_t count = vector_count_up_to(&space->current, start, address);
        if (count > 0 && holds(&space->current.items[count - 1], address, time_ns))
                return &space->current.items[count - 1];

        vector_foreach(mapping, &space->past)
                if (holds(mapping, address, time_ns))
                        return mapping;
        return NULL;
}

int address_space_copy(struct address_space *space, const struct address_space *parent)
{
        assert(space->current.count == 0);

        space->version++;
        return vector_append(&space->current, parent->current.items, parent->current.count);
}

void address_space_prune(struct address_space *space, uint64_t time_ns)
{
        size_t kept = 0;

        vector_foreach(mapping, &space->past)
                if (mapping->until_ns >= time_ns)
                        space->past.items[kept++] = *mapping;
        space->past.count = kept;
}

void address_space_free(struct address_space *space)
{
        vector_free(&space->current);
        vector_free(&space->past);
}
