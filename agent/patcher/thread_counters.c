#include "agent/patcher/thread_counters.h"

#include "agent/patcher/caller_ranges.h"
#include "agent/patcher/recorder_link.h"
#include "agent/patcher/system_call.h"

enum {
        /* No thread has this id. A table that has it is never handed on. */
        OWNED_FOR_GOOD = -1,
        MOST_OWNERS_TRIED = 16,
};

/* Only sums matter, so a new thread goes on with the table and the counters of one that has ended.
 */
struct thread_table {
        struct call_counter *buckets[CALL_BUCKETS];
        struct thread_table *older;
        int owner; /* a thread's id, or 0 in a table from before a fork */
};

/* A fork zeroes this. */
struct process_state {
        struct thread_table *newest_table;
        struct thread_table *next_to_try;
        int last_pid;                                /* of a thread that needed a table */
        const struct counters_head *file_to_replace; /* another has been asked for */
};

static struct process_state *process;
static struct counters_head *counters_file;

/* It is never written, so a thread's first call misses. */
static struct thread_table no_table;
static __thread struct thread_table *own_table = &no_table;

static bool fetch_counters_file(int link)
{
        const struct patcher_message question = { .request = PATCHER_WANTS_COUNTERS };
        struct recorder_message answer;
        int fd;

        if (!recorder_link_ask(link, &question, &answer, &fd) || fd < 0)
                return false;

        struct counters_head *file = system_map(
                /* hint= */ 0, COUNTERS_PER_FILE * sizeof(struct call_counter), MAP_SHARED, fd);
        system_close(&fd);
        if (!file)
                return false;

        file->is_mapped = true;
        __atomic_store_n(&counters_file, file, __ATOMIC_RELEASE);
        return true;
}

bool thread_counters_prepare(int link)
{
        if (!process)
                process = system_map_unforked(sizeof(*process));
        return process && (counters_file || fetch_counters_file(link));
}

int32_t thread_counters_buckets_offset(void)
{
        return (int32_t)((uintptr_t)&own_table - (uintptr_t)__builtin_thread_pointer());
}

/* Forked children share their parent's file, and need no word with the recorder, until it is half
 * full. Other threads go on with the second half while one asks for the next file. */
static void replace_counters_file(const struct counters_head *file)
{
        if (__atomic_exchange_n(&process->file_to_replace, file, __ATOMIC_RELAXED) == file)
                return;

        int link = recorder_link_open();
        if (link >= 0)
                fetch_counters_file(link);
        recorder_link_close(&link);
}

/* Returns NULL if the file is full, which the recorder sees. */
static struct call_counter *take_counter(void)
{
        struct counters_head *file = __atomic_load_n(&counters_file, __ATOMIC_ACQUIRE);

        if (__atomic_load_n(&file->taken, __ATOMIC_RELAXED) >= COUNTERS_PER_FILE / 2) {
                replace_counters_file(file);
                file = __atomic_load_n(&counters_file, __ATOMIC_ACQUIRE);
        }

        uint64_t number = __atomic_add_fetch(&file->taken, 1, __ATOMIC_RELAXED);
        return number < COUNTERS_PER_FILE ? (struct call_counter *)file + number : NULL;
}

static struct thread_table *take_over_table(int pid, int tid)
{
        struct thread_table *newest = __atomic_load_n(&process->newest_table, __ATOMIC_ACQUIRE);
        struct thread_table *table = __atomic_load_n(&process->next_to_try, __ATOMIC_ACQUIRE);

        for (int tried = 0; newest && tried < MOST_OWNERS_TRIED; tried++, table = table->older) {
                table = table ?: newest;
                __atomic_store_n(&process->next_to_try, table->older, __ATOMIC_RELEASE);

                int owner = __atomic_load_n(&table->owner, __ATOMIC_RELAXED);
                if (owner != OWNED_FOR_GOOD &&
                    system_call(SYS_tgkill, pid, owner, /* signal= */ 0) == -ESRCH &&
                    __atomic_compare_exchange_n(&table->owner, &owner, tid, /* weak= */ false,
                                                __ATOMIC_ACQUIRE, __ATOMIC_RELAXED))
                        return table;
        }
        return NULL;
}

static struct thread_table *add_table(int owner)
{
        struct thread_table *table = system_map_unforked(sizeof(*table));
        if (!table)
                return NULL;

        /* Each failure leaves the list's present start in `older`. */
        table->owner = owner;
        while (!__atomic_compare_exchange_n(&process->newest_table, &table->older, table,
                                            /* weak= */ true, __ATOMIC_RELEASE, __ATOMIC_RELAXED))
                continue;
        return table;
}

/* The child of a vfork() borrows its parent's thread, which outlives the child's id. It comes here
 * only once, so whoever has the PID of the last comer is a real thread. */
static struct thread_table *find_table(void)
{
        int pid = (int)system_call(SYS_getpid, 0);

        if (__atomic_exchange_n(&process->last_pid, pid, __ATOMIC_RELAXED) != pid)
                return add_table(OWNED_FOR_GOOD);

        int tid = (int)system_call(SYS_gettid, 0);
        return take_over_table(pid, tid) ?: add_table(tid);
}

/* A table that was taken over may have the counter already. */
static struct call_counter *find_counter(struct call_counter *counter, uint32_t function,
                                         uintptr_t return_address)
{
        while (counter &&
               (counter->function != function || counter->return_address != return_address))
                counter = counter->next;
        return counter;
}

/* A signal's handler can come here again at any point. At worst a call then has two counters. */
void thread_counters_add(uint32_t function, uintptr_t return_address)
{
        if (!own_table->owner)
                own_table = find_table() ?: &no_table;

        struct thread_table *table = own_table;
        struct call_counter **bucket =
                &table->buckets[(return_address + call_bucket_of_function(function)) %
                                CALL_BUCKETS];
        struct call_counter *counter = find_counter(*bucket, function, return_address);
        if (counter) {
                __atomic_add_fetch(&counter->calls, 1, __ATOMIC_RELAXED);
                return;
        }

        counter = take_counter();
        if (!counter)
                return;

        struct caller_place caller = caller_ranges_find(return_address);
        counter->return_address = return_address;
        counter->caller_module = caller.module;
        counter->caller_offset = caller.offset;
        counter->calls = 1;
        __atomic_store_n(&counter->function, function, __ATOMIC_RELEASE);

        while (table != &no_table &&
               !__atomic_compare_exchange_n(bucket, &counter->next, counter, /* weak= */ true,
                                            __ATOMIC_RELEASE, __ATOMIC_RELAXED))
                continue;
}

/* A counter whose library has gone is kept while its address is unused, since that library may well
 * come back to the same place. */
static void retire_if_stale(struct call_counter *counter)
{
        struct caller_place now = caller_ranges_find(counter->return_address);

        if (now.module != NO_MODULE &&
            (now.module != counter->caller_module || now.offset != counter->caller_offset))
                __atomic_store_n(&counter->return_address, 0, __ATOMIC_RELAXED);
}

void thread_counters_retire_stale(void)
{
        if (!process)
                return;

        for (struct thread_table *table = __atomic_load_n(&process->newest_table, __ATOMIC_ACQUIRE);
             table; table = table->older)
                for (size_t i = 0; i < CALL_BUCKETS; i++)
                        for (struct call_counter *counter =
                                     __atomic_load_n(&table->buckets[i], __ATOMIC_ACQUIRE);
                             counter; counter = counter->next)
                                retire_if_stale(counter);
}
