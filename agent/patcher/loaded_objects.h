/* Follows the loader's list of the program and its libraries, and has each patched before its code
 * runs. The patcher is the first library to be initialised. Later ones are seen where a debugger
 * would see them, so dlopen() itself is left alone. */
#pragma once

#pragma GCC visibility push(hidden)

/* For the loader's hook, which runs under the loader's lock. */
void loaded_objects_update(void);

#pragma GCC visibility pop
