/* Calls of many kinds, for two ways of counting to agree on. */
#include <stdio.h>
#include <stdlib.h>

#define KEPT __attribute__((noinline))

KEPT int my_compare(const void *left, const void *right)
{
        return *(const int *)left - *(const int *)right;
}

KEPT int my_length(const char *text)
{
        int length = 0;

        while (text[length] > ' ')
                length += 1 + (text[length] == 'x');
        return length;
}

KEPT int my_gcd(int a, int b)
{
        return b ? my_gcd(b, a % b) : a;
}

KEPT int my_tree(int depth)
{
        return depth < 2 ? depth : my_tree(depth - 1) ^ (my_tree(depth - 2) + depth);
}

KEPT int my_tail(int number)
{
        return my_gcd(number, 360);
}

KEPT int my_choice(int number)
{
        switch (number % 6) {
        case 0:
                return my_length("some words");
        case 1:
                return my_tree(number % 9) + 1;
        case 2:
                return my_tail(number);
        case 3:
                return my_gcd(number, 48) * 3;
        case 4:
                return number / 7;
        default:
                return my_length("boxes") - my_tail(number);
        }
}

int main(void)
{
        int numbers[200];

        for (int i = 0; i < 200; i++)
                numbers[i] = my_choice(i * 7);
        qsort(numbers, 200, sizeof(int), my_compare);
        printf("%d\n", numbers[150]);
        return 0;
}
