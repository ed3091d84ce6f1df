#include "query/profile/frame_matches.h"

#include <assert.h>

/* Each vector is by id, and has a bit for each frame filter. */
struct matches {
        byte_vector functions, files, modules;
};

static void matches_free(struct matches *matches)
{
        vector_free(&matches->functions);
        vector_free(&matches->files);
        vector_free(&matches->modules);
}

static uint8_t match_text(const struct filter *filter, enum frame_part part, const char *text)
{
        uint8_t matches = 0;

        if (filter->matched_parts && !(filter->matched_parts & part))
                return 0;

        for (int i = 0; i < FRAME_FILTER_COUNT; i++)
                if (filter->patterns[i] && pattern_matches(filter->patterns[i], text))
                        matches |= 1 << i;
        return matches;
}

static int match_function(const struct filter *filter, const struct function_row *function,
                          uint8_t *out)
{
        _cleanup_free_ char *aliases = function->aliases ? strdup(function->aliases) : NULL;
        if (function->aliases && !aliases)
                return -ENOMEM;

        *out = match_text(filter, PART_FUNCTION, function->name);
        for (char *rest = aliases, *alias; (alias = strsep(&rest, "\n"));)
                *out |= match_text(filter, PART_FUNCTION, alias);
        return 0;
}

static int match_names(const struct session *session, const struct filter *filter,
                       struct matches *out)
{
        if (vector_extend_to(&out->modules, session->modules.count) < 0 ||
            vector_extend_to(&out->functions, session->functions.count) < 0 ||
            vector_extend_to(&out->files, session->files.count) < 0)
                return -ENOMEM;

        for (size_t id = 1; id < out->modules.count; id++) {
                const struct module *module = &session->modules.items[id];

                out->modules.items[id] = match_text(filter, PART_MODULE, module->label) |
                                         match_text(filter, PART_MODULE, module->binary->path);
        }
        for (size_t id = 1; id < out->files.count; id++)
                out->files.items[id] = match_text(filter, PART_FILE, session->files.items[id].path);
        for (size_t id = 1; id < out->functions.count; id++)
                if (match_function(filter, &session->functions.items[id],
                                   &out->functions.items[id]) < 0)
                        return -ENOMEM;
        return 0;
}

int frame_matches_find(const struct session *session, const struct filter *filter, byte_vector *out)
{
        _cleanup_(matches_free) struct matches matches = { 0 };

        assert(out->count == 0);

        if (match_names(session, filter, &matches) < 0 ||
            vector_extend_to(out, session->locations.count) < 0)
                return -ENOMEM;

        for (size_t i = 0; i < session->locations.count; i++) {
                const struct location_row *location = &session->locations.items[i];

                out->items[i] =
                        matches.functions.items[location->function_id] |
                        matches.files.items[location->file_id] |
                        matches.modules.items[session_module_id(session, location->function_id)];
        }
        return 0;
}

enum {
        IS_COUNTED = 1 << FRAME_FILTER_COUNT
};

/* Returns whether the name matches. It is counted once. */
static bool count_name(uint8_t *matches, enum frame_filter which, const char *name,
                       struct matched_names *names)
{
        if (!(*matches & 1 << which))
                return false;

        if (!(*matches & IS_COUNTED) && names->count++ == 0)
                names->first = name;
        *matches |= IS_COUNTED;
        return true;
}

/* Views list a counted function even if no stack has it. */
static void mark_counted_frames(const struct session *session, byte_vector *frames)
{
        vector_foreach(count, &session->counts.functions)
                if (count->calls_source || count->lines_source)
                        frames->items[session->locations.items[count->location].frame_id] = true;
}

int frame_matches_describe(const struct session *session, const struct filter *filter,
                           enum frame_filter which, struct pattern_reach *out)
{
        _cleanup_(matches_free) struct matches matches = { 0 };
        _cleanup_vector_ byte_vector is_listed = { 0 };

        *out = (struct pattern_reach){ 0 };
        if (match_names(session, filter, &matches) < 0 ||
            vector_extend_to(&is_listed, session->frames.count) < 0)
                return -ENOMEM;

        for (size_t id = 1; id < session->nodes.count; id++)
                is_listed.items[session->nodes.items[id].frame_id] = true;

        if (which != FILTER_FOCUS && which != FILTER_IGNORE)
                mark_counted_frames(session, &is_listed);

        vector_foreach(location, &session->locations) {
                uint32_t id = location->function_id, module_id = session_module_id(session, id);

                if (!is_listed.items[location->frame_id] ||
                    count_name(&matches.functions.items[id], which,
                               session->functions.items[id].name, &out->functions) ||
                    count_name(&matches.modules.items[module_id], which,
                               session->modules.items[module_id].binary->path
                                       ?: session->modules.items[module_id].label,
                               &out->modules))
                        continue;

                count_name(&matches.files.items[location->file_id], which,
                           session->files.items[location->file_id].path, &out->files);
        }
        return 0;
}
