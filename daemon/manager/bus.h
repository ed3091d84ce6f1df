/* The methods that clients call. */
#pragma once

#include "daemon/manager/connection.h"

int bus_serve(struct connection *connection);
