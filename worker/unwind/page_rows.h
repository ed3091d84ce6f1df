#pragma once

#include "worker/elf/loaded_binary.h"

/* Appends the page_rows for one page of the file: the body of a WORKER_ROWS reply. */
int rows_of_page(struct loaded_binary *binary, uint64_t page, byte_vector *reply,
                 struct error *err);
