//! The self-test's checks of the HIP runtime: memory, compilation, streams, events and graphs.
//!
//! Most run the kernel `advance` of `runtime.hip` some number of times, and the host takes as many steps.

use std::sync::mpsc;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use redroc::hip::{Copy2d, DevicePtrMut, HipFunction, HipHostSlice, HipSlice, LaunchConfig};
use redroc::rtc::Compiler;

use super::data::{expect_equal, random_bits};
use super::{Outcome, Stream};

const SOURCE: &str = include_str!("runtime.hip");
/// A prime, so that the last workgroup and its last wave are partly empty.
const LEN: usize = 10_007;

fn load(stream: &Stream, compiler: Compiler, name: &str) -> Result<HipFunction> {
    let code = compiler.device(stream.context()).compile(SOURCE)?;
    Ok(stream.context().load_module(&code)?.load_function(name)?)
}

/// The kernel `advance`.
pub struct Advance(HipFunction);

impl Advance {
    pub fn load(stream: &Stream) -> Result<Self> {
        load(stream, Compiler::new(), "advance").map(Self)
    }

    pub fn launch(&self, stream: &Stream, x: &mut impl DevicePtrMut<u32>) -> redroc::Result<()> {
        let mut x = x.as_view_mut();
        let len = x.len() as u32;
        // SAFETY: the kernel touches the first `len` elements, and the buffer has at least that many.
        unsafe { stream.launch_builder(&self.0).arg(&mut x).arg(&len).launch(LaunchConfig::for_num_elems(len)) }
    }

    /// What `steps` launches make of `x`.
    pub fn on_host(x: &[u32], steps: usize) -> Vec<u32> {
        let advance = |value, index| (0..steps).fold(value, |value: u32, _| value.wrapping_mul(3).wrapping_add(index));
        x.iter().zip(0..).map(|(&value, index)| advance(value, index)).collect()
    }
}

pub fn words(len: usize) -> Vec<u32> {
    (0..len).map(|index| random_bits(1, index) as u32).collect()
}

pub fn expect_same<T: Copy + PartialEq + Into<f64>>(what: &str, found: &[T], expected: &[T]) -> Result<()> {
    let widen = |values: &[T]| Vec::from_iter(values.iter().map(|&value| value.into()));
    if found == expected { Ok(()) } else { expect_equal(what, &widen(found), &widen(expected)) }
}

/// HIP takes different paths for small and large copies, and for addresses that are not aligned.
pub fn copies(stream: &Stream) -> Result<Outcome> {
    for len in [1, 4099, 5_000_011] {
        let bytes: Vec<u8> = (0..len).map(|index| random_bits(2, index) as u8).collect();
        let source = stream.clone_htod(&bytes)?;
        let mut target = stream.alloc_zeros::<u8>(len + 5)?;
        stream.memcpy_dtod(&source, &mut target.slice_mut(3..3 + len)?)?;
        let expected = [&[0; 3], &bytes[..], &[0; 2]].concat();
        expect_same(&format!("{len} bytes"), &stream.clone_dtoh(&target)?, &expected)?;
    }
    Ok(Outcome::Passed)
}

pub fn fills(stream: &Stream) -> Result<Outcome> {
    const PATTERN: u32 = 0x0102_0304;
    let mut expected = words(LEN);
    let mut x = stream.clone_htod(&expected)?;
    stream.fill(&mut x.slice_mut(1..LEN - 2)?, PATTERN)?;
    expected[1..LEN - 2].fill(PATTERN);
    stream.memset_zeros(&mut x.slice_mut(7..108)?)?;
    expected[7..108].fill(0);
    expect_same("the buffer", &stream.clone_dtoh(&x)?, &expected)?;

    // The allocator hands the same memory out again, and must clear it.
    drop(x);
    expect_same("a new buffer", &stream.clone_dtoh(&stream.alloc_zeros::<u32>(LEN)?)?, &[0; LEN])?;
    Ok(Outcome::Passed)
}

pub fn pitched_copies(stream: &Stream) -> Result<Outcome> {
    let shape = Copy2d { width: 33, height: 17, src_pitch: 41, dst_pitch: 37 };
    let source = words(shape.height * shape.src_pitch);
    let mut expected = vec![0; shape.height * shape.dst_pitch];
    for (to, from) in expected.chunks_mut(shape.dst_pitch).zip(source.chunks(shape.src_pitch)) {
        to[..shape.width].copy_from_slice(&from[..shape.width]);
    }

    let mut target = stream.alloc_zeros(expected.len())?;
    stream.memcpy_2d_htod(&source, &mut target, shape)?;
    expect_same("from the host", &stream.clone_dtoh(&target)?, &expected)?;
    stream.memset_zeros(&mut target)?;
    stream.memcpy_2d_dtod(&stream.clone_htod(&source)?, &mut target, shape)?;
    expect_same("within the GPU", &stream.clone_dtoh(&target)?, &expected)?;
    Ok(Outcome::Passed)
}

pub fn compilation(stream: &Stream) -> Result<Outcome> {
    let start = Instant::now();
    // The disk cache is off, so that the compiler really runs.
    let advance = Advance(load(stream, Compiler::new().cache(false), "advance")?);
    let seconds = start.elapsed().as_secs_f64();

    let mut x = stream.clone_htod(&words(LEN))?;
    advance.launch(stream, &mut x)?;
    expect_same("one launch", &stream.clone_dtoh(&x)?, &Advance::on_host(&words(LEN), 1))?;
    Ok(Outcome::Measured(format!("{seconds:.2} s to compile and load")))
}

pub fn pinned_memory(stream: &Stream) -> Result<Outcome> {
    take_turns_with_host(stream, stream.alloc_pinned(LEN)?)
}

