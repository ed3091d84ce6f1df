#pragma once

#include <stdint.h>

/* Asks the worker's caller to open a file. It may know of several for one path: `rejected` says how
 * many were of no use. Returns the descriptor or a negative errno. */
int files_request(const char *path, uint32_t rejected);
