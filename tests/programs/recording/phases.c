/* Uses 0.5 s in a function of its own after each go. */

#include "burn.h"

BURNER(first_phase, 0.5)
BURNER(second_phase, 0.5)
BURNER(third_phase, 0.5)

int main(void)
{
        await_go();
        first_phase(NULL);
        await_go();
        second_phase(NULL);
        await_go();
        third_phase(NULL);
        await_go();
        return 0;
}
