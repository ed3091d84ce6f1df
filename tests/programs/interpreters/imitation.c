/* Passes for CPython 3.MINOR with 3.9's layout, and has a broken list of frames.
 * Build it with -rdynamic. Usage: imitation cycle|wild|code */

#include <pthread.h>
#include <stdint.h>
#include <string.h>

#include "../recording/burn.h"

#ifndef MINOR
#define MINOR 9
#endif

/* NOLINTBEGIN(bugprone-reserved-identifier): these are CPython's names */
const uint64_t Py_Version = 3 << 24 | MINOR << 16;
uint64_t PyBaseObject_Type[5] = { [4] = 16 };
uint64_t PyUnicode_Type[5] = { [4] = 80 };
uint64_t PyCode_Type[5] = { [4] = 176 };
uint64_t PyBytes_Type[5] = { [4] = 33 };
void *_PyRuntime[5];

static volatile int calls;

__attribute__((noinline)) void _PyEval_EvalFrameDefault(void)
{
        burn(0.3);
        calls++;
}
/* NOLINTEND(bugprone-reserved-identifier) */

int main(int argc, char **argv)
{
        static void *interpreter[2], *thread[23], *frame[14], *code[16];
        void *wild = (void *)0xffff800000001234;

        _PyRuntime[4] = interpreter;
        interpreter[1] = thread;
        thread[1] = thread;
        thread[3] = frame;
        thread[22] = (void *)pthread_self();
        frame[3] = strcmp(argv[argc - 1], "wild") == 0 ? wild : frame;
        frame[4] = strcmp(argv[argc - 1], "code") == 0 ? wild : code;
        code[1] = PyCode_Type;
        code[13] = code[14] = code[15] = wild;

        _PyEval_EvalFrameDefault();
        return calls - 1;
}
