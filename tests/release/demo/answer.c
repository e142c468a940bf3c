#include <stdlib.h>

/* The headers of a fatbin with one empty cubin, for sm_90. */
__attribute__((section(".nv_fatbin"), used)) const unsigned int fatbin[] = {
    0xBA55ED50, 16 << 16, 32, 0, 2, 32, 0, 0, 0, 0, 0, 90,
};

long answer(const char *text)
{
    return 2 * strtol(text, NULL, 10);
}
