/* Work that samples wait for runs ahead of the machine's other work. A child inherits that, so each
 * one that is not urgent gives it up. */
#pragma once

/* Returns a negative errno if we lack the right. */
int priority_make_urgent(void);

/* Gives up any priority above the normal one. It is safe between fork and exec. */
void priority_make_normal(void);
