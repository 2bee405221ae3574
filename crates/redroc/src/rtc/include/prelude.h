// Included before every kernel that hipRTC compiles with the standard set of headers (see `headers.rs`). It declares
// the names that source written for hipcc or nvcc uses without an #include.
#pragma once

#include "redroc/minimal_prelude.h"
#include "redroc/stddef.h"

typedef ptrdiff_t intptr_t;
typedef size_t uintptr_t;

#ifndef INFINITY
#define INFINITY (__builtin_huge_valf())
#endif
#ifndef NAN
#define NAN (__builtin_nanf(""))
#endif
