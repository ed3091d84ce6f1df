#include "query/session/merge/read_ahead.h"

#include <assert.h>
#include <malloc.h>

#include "lib/base/log.h"

/* Each file needs about the memory that the last one freed. Keeping that from going back to the
 * kernel saves faulting it in again. */
static void keep_freed_memory(void)
{
        mallopt(M_MMAP_THRESHOLD, 16 << 20);
        mallopt(M_TRIM_THRESHOLD, 64 << 20);
}

static void *run_job(void *context)
{
        struct read_ahead_job *job = context;

        job->result = loaded_file_read(&job->loaded, job->owner->plan, job->file, job->owner->grain,
                                       &job->err);
        return NULL;
}

static void start_job(struct read_ahead *ahead)
{
        struct read_ahead_job *job = &ahead->jobs[ahead->started % MOST_READ_AHEAD];
        bool is_needed_now = ahead->started == ahead->taken;

        *job = (struct read_ahead_job){
                .owner = ahead,
                .file = &ahead->plan->files.items[ahead->started++],
        };
        if (is_needed_now)
                return;

        /* A job without a thread runs when its file is taken. */
        int r = -pthread_create(&job->thread, /* attr= */ NULL, run_job, job);
        log_ignored(r, /* err= */ NULL, "starting a thread to read %s", job->file->path);
        job->has_thread = r == 0;
}

int read_ahead_next(struct read_ahead *ahead, struct loaded_file *loaded, struct error *err)
{
        assert(ahead->taken < ahead->plan->files.count);

        if (ahead->taken == MOST_READ_AHEAD)
                keep_freed_memory();
        while (ahead->started < MIN(ahead->taken + MOST_READ_AHEAD, ahead->plan->files.count))
                start_job(ahead);

        struct read_ahead_job *job = &ahead->jobs[ahead->taken++ % MOST_READ_AHEAD];
        if (job->has_thread)
                pthread_join(job->thread, NULL);
        else
                run_job(job);

        *loaded = job->loaded;
        if (job->result < 0)
                *err = job->err;
        return job->result;
}

void read_ahead_close(struct read_ahead *ahead)
{
        for (; ahead->taken < ahead->started; ahead->taken++) {
                struct read_ahead_job *job = &ahead->jobs[ahead->taken % MOST_READ_AHEAD];

                if (job->has_thread)
                        pthread_join(job->thread, NULL);
                loaded_file_free(&job->loaded);
        }
}
