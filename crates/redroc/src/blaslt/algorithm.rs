//! Asks hipBLASLt which kernels suit a product, and runs them.

use std::ffi::c_void;
use std::fmt;
use std::ptr::null_mut;
use std::sync::{Arc, Weak};

use redroc_sys::hipblaslt::{hipblasLtMatmulHeuristicResult_t, hipblasStatus_t};
use smallvec::SmallVec;

use super::handle::Lease;
use super::problem::Problem;
use super::{Activation, Element, HipBlasLt, MatmulDesc, MatmulOptions, MatrixLayout};
use crate::hip::call::Status;
use crate::hip::{DevicePtr, HipView};
use crate::{Error, ErrorKind, Result};

/// The most algorithms that one search asks for.
const MAX_ALGORITHMS: usize = 256;

/// A kernel that hipBLASLt offers for one product, from [`HipBlasLt::algorithms`].
///
/// It serves only the handle that found it, and only those types, layouts and epilogue.
#[derive(Clone)]
pub struct Algorithm {
    plan: Arc<Plan>,
    choice: hipblasLtMatmulHeuristicResult_t,
}

/// A product's descriptors.
struct Plan {
    problem: Problem,
    /// Its stream's lock guards `desc`, whose bias pointer each call sets.
    handle: Weak<Lease>,
    desc: MatmulDesc,
    layouts: [MatrixLayout; 4],
}

impl Algorithm {
    /// The bytes of workspace that it needs.
    pub fn workspace_bytes(&self) -> usize {
        self.choice.workspaceSize
    }

    pub(super) fn check(&self, lt: &HipBlasLt, problem: &Problem) -> Result<()> {
        if self.plan.handle.as_ptr() != Arc::as_ptr(&lt.handle) {
            return Err(Error::invalid("`algorithm` was found by another handle"));
        }
        if self.plan.problem != *problem {
            let found = &self.plan.problem;
            return Err(Error::invalid(format!("`algorithm` was found for other layouts, types or options: {found}")));
        }
        Ok(())
    }
}

impl fmt::Debug for Algorithm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Algorithm({}; {} bytes of workspace)", self.plan.problem, self.workspace_bytes())
    }
}

impl HipBlasLt {
    /// At least one algorithm, best first.
    pub(super) fn search(&self, problem: &Problem, most: usize) -> Result<Vec<Algorithm>> {
        let &Problem { a, b, c, d, input, output, .. } = problem;
        let layout = MatrixLayout::of;
        // ReLU is a pass of our own.
        let activation = if problem.activation == Activation::Relu { Activation::Identity } else { problem.activation };
        let plan = Arc::new(Plan {
            problem: *problem,
            handle: Arc::downgrade(&self.handle),
            desc: MatmulDesc::of(a.order, b.order, activation, problem.bias.then_some(output))?,
            layouts: [layout(input, a)?, layout(input, b)?, layout(output, c)?, layout(output, d)?],
        });
        let [a, b, c, d] = plan.layouts.each_ref().map(MatrixLayout::as_raw);
        let lt = self.handle.raw();
        let desc = plan.desc.as_raw();
        let pref = self.pref.as_raw();
        let mut choices = vec![hipblasLtMatmulHeuristicResult_t::default(); most.clamp(1, MAX_ALGORITHMS)];
        let room = choices.len() as i32;
        let into = choices.as_mut_ptr();
        let count = self.stream.submit(&self.handle, &[], || {
            // SAFETY: the descriptors are live, the stream's lock guards the handle, and `into` has that room.
            let count = unsafe {
                get!(|count| hipblaslt::hipblasLtMatmulAlgoGetHeuristic(lt, desc, a, b, c, d, pref, room, into, count))
            };
            count.map_err(|error| self.explain(error))
        })?;
        choices.truncate(usize::try_from(count).unwrap_or(0));
        choices.retain(|choice| choice.state.is_success());
        if choices.is_empty() {
            let gpu = self.gpu();
            let bytes = self.pref.max_workspace_bytes();
            return Err(Error::new(
                ErrorKind::Unsupported,
                format!(
                    "hipBLASLt finds no algorithm on {gpu} for {problem}, within {bytes} bytes of workspace. \
                     Try other element types or orders, or rocBLAS. If the GPUs differ in architecture, \
                     it has kernels only for the first that this process used"
                ),
            ));
        }
        Ok(choices.into_iter().map(|choice| Algorithm { plan: plan.clone(), choice }).collect())
    }

