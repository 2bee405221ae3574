//! One launch of a fused kernel: which kernel it is, its grid, and its argument.
//!
//! The argument is an array of 64-bit *words*, with every address, length, stride and constant. An [`Encoder`] builds
//! the kernel's name and the words side by side, since the name says where each step's words are.

use std::sync::Arc;

use redroc::Result;
use redroc::hip::{HipFunction, HipStream, LaunchConfig};

use super::Signature;
use crate::kernel::{Argument, Kernel, Source};
use crate::tensor::Pointer;
use crate::walk::Divisor;

/// The lengths that the array of words is padded to. The last leaves room within the 4 KiB that arguments may take.
const WORD_COUNTS: [usize; 5] = [32, 64, 128, 256, 448];

/// A launch that is being described.
pub(crate) struct Encoder {
    pub name: Signature,
    words: Vec<u64>,
}

impl Encoder {
    pub fn new(kernel: &'static str) -> Self {
        let mut words = Vec::with_capacity(WORD_COUNTS[2]);
        // `Words::unknown_zero` in `program.h` reads this.
        words.push(0);
        Self { name: Signature::new(kernel), words }
    }

    /// Adds the position of the next word to the name, as a template's argument.
    pub fn name_next_word(&mut self) -> &mut Signature {
        self.name.number(self.words.len())
    }

    pub fn word(&mut self, word: usize) {
        self.bits(word as u64);
    }

    pub fn bits(&mut self, word: u64) {
        self.words.push(word);
    }

    /// A divisor takes two words.
    pub fn divisor(&mut self, value: usize) {
        self.words.extend(bytemuck::cast::<Divisor, [u64; 2]>(Divisor::new(value)));
    }

    /// `pointers` is the number of pointers that the kernel takes after the words, and does not read.
    pub fn finish(mut self, source: &'static Source, config: LaunchConfig, pointers: usize) -> Launch {
        let count = WORD_COUNTS.into_iter().find(|&count| count >= self.words.len());
        let count = count.expect("the limits on programs keep the words within the largest count");
        self.words.resize(count, 0);
        self.name.set_word_count(count);
        self.name.close();
        Launch { source, signature: self.name, words: self.words, config, pointers }
    }
}

/// A launch that is ready to be enqueued.
pub struct Launch {
    source: &'static Source,
    signature: Signature,
    words: Vec<u64>,
    config: LaunchConfig,
    pointers: usize,
}

impl Launch {
    /// Launches with equal signatures have the same kernel.
    pub fn signature(&self) -> &Signature {
        &self.signature
    }

    /// Compiles the kernel for a stream's GPU, or finds it in the disk cache, and loads it.
    ///
    /// # Errors
    ///
    /// If it cannot be compiled or loaded.
    pub fn load(&self, stream: &HipStream) -> Result<HipFunction> {
        self.source.load(stream.context(), &self.signature.to_string())
    }

    /// Enqueues the kernel.
    ///
    /// # Errors
    ///
    /// If HIP refuses the launch.
    ///
    /// # Safety
    ///
    /// `function` must have been loaded for this signature. Each tensor that the launch was described with must be live
    /// memory of the stream's GPU, and no other stream may use it. What is written must overlap nothing else.
    pub unsafe fn enqueue(&self, stream: &Arc<HipStream>, function: &HipFunction) -> Result<()> {
        let arguments: [&dyn Argument; 4] = [self.words(), &Pointer::NULL, &Pointer::NULL, &Pointer::NULL];
        // SAFETY: the caller's promise.
        unsafe { Kernel::from(function).launch(stream, self.config, &arguments[..1 + self.pointers]) }
    }

    /// The kernel, from the cache of those that stay loaded. This is for operations that have few signatures.
    pub(crate) fn kernel(&self, stream: &HipStream) -> Result<Kernel<'static>> {
        self.source.kernel(stream, format_args!("{}", self.signature))
    }

    pub(crate) fn config(&self) -> LaunchConfig {
        self.config
    }

    /// The kernel's first argument.
    pub(crate) fn words(&self) -> &dyn Argument {
        fn array<const N: usize>(words: &[u64]) -> Option<&dyn Argument> {
            Some(<&[u64; N]>::try_from(words).ok()?)
        }
        let forms = [
            array::<{ WORD_COUNTS[0] }>,
            array::<{ WORD_COUNTS[1] }>,
            array::<{ WORD_COUNTS[2] }>,
            array::<{ WORD_COUNTS[3] }>,
            array::<{ WORD_COUNTS[4] }>,
        ];
        forms.iter().find_map(|form| form(&self.words)).expect("the words were padded to one of the counts")
    }
}
