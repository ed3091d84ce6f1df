/* The agent's own entries in the dynamic symbol table. */
#pragma once

/* Keeps the loader from finding one of the agent's functions from now on. What is bound to it
 * already stays so. It does nothing under musl, or if the program has a function of that name
 * itself. */
void own_symbol_withdraw(void *function);
