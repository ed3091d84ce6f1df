/* The body of several functions. */
for (long i = 0; i < count; i++)
        sink += i;
