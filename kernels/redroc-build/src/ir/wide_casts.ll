
; Rust's `as` from a float to a 128-bit integer. LLVM aborts on its own saturating intrinsics of this width, for want of
; a library to call, but expands the plain conversions in line.

define i128 @redroc_f64_as_i128(double %x) alwaysinline nounwind {
  %within = fptosi double %x to i128
  %is_low = fcmp olt double %x, 0xC7E0000000000000 ; -2^127
  %is_high = fcmp oge double %x, 0x47E0000000000000 ; 2^127
  %is_nan = fcmp uno double %x, 0.0
  %raised = select i1 %is_low, i128 u0x80000000000000000000000000000000, i128 %within
  %clamped = select i1 %is_high, i128 u0x7FFFFFFFFFFFFFFFFFFFFFFFFFFFFFFF, i128 %raised
  %result = select i1 %is_nan, i128 0, i128 %clamped
  ret i128 %result
}

define i128 @redroc_f64_as_u128(double %x) alwaysinline nounwind {
  %within = fptoui double %x to i128
  %is_low_or_nan = fcmp ult double %x, 1.0
  %is_high = fcmp oge double %x, 0x47F0000000000000 ; 2^128
  %raised = select i1 %is_low_or_nan, i128 0, i128 %within
  %result = select i1 %is_high, i128 -1, i128 %raised
  ret i128 %result
}

define i128 @redroc_f32_as_i128(float %x) alwaysinline nounwind {
  %wide = fpext float %x to double
  %result = call i128 @redroc_f64_as_i128(double %wide)
  ret i128 %result
}

define i128 @redroc_f32_as_u128(float %x) alwaysinline nounwind {
  %wide = fpext float %x to double
  %result = call i128 @redroc_f64_as_u128(double %wide)
  ret i128 %result
}
