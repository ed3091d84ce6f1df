/* The worker cannot open files, so it asks the program that started it. */
#pragma once

#include <stdint.h>

/* Asks for a file. There may be several candidates for one path, and the first `rejected` of them
 * are skipped. Returns the descriptor or a negative errno. */
int files_request(const char *path, uint32_t rejected);
