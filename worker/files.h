#pragma once

/* Asks the worker's caller to open a file. Returns the descriptor or a negative errno. */
int files_request(const char *path);