    /// The arguments of a search were checked, so "invalid value" means that no kernels were loaded.
    fn explain(&self, error: Error) -> Error {
        let status = hipblasStatus_t::HIPBLAS_STATUS_INVALID_VALUE;
        if error.status() != Some(status.0 as i32) {
            return error;
        }
        let advice = format!(
            "hipBLASLt has no kernels for {}, or cannot read them. Install a build that has this GPU, \
             name its kernels' folder in `HIPBLASLT_TENSILE_LIBPATH`, or use rocBLAS",
            self.gpu()
        );
        let call = "hipblasLtMatmulAlgoGetHeuristic";
        Error::from_status(ErrorKind::Unsupported, call, status.0 as i32, status.name(), &advice)
    }

    fn gpu(&self) -> &str {
        self.stream.context().properties().arch.processor()
    }

    /// Enqueues the product. The bias is added only if the algorithm's problem has one.
    ///
    /// # Safety
    ///
    /// This handle must have found `algorithm`, for the problem that matrices over these views make
    /// with these options. `d` must be borrowed mutably.
    pub(super) unsafe fn run<T: Element, D: Element>(
        &self,
        algorithm: &Algorithm,
        [a, b]: [HipView<T>; 2],
        d: HipView<D>,
        options: &MatmulOptions<D>,
    ) -> Result<()> {
        let Plan { problem, desc, layouts, .. } = &*algorithm.plan;
        let [a, b] = if problem.swapped { [b, a] } else { [a, b] };
        let c = options.c.map_or(d, |c| c.view);
        let bias = options.bias.filter(|_| problem.bias).map(|bias| bias.values);
        // The allocator keeps freed blocks in stream order, so the next product gets this one again.
        let bytes = algorithm.workspace_bytes();
        let workspace = (bytes > 0).then(|| self.stream.uninitialised::<u8>(bytes)).transpose()?;
        let workspace = workspace.as_ref().map(DevicePtr::as_view);

        let mut buffers = SmallVec::<[_; 6]>::from_iter([a.span(), b.span(), c.span(), d.span()]);
        buffers.extend(bias.map(|view| view.span()).into_iter().chain(workspace.map(|view| view.span())));
        let [a_layout, b_layout, c_layout, d_layout] = layouts.each_ref().map(MatrixLayout::as_raw);
        // An empty sum is zero, whatever scales it.
        let alpha = if problem.a.cols == 0 { 0.0 } else { options.alpha };
        let beta = options.beta;
        self.stream.submit(&self.handle, &buffers, || {
            if let Some(bias) = bias {
                // SAFETY: only this handle uses the descriptor, and its stream is locked.
                unsafe { desc.set_bias(bias.raw()) }?;
            }
            // SAFETY: the layouts and the bias were checked against these buffers, which are claimed.
            // The algorithm was found for them, and the workspace has the size that it asked for.
            unsafe {
                call!(hipblaslt::hipblasLtMatmul(
                    self.handle.raw(),
                    desc.as_raw(),
                    (&raw const alpha).cast(),
                    a.raw::<c_void>(),
                    a_layout,
                    b.raw::<c_void>(),
                    b_layout,
                    (&raw const beta).cast(),
                    c.raw::<c_void>(),
                    c_layout,
                    d.raw(),
                    d_layout,
                    &algorithm.choice.algo,
                    workspace.map_or(null_mut(), |view| view.raw()),
                    bytes,
                    self.stream.as_raw(),
                ))
            }
        })
    }
}
