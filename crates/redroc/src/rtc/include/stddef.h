// <stddef.h> and <cstddef>, for kernels, since hipRTC has no standard library.
//
// There is no `#pragma once`, since the host's C library undefines `NULL` and includes this again.

#ifndef NULL
#define NULL __null
#endif

// Only `NULL` is defined again on each inclusion. The rest is guarded.
#ifndef REDROC_STDDEF_H
#define REDROC_STDDEF_H

#ifndef offsetof
#define offsetof(type, member) __builtin_offsetof(type, member)
#endif

// hipRTC's own header has the same `size_t`, but an option can switch that header off.
typedef decltype(sizeof 0) size_t;
typedef decltype((char*)0 - (char*)0) ptrdiff_t;

namespace std {
using ::ptrdiff_t;
using ::size_t;
using nullptr_t = decltype(nullptr);
}

#endif
