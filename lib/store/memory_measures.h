/* The names of the events that --memory and --heap store: see docs/reference/memory.md. */
#pragma once

#define MEASURE_TOUCHED "touched"
#define MEASURE_RESIDENT "resident"
#define MEASURE_RESIDENT_PEAK "resident-peak"

#define MEASURE_ALLOCATED "allocated"
#define MEASURE_ALLOCATIONS "allocations"
#define MEASURE_SHORT_LIVED "short-lived"
#define MEASURE_LEAKED "leaked"
#define MEASURE_HEAP_PEAK "heap-peak"
