/* gmon.out, .gcda files and gcov's JSON.  */

#include "client/import/gcov.h"
#include "client/import/gmon.h"
#include "tests/fuzz/fuzz.h"

static void check_indexes(const struct imported *imported)
{
        vector_foreach(function, &imported->functions)
                fuzz_check(function->file <= imported->files.count &&
                           (function->calls <= INT64_MAX || function->calls == NOT_MEASURED));
        vector_foreach(count, &imported->counts)
                fuzz_check(count->key.function < imported->functions.count &&
                           count->key.file <= imported->files.count &&
                           count->taken <= count->count);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
        _cleanup_(imported_free) struct imported imported = { 0 };
        _cleanup_(gmon_free) struct gmon gmon = { 0 };
        struct error err = { 0 };

        if (gmon_is(data, size))
                fuzz_check(gmon_parse("input", data, size, &gmon, &err) == 0
                                   ? gmon.arcs.count < size
                                   : err.message[0]);
        else if (gcda_is(data, size))
                fuzz_check(!gcda_is_whole(data, size) || size >= 16);
        else if (gcov_import_json("input", (const char *)data, size, 1, &imported, &err) == 0)
                check_indexes(&imported);
        else
                fuzz_check(err.message[0]);
        return 0;
}
