/* A library for ctypes, which releases the GIL around each call. */

#include "../recording/burn.h"

static volatile int calls;

void native_work(double seconds)
{
        burn(seconds);
        calls++;
}

void call_back(void (*function)(void))
{
        function();
        calls++;
}
