/* Loaders of huge pages copy a program's code to anonymous memory at its own address. Such memory
 * keeps the file's names and unwind rows, once its bytes have been found to be the file's. */
#pragma once

#include "daemon/recorder/track/address_space.h"

/* If the anonymous `mapping` covers the code of a file, or an earlier copy, this sets its
 * `original`. The space does not have the mapping yet. */
void copied_code_find_original(struct mapping *mapping, const struct address_space *space);

/* Makes `mapping` one of its `original` if thread `tid` has that file's bytes there. It may cut the
 * mapping to the part that the file has. */
void copied_code_prove(struct mapping *mapping, uint32_t tid);

/* After copied_code_prove(): tells the binary, if there is one, which part of it the anonymous
 * `mapping` stands for, whether or not the bytes are the same. */
void copied_code_mark_binary(const struct mapping *mapping);
