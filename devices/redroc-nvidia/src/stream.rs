//! Maps HIP's streams, events and graphs onto NVIDIA's.
//!
//! HIP's handles and flags for all three are those of CUDA's driver, so the functions in `forward!` pass their
//! arguments to the driver function after the arrow.

use std::ffi::{c_char, c_int, c_uint, c_void};

use redroc_sys::hip::{
    hipEvent_t, hipGraph_t, hipGraphExec_t, hipGraphNode_t, hipStream_t, hipStreamCallback_t, hipStreamCaptureMode,
};

forward! {
    hipStreamCreateWithFlags(stream: *mut hipStream_t, flags: c_uint) => cuStreamCreate;
    hipStreamCreateWithPriority(stream: *mut hipStream_t, flags: c_uint, priority: c_int) => cuStreamCreateWithPriority;
    hipStreamDestroy(stream: hipStream_t) => cuStreamDestroy_v2;
    hipStreamGetPriority(stream: hipStream_t, priority: *mut c_int) => cuStreamGetPriority;
    hipStreamQuery(stream: hipStream_t) => cuStreamQuery;
    hipStreamSynchronize(stream: hipStream_t) => cuStreamSynchronize;
    hipStreamWaitEvent(stream: hipStream_t, event: hipEvent_t, flags: c_uint) => cuStreamWaitEvent;
    hipStreamAddCallback(stream: hipStream_t, callback: hipStreamCallback_t, data: *mut c_void, flags: c_uint)
        => cuStreamAddCallback;

    hipEventCreateWithFlags(event: *mut hipEvent_t, flags: c_uint) => cuEventCreate;
    hipEventDestroy(event: hipEvent_t) => cuEventDestroy_v2;
    hipEventRecord(event: hipEvent_t, stream: hipStream_t) => cuEventRecord;
    hipEventQuery(event: hipEvent_t) => cuEventQuery;
    hipEventSynchronize(event: hipEvent_t) => cuEventSynchronize;
    hipEventElapsedTime(milliseconds: *mut f32, start: hipEvent_t, end: hipEvent_t) => cuEventElapsedTime;

    hipStreamBeginCapture(stream: hipStream_t, mode: hipStreamCaptureMode) => cuStreamBeginCapture_v2;
    hipStreamEndCapture(stream: hipStream_t, graph: *mut hipGraph_t) => cuStreamEndCapture;
    hipGraphGetNodes(graph: hipGraph_t, nodes: *mut hipGraphNode_t, count: *mut usize) => cuGraphGetNodes;
    hipGraphDestroy(graph: hipGraph_t) => cuGraphDestroy;
    hipGraphLaunch(graph: hipGraphExec_t, stream: hipStream_t) => cuGraphLaunch;
    hipGraphExecDestroy(graph: hipGraphExec_t) => cuGraphExecDestroy;
}

// Each of these is exported to C, and gives the thread a current device first. `call!` calls CUDA's driver, and its
// `Result` becomes HIP's status.
hip_functions! {
    fn hipGraphInstantiate(
        result: *mut hipGraphExec_t, graph: hipGraph_t,
        _error_node: *mut hipGraphNode_t, _log: *mut c_char, _log_size: usize,
    ) {
        // This driver function has no error node and no log, so HIP's three parameters for them are left unwritten.
        let flags = 0u64;
        call!(CUDA.cuGraphInstantiateWithFlags(result, graph, flags))
    }
}
