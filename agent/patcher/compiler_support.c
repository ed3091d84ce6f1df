/* A compiler may call these to clear or copy a struct, and must not get libc's. */

#include <stddef.h>

#pragma GCC visibility push(hidden)
void *memset(void *start, int value, size_t size);
void *memcpy(void *to, const void *from, size_t size);
#pragma GCC visibility pop

void *memset(void *start, int value, size_t size)
{
        for (size_t i = 0; i < size; i++)
                ((char *)start)[i] = (char)value;
        return start;
}

void *memcpy(void *to, const void *from, size_t size)
{
        for (size_t i = 0; i < size; i++)
                ((char *)to)[i] = ((const char *)from)[i];
        return to;
}
