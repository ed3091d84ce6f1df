#include "daemon/recorder/capture/stack_table.h"

int stack_table_add(struct stack_table *table, uint64_t number, struct addresses stack)
{
        size_t start = table->words.count + 1;

        if (hashmap_get(&table->starts, number))
                return 0;
        if (vector_push(&table->words, stack.count) < 0 ||
            vector_append(&table->words, stack.items, stack.count) < 0)
                return -ENOMEM;
        return hashmap_put(&table->starts, number, start);
}

bool stack_table_find(const struct stack_table *table, uint64_t number, struct addresses *out)
{
        size_t start = hashmap_get(&table->starts, number);
        if (!start)
                return false;

        *out = (struct addresses){ table->words.items + start, table->words.items[start - 1] };
        return true;
}

void stack_table_free(struct stack_table *table)
{
        hashmap_free(&table->starts);
        vector_free(&table->words);
}
