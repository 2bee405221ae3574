// Included before every kernel that is compiled with the minimal set of headers (see `headers.rs`), and by `prelude.h`.
//
// It has the fixed-width integers and `assert`. hipRTC has no C library headers, and HIP 7 does not declare these
// names itself. Repeating a typedef that an older release has is harmless.
#pragma once

typedef signed char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef unsigned int uint32_t;
typedef long long int64_t;
typedef unsigned long long uint64_t;

#include "redroc/assert.h"
