//! Tests that shuffles, votes and lane masks work within 32 lanes, whatever the size of the GPU's waves.

use crate::{BLOCK, Input, Table, cuda};

const HEAD: &str = "
#include <cooperative_groups.h>
#include <cuda_bf16.h>
namespace cg = cooperative_groups;
#define ALL 0xffffffff
#define LANE (i % 32)

__device__ double from_lane_5(unsigned lane, double value) {
    double only_in_lane_5;
    if (lane == 5) only_in_lane_5 = value;
    return __shfl_sync(ALL, only_in_lane_5, 5);
}

__device__ double through_shared_memory(unsigned thread, double value) {
    __shared__ double values[96];
    values[thread] = value;
    __syncwarp();
    return values[thread ^ 31];
}

__device__ double all_match(unsigned value) {
    int answer;
    const unsigned mask = __match_all_sync(ALL, value, &answer);
    return mask + 0.5 * answer;
}";

/// The `a` of thread `i`. It needs both words of a `double`.
fn value(i: usize) -> f64 {
    (i as f64 + 0.1).sqrt()
}

/// The `b` of thread `i`: a small number of either sign, which several lanes share.
fn key(i: usize) -> i32 {
    (i * i / 7 % 11) as i32 - 5
}

/// The threads in the warp of `input`'s thread.
fn warp(input: Input) -> impl Iterator<Item = usize> {
    let start = input.i / 32 * 32;
    start..start + 32
}

/// The lanes of that warp whose threads pass a test.
fn lanes_where(input: Input, test: impl Fn(usize) -> bool) -> u32 {
    warp(input).filter(|&i| test(i)).map(|i| 1 << (i % 32)).sum()
}

#[test]
fn a_warp_has_32_lanes() {
    let mut table = Table::new((0..2 * BLOCK).map(|i| [value(i), key(i).into(), 0.0]));
    shuffles(&mut table);
    votes(&mut table);
    reductions(&mut table);
    table.check(cuda(), HEAD);
}

fn shuffles(table: &mut Table) {
    for width in [32, 8, 1] {
        let start = |input: Input| input.i / width * width;
        let within = |input: Input, source: usize| if source / width == input.i / width { source } else { input.i };
        table.exact(format!("__shfl_sync(ALL, a, int(b), {width})"), |input| {
            value(start(input) + key(input.i).rem_euclid(width as i32) as usize)
        });
        table.exact(format!("__shfl_up_sync(ALL, a, 3, {width})"), |input| {
            value(within(input, input.i.wrapping_sub(3)))
        });
        table.exact(format!("__shfl_down_sync(ALL, a, 5, {width})"), |input| value(within(input, input.i + 5)));
        table.exact(format!("__shfl_xor_sync(ALL, a, 9, {width})"), |input| {
            value(if input.i ^ 9 < start(input) + width { input.i ^ 9 } else { input.i })
        });
    }
    table.exact("__shfl_sync(ALL, float(a), 33)", |input| value(input.i / 32 * 32 + 1) as f32);
    table.exact("__shfl_xor_sync(ALL, half(i), 16)", |input| (input.i ^ 16) as f64);
    table.exact("__shfl_xor_sync(ALL, __floats2bfloat162_rn(0, i), 1).y", |input| (input.i ^ 1) as f64);
    table.exact("__shfl_down(i, 16)", |input| (input.i | 16) as f64);
    table.exact("LANE < 16 ? __shfl_xor_sync(0xffff, i, 7) : 0", |input| {
        if input.i % 32 < 16 { (input.i ^ 7) as f64 } else { 0.0 }
    });
    table.exact("from_lane_5(LANE, a)", |input| value(input.i / 32 * 32 + 5));
    table.exact("through_shared_memory(i % 96, a)", |input| value(input.i ^ 31));
    table.exact("cg::tiled_partition<32>(cg::this_thread_block()).shfl_xor(a, 3)", |input| value(input.i ^ 3));
}

fn votes(table: &mut Table) {
    table.exact("warpSize", |_| 32);
    table.exact("__lanemask_lt()", |input| lanes_where(input, |i| i < input.i));
    table.exact("__lanemask_ge()", |input| lanes_where(input, |i| i >= input.i));
    table.exact("__lanemask_gt()", |input| lanes_where(input, |i| i > input.i));
    table.exact(
        "b > 0 ? __activemask() : 0",
        |input| if input.b > 0.0 { lanes_where(input, |i| key(i) > 0) } else { 0 },
    );
    table.exact("__ballot_sync(ALL, b)", |input| lanes_where(input, |i| key(i) != 0));
    table.exact("__ballot(b < 0)", |input| lanes_where(input, |i| key(i) < 0));
    table.exact("__ballot_sync(0xffu << (LANE & 24), b < 0)", |input| {
        lanes_where(input, |i| i / 8 == input.i / 8 && key(i) < 0)
    });
    // Thread 40 is in the second warp of the first wave of 64.
    table.exact("__any_sync(ALL, i == 40)", |input| input.i / 32 == 1);
    table.exact("__all_sync(ALL, i != 40)", |input| input.i / 32 != 1);
    table.exact("__uni_sync(ALL, i < 40)", |input| input.i / 32 != 1);
    table.exact("__match_any_sync(ALL, b)", |input| lanes_where(input, |i| key(i) == key(input.i)));
    table.exact("all_match(i < 40)", |input| if input.i / 32 == 1 { 0.0 } else { f64::from(u32::MAX) + 0.5 });
}

fn reductions(table: &mut Table) {
    let keys = |input| warp(input).map(key);
    table.exact("__reduce_add_sync(ALL, int(b))", |input| keys(input).sum::<i32>());
    table.exact("__reduce_min_sync(ALL, int(b))", |input| keys(input).min().unwrap());
    table.exact("__reduce_max_sync(ALL, unsigned(int(b)))", |input| keys(input).map(|key| key as u32).max().unwrap());
    table.exact("__reduce_xor_sync(ALL, i * i)", |input| warp(input).fold(0, |bits, i| bits ^ (i * i) as u32));
    table.exact("__reduce_add_sync(0x55555555u << i % 2, int(b))", |input| {
        warp(input).filter(|i| i % 2 == input.i % 2).map(key).sum::<i32>()
    });
}
