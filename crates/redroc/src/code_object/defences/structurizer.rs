//! Keeps LLVM 22's structurizer from miscompiling nested branches, such as a `switch` whose cases share an arm.
//!
//! The structurizer is the pass that turns branches into the nested form that a wave can run under a mask of lanes.
//!
//! Where an arm gives a phi the result of an instruction that LLVM counts as costing nothing, a widening say, the
//! structurizer hoists the instruction and rewrites the phi as if the arm were the `else` of a plain `if`. In any other
//! shape, some lanes then get another arm's value. No option turns this off, and no GPU code can be made without the
//! pass.
//!
//! This module edits the text of one function in LLVM IR. An *arm* is a block that computes a value for a phi and ends
//! in an unconditional branch.
//!
//! The pass looks only at the phi's direct predecessors. So an empty block is put between each such arm and its phi:
//!
//! ```text
//! 7:                                  7:
//!   %8 = zext i8 %3 to i32              %8 = zext i8 %3 to i32
//!   br label %9                         br label %end.7
//!                                     end.7:
//!                                       br label %9
//! 9:                                  9:
//!   %10 = phi i32 [ %8, %7 ], ...       %10 = phi i32 [ %8, %end.7 ], ...
//! ```

use std::collections::HashSet;

use super::definition;

/// The name of the block that this line starts.
fn label(line: &str) -> Option<&str> {
    let word = line.split(' ').next()?;
    word.strip_suffix(':')
}

fn is_phi(line: &str) -> bool {
    // `definition` splits a line `%name = instruction` into the name and the instruction.
    definition(line).is_some_and(|(_, instruction)| instruction.starts_with("phi "))
}

/// Whether the line is an unconditional branch.
fn is_jump(line: &str) -> bool {
    line.starts_with("  br label ")
}

/// Each named value that a phi takes, with the block that it takes it from. A phi lists them as `[ %value, %block ]`.
fn phi_inputs<'a>(function: &[&'a str]) -> HashSet<(&'a str, &'a str)> {
    let mut inputs = HashSet::new();
    for phi in function.iter().filter(|line| is_phi(line)) {
        for after_bracket in phi.split("[ %").skip(1) {
            if let Some((pair, _)) = after_bracket.split_once(" ]")
                && let Some(value_and_block) = pair.split_once(", %")
            {
                inputs.insert(value_and_block);
            }
        }
    }
    inputs
}

/// The names of the blocks that end in a jump, and that compute a value which a phi takes from them.
fn arms<'a>(function: &[&'a str]) -> HashSet<&'a str> {
    let phi_inputs = phi_inputs(function);
    // Each label starts a new block.
    let blocks = function.chunk_by(|_, next_line| label(next_line).is_none());

    let mut arms = HashSet::new();
    for block in blocks {
        let Some(name) = label(block[0]) else { continue };
        let ends_in_jump = block.iter().any(|line| is_jump(line));
        let mut computed = block.iter().filter(|line| !is_phi(line)).filter_map(|line| definition(line));
        if ends_in_jump && computed.any(|(value, _)| phi_inputs.contains(&(value, name))) {
            arms.insert(name);
        }
    }
    arms
}

/// Takes a piece of a phi that may end in `, %block ]`. If that block is an arm, the result names the empty block after
/// the arm in its place.
fn redirect_phi_input(piece: &str, arms: &HashSet<&str>) -> String {
    match piece.strip_suffix(" ]").and_then(|piece| piece.rsplit_once(", %")) {
        Some((before_block, block)) if arms.contains(block) => format!("{before_block}, %end.{block} ]"),
        _ => piece.to_owned(),
    }
}

/// The text of one function, with an empty block after each of its [`arms`].
pub(super) fn split_arms(function: &[&str]) -> String {
    let arms = arms(function);
    let mut text = String::new();
    let mut block = "";
    for &line in function {
        block = label(line).unwrap_or(block);
        if is_jump(line) && arms.contains(block) {
            text += &format!("  br label %end.{block}\nend.{block}:\n");
        }
        if is_phi(line) {
            text.extend(line.split_inclusive(" ]").map(|piece| redirect_phi_input(piece, &arms)));
        } else {
            text += line;
        }
        text.push('\n');
    }
    text
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_block_that_computes_its_phis_value_and_jumps_is_split() {
        // In `f`, block 3 is an arm, and block 5 is not, since its branch is conditional. `g` has a block 3 too, which
        // feeds no phi and must stay as it is.
        let stopped = "--- |
  define i32 @f(i8 %0, i1 %1) {
    br i1 %1, label %3, label %5

  3:                        ; preds = %2
    %4 = zext i8 %0 to i32
    br label %7, !llvm.loop !0

  5:
    %6 = sext i8 %0 to i32
    br i1 %1, label %7, label %3

  7:
    %8 = phi i32 [ %4, %3 ], [ %6, %5 ], !dbg !1
    %9 = phi [2 x i8] [ [i8 1, i8 2], %3 ], [ poison, %5 ]
    ret i32 %8
  }

  define void @g() {
  3:
    br label %3
  }
...
name: f";
        // `apply` strips the YAML around the module, with two spaces of indentation, and edits each function.
        let defended = super::super::apply(stopped).unwrap();
        assert!(defended.contains("to i32\n  br label %end.3\nend.3:\n  br label %7, !llvm.loop !0\n"), "{defended}");
        assert!(defended.contains("[ %4, %end.3 ], [ %6, %5 ], !dbg !1\n"), "{defended}");
        assert!(defended.contains("[ [i8 1, i8 2], %end.3 ], [ poison, %5 ]\n"), "{defended}");
        assert!(defended.ends_with("@g() {\n3:\n  br label %3\n}\n"), "{defended}");
        // The new branch, the new label, and one input of each of the two phis.
        assert_eq!(defended.matches("end.").count(), 4);
    }
}
