//! Creates a rocRAND generator of random numbers, moves it within its sequence, and lends it to each fill.
//!
//! The fills themselves are in the sibling modules, one for each family of distributions. All reach rocRAND through
//! [`RocRand::generate`], which checks the buffer's length and keeps count of a quasi-random sequence's points.

use std::fmt;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use redroc_sys::rocrand::{self, rocrand_generator, rocrand_generator_base_type, rocrand_status};

use super::kind::{Kind, Pseudo, Quasi};
use crate::hip::call::forget_last_error;
use crate::hip::handle::Handle;
use crate::hip::library::own_kernels::OwnKernels;
use crate::hip::library::{StreamBound, create, embedded_code};
use crate::hip::{HipStream, HipView, LaunchConfig, Pod};
use crate::{Error, ErrorKind, Result};

/// rocRAND has Sobol direction vectors for this many dimensions.
const MAX_DIMENSIONS: usize = 20_000;
/// rocRAND counts the points of every Sobol sequence in 32 bits, and would then start again without an error.
const QUASI_POINTS: u64 = 1 << 32;

/// A generator of random numbers, bound to a stream.
///
/// Each fill continues where the last one ended, and returns without waiting for its values. The
/// same algorithm, seed, offset and series of fills give the same values, provided that the buffers
/// are aligned alike: a view that starts off a 32-byte boundary may get other, equally good values.
///
/// Threads may share it, and it may be dropped while its work runs.
pub struct RocRand {
    handle: StreamBound<Handle<rocrand_generator_base_type, rocrand_status>>,
    pub(super) kind: Kind,
    dimensions: usize,
    /// Where the sequence starts again after a change of seed or of dimensions.
    offset: u64,
    /// Locked only under the stream's lock, so no thread ever waits for this one.
    progress: Mutex<Progress>,
    /// The kernels of redroc's own that have been loaded so far.
    pub(super) kernels: OwnKernels,
}

/// What earlier fills have done to rocRAND's generator.
#[derive(Default)]
pub(super) struct Progress {
    /// The index of a quasi-random sequence's next point.
    next_point: u64,
    /// The mean of the last Poisson fill.
    pub last_lambda: Option<f64>,
}

impl RocRand {
    /// A [`Pseudo::Philox4x32`] generator, which has no costly state to set up.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::Unavailable`] if rocRAND cannot be loaded, [`ErrorKind::Unsupported`] if it has no kernels for the
    /// GPU, [`ErrorKind::InvalidArgument`] if the stream is capturing a graph, and rocRAND's own error if it cannot
    /// make a generator.
    pub fn new(seed: u64, stream: Arc<HipStream>) -> Result<Self> {
        Self::pseudo(Pseudo::default(), seed, stream)
    }

    /// A pseudo-random generator.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::Unsupported`] for [`Pseudo::Mt19937`] before ROCm 6, and as for [`new`](Self::new).
    pub fn pseudo(algorithm: Pseudo, seed: u64, stream: Arc<HipStream>) -> Result<Self> {
        check_algorithm_works(algorithm)?;
        let mut generator = Self::create(Kind::Pseudo(algorithm), stream)?;
        generator.reseed(seed)?;
        Ok(generator)
    }

    /// A quasi-random generator of points that have from 1 to 20,000 `dimensions`.
    ///
    /// A fill holds whole points, one dimension after another: of `n` points, coordinate `d` of
    /// point `i` is element `d * n + i`. A sequence has 2³² points.
    ///
    /// # Errors
    ///
    /// - If `dimensions` is out of range, and as for [`new`](Self::new).
    /// - [`ErrorKind::Unsupported`] if this process has used `sequence` on another GPU. rocRAND keeps each sequence's
    ///   tables on the first GPU that asks for them.
    pub fn quasi(sequence: Quasi, dimensions: usize, stream: Arc<HipStream>) -> Result<Self> {
        check_dimensions("RocRand::quasi", dimensions)?;
        claim_sequence_for_gpu(sequence, stream.context().ordinal())?;
        let mut generator = Self::create(Kind::Quasi(sequence), stream)?;
        generator.set_dimensions(dimensions)?;
        Ok(generator)
    }

