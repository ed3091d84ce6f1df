/* A virtual destructor is two functions with one name and one line: the deleting one calls the
 * other, and then frees the object. If they were taken for one function, it would seem to be
 * recursive, and each deletion would be counted as two calls. */
#pragma once

#include "lib/base/text.h"

static inline bool symbol_is_deleting_destructor(const char *symbol)
{
        return text_after(symbol, "_Z") && text_ends_with(symbol, "D0Ev");
}