pub fn managed_memory(stream: &Stream) -> Result<Outcome> {
    take_turns_with_host(stream, stream.alloc_managed(LEN)?)
}

/// In the second round, a cache on either side could still hold the values of the first.
fn take_turns_with_host(stream: &Stream, mut buffer: HipHostSlice<u32>) -> Result<Outcome> {
    let advance = Advance::load(stream)?;
    for (round, values) in words(2 * LEN).chunks(LEN).enumerate() {
        buffer.write()?.copy_from_slice(values);
        advance.launch(stream, &mut buffer)?;
        expect_same(&format!("round {round}"), &buffer.read()?, &Advance::on_host(values, 1))?;
    }
    Ok(Outcome::Passed)
}

pub fn cooperation(stream: &Stream) -> Result<Outcome> {
    let sum = load(stream, Compiler::new(), "sum")?;
    let x = stream.clone_htod(&words(LEN))?;
    let mut total = stream.alloc_zeros::<u32>(1)?;
    let len = LEN as u32;
    // SAFETY: the kernel reads `len` elements and writes one. No workgroup has more than the 32 waves of its table.
    unsafe { stream.launch_builder(&sum).arg(&x).arg(&mut total).arg(&len).launch(LaunchConfig::for_num_elems(len)) }?;
    let expected = words(LEN).into_iter().fold(0, u32::wrapping_add);
    expect_same("the sum", &stream.clone_dtoh(&total)?, &[expected])?;
    Ok(Outcome::Passed)
}

pub fn scratch_memory(stream: &Stream) -> Result<Outcome> {
    /// As in the kernel.
    const TABLE_LEN: u32 = 301;
    let look_up = load(stream, Compiler::new(), "look_up")?;
    let mut x = stream.clone_htod(&words(LEN))?;
    let len = LEN as u32;
    // SAFETY: the kernel touches the first `len` elements, which are all of them.
    unsafe { stream.launch_builder(&look_up).arg(&mut x).arg(&len).launch(LaunchConfig::for_num_elems(len)) }?;
    let expected = Vec::from_iter(words(LEN).iter().zip(0..).map(|(word, index)| (word % TABLE_LEN).pow(2) + index));
    expect_same("the entries", &stream.clone_dtoh(&x)?, &expected)?;
    Ok(Outcome::Passed)
}

/// Buffers move from stream to stream, with no wait on the host, so only events keep their steps in order.
pub fn streams(stream: &Stream) -> Result<Outcome> {
    const STEPS: usize = 31;
    let advance = Advance::load(stream)?;
    let streams = [stream.clone(), stream.context().new_stream()?, stream.context().default_stream()];
    let mut buffers: [HipSlice<u32>; 2] = [stream.clone_htod(&words(LEN))?, stream.clone_htod(&words(LEN))?];
    for step in 0..STEPS {
        for (index, buffer) in buffers.iter_mut().enumerate() {
            advance.launch(&streams[(step + index) % streams.len()], buffer)?;
        }
    }
    let expected = Advance::on_host(&words(LEN), STEPS);
    expect_same("a plain download", &stream.clone_dtoh(&buffers[0])?, &expected)?;
    expect_same("an asynchronous download", &stream.clone_dtoh_async(&buffers[1])?.wait()?, &expected)?;
    Ok(Outcome::Passed)
}

pub fn events_and_callbacks(stream: &Stream) -> Result<Outcome> {
    const STEPS: usize = 9;
    let advance = Advance::load(stream)?;
    let mut x = stream.clone_htod(&words(LEN))?;
    let (sender, calls) = mpsc::channel();

    let host_start = Instant::now();
    let start = stream.record_timed_event()?;
    for step in 0..STEPS {
        advance.launch(stream, &mut x)?;
        let sender = sender.clone();
        stream.add_callback(move || _ = sender.send(step))?;
    }
    let end = stream.record_timed_event()?;
    end.synchronize()?;
    let host_time = host_start.elapsed();

    ensure!(start.is_complete()?, "an event is not complete, though a later one is");
    // The events lie within the host's interval. The factor of two allows for the two clocks' errors.
    let gpu_time = start.elapsed(&end).context("the time between two events")?;
    ensure!(!gpu_time.is_zero() && gpu_time < 2 * host_time, "events are {gpu_time:?} apart, within {host_time:?}");

    drop(sender);
    let order: Vec<usize> = calls.iter().take(STEPS).collect();
    ensure!(order.iter().copied().eq(0..STEPS), "{STEPS} callbacks ran in the order {order:?}");
    expect_same("the buffer", &stream.clone_dtoh(&x)?, &Advance::on_host(&words(LEN), STEPS))?;
    Ok(Outcome::Passed)
}

pub fn graphs(stream: &Stream) -> Result<Outcome> {
    const REPLAYS: usize = 7;
    let advance = Advance::load(stream)?;
    let mut x = stream.clone_htod(&words(LEN))?;
    let mut copy = stream.alloc_zeros(LEN)?;
    let graph = stream.capture(|| {
        advance.launch(stream, &mut x)?;
        stream.memcpy_dtod(&x, &mut copy)?;
        advance.launch(stream, &mut x)
    })?;
    for _ in 0..REPLAYS {
        graph.launch(stream)?;
    }
    expect_same("after the replays", &stream.clone_dtoh(&x)?, &Advance::on_host(&words(LEN), 2 * REPLAYS))?;
    expect_same("the graph's copy", &stream.clone_dtoh(&copy)?, &Advance::on_host(&words(LEN), 2 * REPLAYS - 1))?;
    Ok(Outcome::Passed)
}
