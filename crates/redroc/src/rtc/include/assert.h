// <assert.h> and <cassert>, for kernels. hipRTC has no standard library, so `headers.rs` supplies this file.
#pragma once

#ifndef assert
#ifdef NDEBUG
#define assert(...) ((void)0)
#else
#define assert(...) ((__VA_ARGS__) ? (void)0 : __assert_fail(#__VA_ARGS__, __FILE__, __LINE__, __PRETTY_FUNCTION__))
#endif
#endif
