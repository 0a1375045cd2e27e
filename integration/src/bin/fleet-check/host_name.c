/* Preloaded, it has a process believe that it is on the host that SIMULATED_HOST names. */
#include <stdio.h>
#include <stdlib.h>

int gethostname(char *name, size_t size) {
    const char *host = getenv("SIMULATED_HOST");
    return host && snprintf(name, size, "%s", host) > 0 ? 0 : -1;
}
