/* The patcher's connection to the recorder. Each lasts for a few questions, so that the program
 * never finds a descriptor that it did not open. */
#pragma once

#include <stdbool.h>

#include "lib/agent/patch_abi.h"

#pragma GCC visibility push(hidden)

/* Keeps the channel's name, since the program may change its environment. Returns false if there is
 * none. */
bool recorder_link_prepare(char **environment);

/* Returns a socket, or -1 if no recorder listens, or one has failed to answer before. */
int recorder_link_open(void);
void recorder_link_close(int *link);

bool recorder_link_send(int link, const struct patcher_message *message);

/* Returns false without a final answer. `*fd` is the file that came with it, or -1. */
bool recorder_link_ask(int link, const struct patcher_message *question,
                       struct recorder_message *answer, int *fd);

#pragma GCC visibility pop
