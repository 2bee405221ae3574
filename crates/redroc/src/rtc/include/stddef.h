// <stddef.h> and <cstddef>. The compiler declares `size_t` itself.
//
// There is no `#pragma once`, since the host's C library undefines `NULL` and includes this again.

#ifndef NULL
#define NULL __null
#endif

#ifndef REDROC_STDDEF_H
#define REDROC_STDDEF_H

#ifndef offsetof
#define offsetof(type, member) __builtin_offsetof(type, member)
#endif

typedef decltype((char*)0 - (char*)0) ptrdiff_t;

namespace std {
using ::ptrdiff_t;
using ::size_t;
using nullptr_t = decltype(nullptr);
}

#endif
