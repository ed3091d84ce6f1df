#include "lib/worker/probe_plan.h"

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
}

int planned_function_append(const struct planned_function *function, byte_vector *reply)
{
        struct function_head head = { function->file_offset, function->flags, function->sites.count,
                                      function->lines.count };

        int r = vector_append(reply, &head, sizeof(head))
                        ?: message_add_string(reply, function->name);
        if (r == 0)
                r = message_add_string(reply, function->problem);
        if (r == 0)
                r = vector_append(reply, function->sites.items,
                                  function->sites.count * sizeof(struct probe_site));

        vector_foreach(line, &function->lines) {
                struct line_head line_head = { line->file_offset, line->term_count };
                if (r == 0)
                        r = vector_append(reply, &line_head, sizeof(line_head));
                if (r == 0 && line->term_count)
                        r = vector_append(reply, function->terms.items + line->first_term,
                                          line->term_count * sizeof(struct count_term));
        }
        return r;
}

static int read_line(struct planned_function *function, struct cursor *reply)
{
        struct line_head head = cursor_value(reply, struct line_head);
        struct planned_line line = { head.file_offset, function->terms.count, head.term_count };

        for (uint64_t i = 0; i < head.term_count; i++) {
                struct count_term term = cursor_value(reply, struct count_term);
                if (reply->failed || term.site >= function->sites.count)
                        return -EBADMSG;
                if (vector_push(&function->terms, term) < 0)
                        return -ENOMEM;
        }
        return reply->failed || head.file_offset > INT64_MAX ? -EBADMSG
                                                             : vector_push(&function->lines, line);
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

        int r = reply->failed || head.file_offset > INT64_MAX ? -EBADMSG : 0;
        for (uint32_t i = 0; i < head.line_count && r == 0; i++)
                r = read_line(function, reply);
        return r;
}

int probe_plan_read(struct probe_plan *plan, struct cursor *reply)
{
        plan->match_count = cursor_value(reply, struct plan_head).match_count;

        while (cursor_has_more(reply)) {
                int r = vector_push(&plan->functions, (struct planned_function){ 0 })
                                ?: read_function(plan, vector_last(&plan->functions), reply);
                if (r < 0)
                        return r;
        }
        return reply->failed ? -EBADMSG : 0;
}
