//! Tests that rocFFT plans keep to the order of streams, outlast their work, and withstand captures and faults.
//!
//! Most tests use three real signals of length 5, which have 15 inputs and 9 outputs, and need a work buffer.
//!
//! `forward` makes a case: a transform with a random input and rustfft's output, which `assert_output` compares to
//! within rounding.

use std::time::Duration;

use redroc::ErrorKind;
use redroc::fft::Transform;
use redroc_tests::{Child, assert_refused, isolated};

use crate::common::handles::{drop_in_a_capture, fault, leave_an_error};
use crate::host::{C32, forward};
use crate::stream;

#[test]
fn a_plan_waits_for_other_streams_and_may_be_dropped_in_flight() {
    let own = stream();
    let other = stream();
    let case = forward(Transform::<f32, _>::real_forward(&[5]).batch(3));
    let plan = case.transform.plan(&own).unwrap();
    let source = other.clone_htod(&case.packed_input()).unwrap();
    let mut input = other.alloc_zeros(15).unwrap();
    let mut output = other.alloc_zeros(9).unwrap();

    // The input arrives late, so a plan that did not wait for `other` would transform zeros.
    other.add_callback(|| std::thread::sleep(Duration::from_millis(50))).unwrap();
    other.memcpy_dtod(&source, &mut input).unwrap();
    plan.execute(&mut input, &mut output).unwrap();
    drop((plan, input, own));
    case.assert_output(other.clone_dtoh(&output).unwrap());
}

#[test]
fn threads_can_share_a_plan_and_its_work_buffers() {
    let case = forward(Transform::<f32, _>::real_forward(&[5]).batch(3));
    let plan = case.transform.plan(&stream()).unwrap();
    assert!(plan.workspace_bytes() > 0);
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                let stream = stream();
                for _ in 0..10 {
                    let mut input = stream.clone_htod(&case.packed_input()).unwrap();
                    let mut output = stream.alloc_zeros(9).unwrap();
                    plan.execute(&mut input, &mut output).unwrap();
                    case.assert_output(stream.clone_dtoh(&output).unwrap());
                }
            });
        }
    });
}

#[test]
fn a_capture_refuses_to_plan_or_execute_and_survives_a_drop() {
    isolated(&[], || {
        let stream = stream();
        let transform = Transform::<C32, C32>::forward(&[8]);
        let plan = transform.plan_in_place(&stream).unwrap();
        let mut data = stream.alloc_zeros(8).unwrap();
        assert_refused(stream.capture(|| plan.execute(&mut data)), &["execute: ", "maths library"]);
        assert_refused(stream.capture(|| transform.plan(&stream).map(drop)), &["plan: ", "maths library"]);
        plan.execute(&mut data).unwrap();
        // The graph that is being recorded at the drop must still replay.
        drop_in_a_capture(&stream, plan);
    });
}

#[test]
fn after_a_kernel_fault_a_plan_fails_and_is_dropped_quietly() {
    // The closure runs in another process. `try_run` only reports how that ended, so a panic there shows through the
    // check at the end.
    let ended = Child::new("only").try_run(|| {
        let stream = stream();
        let transform = Transform::<C32, C32>::forward(&[8]);
        let plan = transform.plan_in_place(&stream).unwrap();
        let mut data = stream.alloc_zeros(8).unwrap();
        // Makes a kernel fault, and waits for it.
        fault(&stream);
        assert_eq!(plan.execute(&mut data).unwrap_err().kind(), ErrorKind::Fault);
        assert_eq!(transform.plan(&stream).unwrap_err().kind(), ErrorKind::Fault);
        drop(plan);
        println!("carried on");
    });
    // Earlier releases of HIP abort at the fault itself, and rocFFT aborts as the process exits.
    let ended = ended.unwrap();
    assert_eq!(ended.stdout.contains("carried on"), redroc::hip::version().unwrap().major >= 7, "{ended:?}");
}

#[test]
fn another_failed_call_is_not_blamed_on_a_plan() {
    let stream = stream();
    let case = forward(Transform::<f32, _>::real_forward(&[5]).batch(3));
    let mut input = stream.clone_htod(&case.packed_input()).unwrap();
    let mut output = stream.alloc_zeros(9).unwrap();
    // An unrelated HIP call fails, so that this thread's last error is set when rocFFT runs.
    leave_an_error();
    case.transform.plan(&stream).unwrap().execute(&mut input, &mut output).unwrap();
    case.assert_output(stream.clone_dtoh(&output).unwrap());
}

/// The closure may fail while another stream captures, but must succeed afterwards.
#[test]
fn a_capture_on_another_stream_does_no_lasting_harm() {
    crate::common::handles::assert_outlives_another_capture(|stream| {
        let case = forward(Transform::<f32, _>::real_forward(&[5]).batch(3));
        let mut input = stream.clone_htod(&case.packed_input())?;
        let mut output = stream.alloc_zeros(9)?;
        case.transform.plan(stream)?.execute(&mut input, &mut output)?;
        stream.clone_dtoh(&output).map(|output| case.assert_output(output))
    });
}
