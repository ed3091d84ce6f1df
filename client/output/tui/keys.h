/* Hashes that identify the subject of a topic. They are never 0, and are the same in every
 * recording of one target. */
#pragma once

#include "client/output/tui/sheet.h"

uint64_t key_of_process(const struct process_row *process);
uint64_t key_of_program(const struct process_row *process);
uint64_t key_of_system_call(const char *name);
uint64_t key_of_module(const struct module *module);
uint64_t key_of_function(const struct session *session, uint32_t function_id);
uint64_t key_of_line(const struct session *session, uint32_t file_id, uint32_t line);

/* The same topic, but for its kind and its function. */
struct topic topic_of_function(struct topic from, enum sheet_kind kind,
                               const struct session *session, uint32_t function_id);

/* Returns 0 if the session does not have the topic's function. */
uint32_t topic_find_function(const struct topic *topic, const struct session *session);
