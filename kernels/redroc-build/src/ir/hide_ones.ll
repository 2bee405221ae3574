
; Gives back its argument. If the optimiser can tell that the word at bit {shift} is all ones, that word is thrown
; away and made afresh, by an instruction that LLVM cannot see into. This file is a Rust format string.

define i{bits} @redroc_hide_ones_{bits}_{shift}(i{bits} %value) alwaysinline nounwind {{
  %shifted = lshr i{bits} %value, {shift}
  %word = trunc i{bits} %shifted to i32
  %is_ones = icmp eq i32 %word, -1
  %is_known = call i1 @llvm.is.constant.i32(i32 %word)
  %hide = and i1 %is_known, %is_ones

  %mask = shl i{bits} 4294967295, {shift}
  %other_words = xor i{bits} %mask, -1
  %cleared = and i{bits} %value, %other_words
  %ones = call i32 asm "s_mov_b32 $0, -1", "=s"() nounwind willreturn memory(none)
  %wide = zext i32 %ones to i{bits}
  %placed = shl i{bits} %wide, {shift}
  %rebuilt = or i{bits} %cleared, %placed

  %result = select i1 %hide, i{bits} %rebuilt, i{bits} %value
  ret i{bits} %result
}}
