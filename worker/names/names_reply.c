#include "worker/names/names_reply.h"

int names_reply_add_facts(byte_vector *reply, const struct binary_facts *facts)
{
        struct names_head head = { facts->detail, facts->segment_count };
        bool failed = vector_append(reply, &head, sizeof(head)) < 0 ||
                      message_add_string(reply, facts->build_id) < 0 ||
                      message_add_string(reply, facts->problem) < 0 ||
                      vector_append(reply, facts->segments,
                                    facts->segment_count * sizeof(struct segment)) < 0;
        return failed ? -ENOMEM : 0;
}

int names_reply_add_address(byte_vector *reply, struct address_head head)
{
        return vector_append(reply, &head, sizeof(head));
}

int names_reply_add_location(byte_vector *reply, const struct source_location *location)
{
        struct location_head head = {
                .distinction = location->distinction,
                .function_line = location->function_line,
                .line = location->line,
                .is_folded = location->is_folded,
                .build_flags = location->build_flags,
        };
        bool failed = vector_append(reply, &head, sizeof(head)) < 0 ||
                      message_add_string(reply, location->name) < 0 ||
                      message_add_string(reply, location->symbol) < 0 ||
                      message_add_string(reply, location->aliases) < 0 ||
                      message_add_string(reply, location->function_file) < 0 ||
                      message_add_string(reply, location->file) < 0;
        return failed ? -ENOMEM : 0;
}
