// Assertions for the C++ tests.
#ifndef CHECK_HPP
#define CHECK_HPP

#include <eddypack.hpp>

#include "check.h"

template <class Call>
static bool throws(eddy_status status, const char *cause, Call call) {
    try {
        call();
    } catch (const eddy::Error &error) {
        return error.status() == status && strstr(error.what(), cause);
    }
    return false;
}

#endif
