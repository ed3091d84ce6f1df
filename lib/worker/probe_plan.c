#include "lib/worker/probe_plan.h"

#include <assert.h>

#include "lib/worker/worker_protocol.h"

void planned_function_free(struct planned_function *function)
{
        vector_free(&function->sites);
        vector_free(&function->lines);
        vector_free(&function->terms);
}

void probe_plan_free(struct probe_plan *plan)
{
        vector_foreach(function, &plan->functions)
                planned_function_free(function);
        vector_free(&plan->functions);
        arena_free(&plan->strings);
        vector_free(&plan->patches);
}

static int append_line(const struct planned_function *function, const struct planned_line *line,
                       byte_vector *reply)
{
        assert(line->first_term + line->term_count <= function->terms.count);

        struct line_head head = { line->file_offset, line->term_count };
        int r = vector_append(reply, &head, sizeof(head));
        if (r < 0)
                return r;
        if (line->term_count == 0)
                return 0;

        return vector_append(reply, function->terms.items + line->first_term,
                             line->term_count * sizeof(struct count_term));
}

int planned_function_append(const struct planned_function *function, byte_vector *reply)
{
        struct function_head head = {
                .file_offset = function->file_offset,
                .flags = function->flags,
                .site_count = function->sites.count,
                .line_count = function->lines.count,
        };

        if (vector_append(reply, &head, sizeof(head)) < 0 ||
            message_add_string(reply, function->name) < 0 ||
            message_add_string(reply, function->problem) < 0 ||
            vector_append(reply, function->sites.items,
                          function->sites.count * sizeof(struct probe_site)) < 0)
                return -ENOMEM;

        vector_foreach(line, &function->lines) {
                int r = append_line(function, line, reply);
                if (r < 0)
                        return r;
        }
        return 0;
}

static int read_line(struct planned_function *function, struct cursor *reply)
{
        struct line_head head = cursor_value(reply, struct line_head);
        struct planned_line line = {
                .file_offset = head.file_offset,
                .first_term = function->terms.count,
                .term_count = head.term_count,
        };

        for (uint64_t i = 0; i < head.term_count; i++) {
                struct count_term term = cursor_value(reply, struct count_term);
                if (reply->failed || term.site >= function->sites.count)
                        return -EBADMSG;
                if (vector_push(&function->terms, term) < 0)
                        return -ENOMEM;
        }
        if (reply->failed || head.file_offset > INT64_MAX)
                return -EBADMSG;

        return vector_push(&function->lines, line);
}

static int read_function(struct probe_plan *plan, struct planned_function *function,
                         struct cursor *reply)
{
        struct function_head head = cursor_value(reply, struct function_head);

        function->file_offset = head.file_offset;
        function->flags = head.flags;
        function->name = arena_strdup(&plan->strings, cursor_string(reply));
        function->problem = arena_strdup(&plan->strings, cursor_string(reply));
        if (!function->name || !function->problem)
                return -ENOMEM;

        for (uint32_t i = 0; i < head.site_count; i++) {
                struct probe_site site = cursor_value(reply, struct probe_site);
                if (reply->failed || site.action.entry >= head.site_count ||
                    site.file_offset > INT64_MAX)
                        return -EBADMSG;
                if (vector_push(&function->sites, site) < 0)
                        return -ENOMEM;
        }
        plan->site_count += head.site_count;

        if (reply->failed || head.file_offset > INT64_MAX)
                return -EBADMSG;

        for (uint32_t i = 0; i < head.line_count; i++) {
                int r = read_line(function, reply);
                if (r < 0)
                        return r;
        }
        return 0;
}

int probe_plan_read(struct probe_plan *plan, struct cursor *reply)
{
        assert(plan->functions.count == 0);

        struct plan_head head = cursor_value(reply, struct plan_head);
        plan->match_count = head.match_count;
        plan->matched_branches = head.matched_branches;
        if (head.patches_size > reply->remaining)
                return -EBADMSG;

        reply->remaining -= head.patches_size;
        if (head.patches_size && vector_append(&plan->patches, reply->position + reply->remaining,
                                               head.patches_size) < 0)
                return -ENOMEM;

        while (cursor_has_more(reply)) {
                int r = vector_push(&plan->functions, (struct planned_function){ 0 });
                if (r < 0)
                        return r;

                r = read_function(plan, vector_last(&plan->functions), reply);
                if (r < 0)
                        return r;
        }
        return reply->failed ? -EBADMSG : 0;
}
