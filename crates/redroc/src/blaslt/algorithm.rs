//! Asks hipBLASLt which kernels suit a matrix product, and runs them.
//!
//! hipBLASLt calls a kernel with its launch settings an *algorithm*. [`HipBlasLt::search`] builds the descriptors of a
//! [`Problem`], and gets a ranked list of algorithms from the library's heuristic. Each [`Algorithm`] keeps those
//! descriptors, so [`HipBlasLt::run`] only has to supply buffers, scalars and workspace. `matmul` calls both.
//!
//! The product is `d = activation(alpha·a·b + beta·c + bias)`. A `Problem` holds its layouts, types and options,
//! restated so that `d` is column-major. Its `fused_bias` says whether the kernel itself adds the bias.

use std::ffi::c_void;
use std::fmt;
use std::ptr::null_mut;
use std::sync::{Arc, Weak};

use redroc_sys::hipblaslt::{hipblasLtMatmulHeuristicResult_t, hipblasStatus_t};
use smallvec::SmallVec;

use super::handle::PooledHandle;
use super::problem::Problem;
use super::{Activation, Element, HipBlasLt, MatmulDesc, MatmulOptions, MatrixLayout};
use crate::hip::call::Status;
use crate::hip::library::tensile;
use crate::hip::{DevicePtr, HipView};
use crate::{Error, ErrorKind, Result};

/// The environment variable that overrides where hipBLASLt looks for its kernels.
const FOLDER_VARIABLE: &str = "HIPBLASLT_TENSILE_LIBPATH";

/// The most algorithms that one search asks for. The number is this crate's choice, and bounds the list of results that
/// a search allocates.
const MAX_ALGORITHMS: usize = 256;

/// A kernel that hipBLASLt offers for one product, from [`HipBlasLt::algorithms`].
///
/// It serves only the handle that found it, and only those types, layouts and epilogue (the bias and the activation).
#[derive(Clone)]
pub struct Algorithm {
    /// Shared by all the algorithms of one search.
    descriptors: Arc<Descriptors>,
    /// The heuristic's entry for this kernel: its identity and the size of its workspace.
    choice: hipblasLtMatmulHeuristicResult_t,
}

/// A problem, described for hipBLASLt.
struct Descriptors {
    problem: Problem,
    /// The handle that searched. Only it may run the algorithms, because each run sets the bias pointer in `desc`, and
    /// the lock of that handle's stream is what guards it. `check` compares handles by address, and the weak reference
    /// keeps a later handle from getting this handle's address.
    handle: Weak<PooledHandle>,
    desc: MatmulDesc,
    /// The layouts of a, b, c and d.
    layouts: [MatrixLayout; 4],
}

impl Algorithm {
    /// The bytes of workspace that this algorithm needs.
    pub fn workspace_bytes(&self) -> usize {
        self.choice.workspaceSize
    }

    /// Checks that an algorithm which the caller supplied was found by the handle `lt`, for this `problem`.
    pub(super) fn check(&self, lt: &HipBlasLt, problem: &Problem) -> Result<()> {
        if self.descriptors.handle.as_ptr() != Arc::as_ptr(&lt.handle) {
            return Err(Error::invalid("`algorithm` was found by another handle"));
        }
        if self.descriptors.problem != *problem {
            let found = &self.descriptors.problem;
            return Err(Error::invalid(format!("`algorithm` was found for other layouts, types or options: {found}")));
        }
        Ok(())
    }
}

impl fmt::Debug for Algorithm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Algorithm({}; {} bytes of workspace)", self.descriptors.problem, self.workspace_bytes())
    }
}

