// Assertions for the C and C++ tests.
#ifndef CHECK_H
#define CHECK_H

#include <eddypack.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// The exit status that CTest reports as a skip.
enum { SKIPPED = 77 };

static inline void check(bool holds, const char *text, const char *file, int line) {
    if (holds) return;
    fprintf(stderr, "%s:%d: failed: %s\nlast error: %s\n", file, line, text, eddy_last_error());
    exit(EXIT_FAILURE);
}

#define CHECK(condition) check(condition, #condition, __FILE__, __LINE__)
#define OK(call) CHECK((call) == EDDY_OK)
#define FAILS(call, status, cause) CHECK((call) == (status) && strstr(eddy_last_error(), cause))

#endif