    fn create(kind: Kind, stream: Arc<HipStream>) -> Result<Self> {
        embedded_code::check(&rocrand::LIBRARY, stream.context())?;
        let handle = StreamBound::create(&rocrand::LIBRARY, stream, |stream| {
            // `create!` pairs the new generator with its destructor, which `unless_faulted` skips after a GPU fault.
            // SAFETY: the call writes a new handle, which nothing else owns.
            let handle = unsafe {
                create!(rocrand::rocrand_create_generator(kind.raw()), rocrand_destroy_generator unless_faulted)
            }?;
            // SAFETY: both are live, and every use of the handle goes through this stream.
            unsafe { call!(rocrand::rocrand_set_stream(handle.raw(), stream)) }?;
            Ok(handle)
        })?;
        Ok(Self { handle, kind, dimensions: 1, offset: 0, progress: Mutex::default(), kernels: OwnKernels::default() })
    }

    /// The stream that the generator fills buffers on.
    pub fn stream(&self) -> &Arc<HipStream> {
        self.handle.stream()
    }

    /// The number of coordinates in a point. It is 1 for a pseudo-random generator.
    pub fn dimensions(&self) -> usize {
        self.dimensions
    }

    /// Starts a pseudo-random generator again, at its offset in this seed's sequence.
    ///
    /// # Errors
    ///
    /// If the generator is quasi-random, or the stream is capturing a graph.
    pub fn set_seed(&mut self, seed: u64) -> Result<()> {
        if self.kind.is_quasi() {
            return Err(Error::invalid("set_seed: a quasi-random sequence has no `seed`; use `set_offset`"));
        }
        if self.kind == Kind::Pseudo(Pseudo::Mtgp32) {
            // On a new seed, rocRAND would leak this generator's old state, and upload the new state outside the
            // stream, ahead of earlier fills. So a new generator replaces this one.
            *self = Self::pseudo(Pseudo::Mtgp32, seed, self.stream().clone())?;
            return Ok(());
        }
        self.reseed(seed)
    }

    fn reseed(&mut self, seed: u64) -> Result<()> {
        // SAFETY: `restart` lends a live generator.
        self.restart(self.offset, |raw| unsafe { call!(rocrand::rocrand_set_seed(raw, seed)) })
    }

    /// Starts again, `offset` steps into the sequence.
    ///
    /// A step is one uniform integer of a pseudo-random generator (64 bits for `Threefry2x64` and `Threefry4x64`,
    /// otherwise 32), or one point of a quasi-random one.
    ///
    /// # Errors
    ///
    /// - [`ErrorKind::Unsupported`] for the Mersenne Twisters, which cannot skip, and for `Lfsr113` on ROCm 5.7.
    /// - If a quasi-random `offset` is 2³² or more, or the stream is capturing a graph.
    pub fn set_offset(&mut self, offset: u64) -> Result<()> {
        match self.kind {
            Kind::Pseudo(twister @ (Pseudo::Mtgp32 | Pseudo::Mt19937)) => {
                let message = format!("set_offset: {twister:?} takes no `offset`; use another seed or algorithm");
                return Err(Error::new(ErrorKind::Unsupported, message));
            }
            Kind::Quasi(_) if offset >= QUASI_POINTS => {
                return Err(Error::invalid(format!(
                    "set_offset: `offset` is {offset}, but a quasi-random sequence has {QUASI_POINTS} points"
                )));
            }
            _ => {}
        }
        // SAFETY: `restart` lends a live generator.
        self.restart(offset, |raw| unsafe { call!(rocrand::rocrand_set_offset(raw, offset)) })?;
        self.offset = offset;
        Ok(())
    }

    /// Starts a quasi-random generator again at its offset, with from 1 to 20,000 dimensions.
    ///
    /// # Errors
    ///
    /// If the generator is pseudo-random, `dimensions` is out of range, or the stream is capturing a graph.
    pub fn set_dimensions(&mut self, dimensions: usize) -> Result<()> {
        if !self.kind.is_quasi() {
            return Err(Error::invalid("set_dimensions: only a quasi-random generator has `dimensions`"));
        }
        let count = check_dimensions("set_dimensions", dimensions)?;
        // SAFETY: `restart` lends a live generator, and rocRAND has tables for that many dimensions.
        self.restart(self.offset, |raw| unsafe {
            call!(rocrand::rocrand_set_quasi_random_generator_dimensions(raw, count))
        })?;
        self.dimensions = dimensions;
        Ok(())
    }

    /// Has `change` set a parameter of the generator, after which rocRAND starts the sequence again from `offset`.
    fn restart(&self, offset: u64, change: impl FnOnce(rocrand_generator) -> Result<()>) -> Result<()> {
        // `submit` locks the stream, so that no other thread uses the handle, and orders it after the earlier work on
        // the listed buffers: here none. It fails during a graph capture.
        self.handle.submit(&[], |handle| {
            change(handle.raw())?;
            self.progress.lock().next_point = offset;
            Ok(())
        })
    }

