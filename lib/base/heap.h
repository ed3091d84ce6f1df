#pragma once

#include <stddef.h>

/* Asks for the next `size` bytes of the heap in huge pages, and keeps them once they are freed. Our
 * programs run briefly, and in a virtual machine a sixth of their time goes on page faults. Only
 * what is used takes memory. Without huge pages it does no harm. */
void heap_prefer_huge_pages(size_t size);