impl HipBlasLt {
    /// Up to `most` algorithms for the problem, best first. It is an error if there are none.
    pub(super) fn search(&self, problem: &Problem, most: usize) -> Result<Vec<Algorithm>> {
        let descriptors = Arc::new(self.describe(problem)?);
        let choices = self.ask_heuristic(&descriptors, most.clamp(1, MAX_ALGORITHMS))?;
        if choices.is_empty() {
            let gpu = self.processor();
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
        Ok(choices.into_iter().map(|choice| Algorithm { descriptors: descriptors.clone(), choice }).collect())
    }

    fn describe(&self, problem: &Problem) -> Result<Descriptors> {
        let &Problem { a, b, c, d, input, output, .. } = problem;
        // ReLU is a separate pass, in `relu`, so the product's kernel must not apply it.
        let activation = if problem.activation == Activation::Relu { Activation::Identity } else { problem.activation };
        let bias_type = problem.fused_bias.then_some(output);
        Ok(Descriptors {
            problem: *problem,
            handle: Arc::downgrade(&self.handle),
            desc: MatmulDesc::of(a.order, b.order, activation, bias_type)?,
            layouts: [
                MatrixLayout::of(input, a)?,
                MatrixLayout::of(input, b)?,
                MatrixLayout::of(output, c)?,
                MatrixLayout::of(output, d)?,
            ],
        })
    }

    /// The usable entries among the heuristic's best `most`.
    fn ask_heuristic(&self, descriptors: &Descriptors, most: usize) -> Result<Vec<hipblasLtMatmulHeuristicResult_t>> {
        let [a, b, c, d] = descriptors.layouts.each_ref().map(MatrixLayout::as_raw);
        let mut choices = vec![hipblasLtMatmulHeuristicResult_t::default(); most];
        // `submit` locks the stream, so that no other thread uses the handle. It fails during a graph capture.
        let count = self.stream.submit(&self.handle, &[], || {
            // `get!` checks the C function's status, and returns what it writes through the argument between the bars.
            // SAFETY: the descriptors are live, the stream's lock guards the handle, and `choices` has `most` entries.
            let count = unsafe {
                get!(|count| hipblaslt::hipblasLtMatmulAlgoGetHeuristic(
                    self.handle.raw(),
                    descriptors.desc.as_raw(),
                    a,
                    b,
                    c,
                    d,
                    self.pref.as_raw(),
                    most as i32,
                    choices.as_mut_ptr(),
                    count
                ))
            };
            count.map_err(|error| self.explain_search_error(error))
        })?;

        choices.truncate(usize::try_from(count).unwrap_or(0));
        choices.retain(|choice| choice.state.is_success());
        Ok(choices)
    }

    /// Replaces the heuristic's "invalid value" error, and passes any other error on.
    ///
    /// The arguments of a search have been checked, so that status means that the library loaded no kernels.
    fn explain_search_error(&self, error: Error) -> Error {
        let status = hipblasStatus_t::HIPBLAS_STATUS_INVALID_VALUE;
        if error.status() != Some(status.0 as i32) {
            return error;
        }
        let override_advice = self.override_advice().map(|advice| format!(". Or {advice}")).unwrap_or_default();
        let advice = format!(
            "hipBLASLt has no kernels for {}, or cannot read them. Install a build that has this GPU, \
             name its kernels' folder in `{FOLDER_VARIABLE}`, or use rocBLAS{override_advice}",
            self.processor()
        );
        let call = "hipblasLtMatmulAlgoGetHeuristic";
        Error::from_status(ErrorKind::Unsupported, call, status.0 as i32, status.name(), &advice)
    }

    /// How to run another processor's kernels, if hipBLASLt has none for this GPU and has some that would do.
    fn override_advice(&self) -> Option<String> {
        let folders =
            tensile::kernel_folders(redroc_sys::hipblaslt::LIBRARY.load().ok()?, "hipblaslt", FOLDER_VARIABLE);
        let supported = tensile::supported_processors(&folders, &self.stream.context().properties().arch);
        if supported.contains(self.processor()) {
            return None;
        }
        redroc_common::override_advice(self.processor(), |other| supported.contains(other))
    }

    /// The GPU's processor, such as `gfx1100`.
    pub(super) fn processor(&self) -> &str {
        self.stream.context().properties().arch.processor()
    }

    /// Enqueues the product. The bias is added only if the algorithm's problem has one.
    ///
    /// # Safety
    ///
    /// This handle must have found `algorithm`, for the problem that matrices over these views make
    /// with these options. The factors must be in the problem's order, and have the room of
    /// [`padded_factors`](Self::padded_factors). `d` must be borrowed mutably.
    pub(super) unsafe fn run<T: Element, D: Element>(
        &self,
        algorithm: &Algorithm,
        [a, b]: [HipView<T>; 2],
        d: HipView<D>,
        options: &MatmulOptions<D>,
    ) -> Result<()> {
        let Descriptors { problem, desc, layouts, .. } = &*algorithm.descriptors;
        // Without a `c`, `beta` scales the old contents of `d`.
        let c = options.c.map_or(d, |c| c.view);
        let bias = options.bias.filter(|_| problem.fused_bias).map(|bias| bias.values);

        // The allocator keeps freed blocks in stream order, so the next product gets the same block again.
        let workspace_bytes = algorithm.workspace_bytes();
        let workspace =
            if workspace_bytes > 0 { Some(self.stream.uninitialised::<u8>(workspace_bytes)?) } else { None };
        let workspace = workspace.as_ref().map(DevicePtr::as_view);

        // `submit` orders the call after earlier work on up to six buffers: four matrices, the bias and the workspace.
        let mut buffers = SmallVec::<[_; 6]>::from_iter([a.span(), b.span(), c.span(), d.span()]);
        buffers.extend(bias.map(|view| view.span()));
        buffers.extend(workspace.map(|view| view.span()));

        // With an empty inner dimension a·b is zero, even if alpha is infinite or NaN.
        let alpha = if problem.a.cols == 0 { 0.0 } else { options.alpha };
        let beta = options.beta;
        let [a_layout, b_layout, c_layout, d_layout] = layouts.each_ref().map(MatrixLayout::as_raw);
        self.stream.submit(&self.handle, &buffers, || {
            if let Some(bias) = bias {
                // SAFETY: only this handle uses the descriptor, and its stream is locked.
                unsafe { desc.set_bias(bias.raw()) }?;
            }
            // SAFETY: the layouts and the bias were checked against these buffers, which `submit` has ordered on this
            // stream. The algorithm was found for them, and the workspace has the size that it asked for.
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
                    workspace_bytes,
                    self.stream.as_raw(),
                ))
            }
        })
    }
}
