/* For each path on its input: loads the library, calls its run(), unloads it, and prints where it
 * was. */

#include <dlfcn.h>
#include <stdio.h>

int main(void)
{
        char path[4096];

        while (scanf("%4095s", path) == 1) {
                void *library = dlopen(path, RTLD_NOW);
                void (*run)(void) = library ? dlsym(library, "run") : NULL;
                if (!run)
                        return 1;

                run();
                dlclose(library);
                printf("%p\n", run);
                fflush(stdout);
        }
        return 0;
}
