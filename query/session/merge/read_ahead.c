#include "query/session/merge/read_ahead.h"

#include <malloc.h>

/* Each file needs what the last one freed, and pages that went back to the kernel cost more to
 * get again than to fill. */
static void keep_freed_memory(void)
{
        mallopt(M_MMAP_THRESHOLD, 16 << 20);
        mallopt(M_TRIM_THRESHOLD, 64 << 20);
}

static void *run_load(void *context)
{
        struct load *load = context;

        load->result = loaded_file_read(&load->loaded, load->owner->plan, load->file,
                                        load->owner->grain, &load->err);
        return NULL;
}

int read_ahead_next(struct read_ahead *ahead, struct loaded_file *loaded, struct error *err)
{
        if (ahead->taken == MOST_READ_AHEAD)
                keep_freed_memory();

        for (; ahead->started < MIN(ahead->taken + MOST_READ_AHEAD, ahead->plan->files.count);
             ahead->started++) {
                struct load *load = &ahead->loads[ahead->started % MOST_READ_AHEAD];

                *load = (struct load){ ahead, &ahead->plan->files.items[ahead->started] };
                load->has_thread = ahead->started > ahead->taken &&
                                   pthread_create(&load->thread, NULL, run_load, load) == 0;
        }

        struct load *load = &ahead->loads[ahead->taken++ % MOST_READ_AHEAD];
        if (load->has_thread)
                pthread_join(load->thread, NULL);
        else
                run_load(load);

        *loaded = load->loaded;
        if (load->result < 0)
                *err = load->err;
        return load->result;
}

void read_ahead_close(struct read_ahead *ahead)
{
        for (; ahead->taken < ahead->started; ahead->taken++) {
                struct load *load = &ahead->loads[ahead->taken % MOST_READ_AHEAD];

                if (load->has_thread)
                        pthread_join(load->thread, NULL);
                loaded_file_free(&load->loaded);
        }
}