    /// Has `fill` write all of `out`, which must come from a mutable borrow.
    ///
    /// `fill` runs under the stream's lock, with exclusive use of the generator. It is not called if `out` is empty.
    pub(super) fn generate<T: Pod>(
        &self,
        out: HipView<'_, T>,
        fill: impl FnOnce(rocrand_generator, &mut Progress) -> Result<()>,
    ) -> Result<()> {
        let len = out.len();
        let dimensions = self.dimensions;
        if !len.is_multiple_of(dimensions) {
            return Err(Error::invalid(format!(
                "`out` holds {len} elements, which is no whole number of points of {dimensions} dimensions"
            )));
        }
        if len == 0 {
            return Ok(());
        }

        // A pseudo-random sequence has no end to guard against, so its values are not counted.
        let points = if self.kind.is_quasi() { (len / dimensions) as u64 } else { 0 };
        self.handle.submit(&[out.span()], |handle| {
            let mut progress = self.progress.lock();
            let left = QUASI_POINTS.saturating_sub(progress.next_point);
            if points > left {
                return Err(Error::invalid(format!(
                    "`out` holds {points} points, but the sequence has only {left} more"
                )));
            }

            // rocRAND checks HIP's last error after its launch, and would report an old failure of other code.
            forget_last_error();
            fill(handle.raw(), &mut progress)?;
            progress.next_point += points;
            Ok(())
        })
    }

    /// Waits for the stream from inside [`generate`](Self::generate), which holds the lock that the stream's own
    /// methods would take.
    pub(super) fn wait_while_locked(&self) -> Result<()> {
        // SAFETY: the stream is live.
        unsafe { call!(hip::hipStreamSynchronize(self.stream().as_raw())) }
    }
}

/// The launch of one of redroc's own kernels, which cover `len` elements with a grid-stride loop.
pub(super) fn grid_stride_launch(len: usize) -> LaunchConfig {
    /// An arbitrary round number that is enough to occupy any GPU. Beyond it, each thread takes several elements.
    const MAX_THREADS: usize = 1 << 20;
    LaunchConfig::for_num_elems(len.min(MAX_THREADS) as u32)
}

/// Refuses the MT19937 of rocRAND 2, which gives wrong values unless a fill's length is a multiple of eight.
fn check_algorithm_works(algorithm: Pseudo) -> Result<()> {
    /// rocRAND reports its version as `major × 100,000 + minor × 100 + patch`.
    const ROCRAND_3: i32 = 300_000;

    crate::hip::loading::load(&rocrand::LIBRARY)?;
    if algorithm != Pseudo::Mt19937 {
        return Ok(());
    }

    // `get!` checks the status, and returns what the call writes through `version`.
    // SAFETY: the call writes one integer.
    let version = unsafe { get!(|version| rocrand::rocrand_get_version(version)) }?;
    if version < ROCRAND_3 {
        let message = "RocRand::pseudo: Mt19937 is faulty before rocRAND 3; use ROCm 6 or another `algorithm`";
        crate::install_checks::refuse(ErrorKind::Unsupported, message)?;
    }
    Ok(())
}

/// Checks a number of dimensions for the public function `name`, and returns it as rocRAND takes it.
fn check_dimensions(name: &str, dimensions: usize) -> Result<u32> {
    if (1..=MAX_DIMENSIONS).contains(&dimensions) {
        Ok(dimensions as u32)
    } else {
        Err(Error::invalid(format!("{name}: `dimensions` is {dimensions}, but must be from 1 to {MAX_DIMENSIONS}")))
    }
}

/// Records the first GPU to use a quasi-random sequence in this process, and refuses every other.
///
/// rocRAND uploads a sequence's tables once, to that first GPU. Kernels on another GPU would read its memory.
fn claim_sequence_for_gpu(sequence: Quasi, gpu: usize) -> Result<()> {
    /// One for each variant of [`Quasi`].
    static FIRST_GPU: [OnceLock<usize>; 4] = [const { OnceLock::new() }; 4];

    let first_gpu = *FIRST_GPU[sequence as usize].get_or_init(|| gpu);
    if first_gpu == gpu {
        return Ok(());
    }
    Err(Error::new(
        ErrorKind::Unsupported,
        format!(
            "RocRand::quasi: `stream` is on GPU {gpu}, but rocRAND keeps this process's {sequence:?} tables on \
             GPU {first_gpu}. Generate there and copy, or use one process for each GPU"
        ),
    ))
}

impl fmt::Debug for RocRand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RocRand")
            .field("kind", &self.kind)
            .field("dimensions", &self.dimensions)
            .field("offset", &self.offset)
            .finish_non_exhaustive()
    }
}
