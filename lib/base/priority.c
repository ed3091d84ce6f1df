#include "lib/base/priority.h"

#include <sys/resource.h>

#include "lib/base/cleanup.h"

/* hotlined.service has this as its LimitNICE. */
enum {
        URGENT_NICENESS = -10
};

int priority_make_urgent(void)
{
        if (getpriority(PRIO_PROCESS, 0) <= URGENT_NICENESS)
                return 0;
        return setpriority(PRIO_PROCESS, 0, URGENT_NICENESS) < 0 ? negative_errno() : 0;
}

void priority_make_normal(void)
{
        if (getpriority(PRIO_PROCESS, 0) < 0)
                setpriority(PRIO_PROCESS, 0, 0);
}
