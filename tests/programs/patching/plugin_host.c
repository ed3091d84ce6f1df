/* Opens each library that it is given, calls it and closes it. */
#include <dlfcn.h>
#include <stdio.h>

static volatile int sink;

void in_host(void)
{
        sink++;
}

int main(int argc, char **argv)
{
        for (int i = 1; i < argc; i++) {
                void *library = dlopen(argv[i], RTLD_NOW);
                if (!library) {
                        puts(dlerror());
                        return 1;
                }

                void (*run)(void) = dlsym(library, "run");
                for (int call = 0; call < 10; call++)
                        run();
                dlclose(library);
        }
        return 0;
}
