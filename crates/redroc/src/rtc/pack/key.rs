//! Identifies the input of a compilation for a pack: by a key for lookups, and by a name for people.
//!
//! A key is the same on every machine, and computing it needs no hipRTC. Unlike the disk cache's, it therefore leaves
//! out the compiler's file and the install's paths. It leaves out the architecture too, which a pack keeps beside the
//! key, since code for `gfx90a` also serves `gfx90a:xnack-`.

use sha2::{Digest, Sha256};

use crate::rtc::job::Job;
use crate::rtc::storage::encode_parts;
use crate::rtc::target::arch_in_option;
use crate::rtc::{Compiler, cache, defence};

/// This crate's headers in this folder are empty, or only lead to a file of the install, whose path they hold.
const HIPS_HEADERS: &[u8] = b"hip/";
/// How much of a kernel's declaration its name quotes.
const MAX_DECLARATION_CHARS: usize = 100;

/// The SHA-256 of all that decides a kernel's meaning.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key(pub [u8; 32]);

impl Key {
    /// `job` must have been made from `settings`.
    pub fn of(settings: &Compiler, job: &Job) -> Self {
        // Every setting is listed, so that a new one cannot be forgotten here.
        let Compiler {
            headers: users_headers,
            // The job has these, in the form in which hipRTC gets them.
            name: _,
            options: _,
            expressions: _,
            // It shows in the job's headers and options.
            cuda: _,
            // These only choose the architecture, and where to look for the code.
            arch: _,
            device_arch: _,
            uncached: _,
        } = settings;

        let (users_headers, own_headers) = job.headers.split_at(users_headers.len());
        let portable_headers = own_headers.iter().filter(|header| !header.name.as_bytes().starts_with(HIPS_HEADERS));
        let headers = users_headers.iter().chain(portable_headers);
        let options = job.options.iter().filter(|option| arch_in_option(&option.to_string_lossy()).is_none());

        let parts: [&[u8]; _] = [
            &defence::REVISION.to_le_bytes(),
            &cache::compiler_variables(),
            job.name.as_bytes(),
            job.source.as_bytes(),
            &encode_parts(headers.flat_map(|header| [header.name.as_bytes(), header.text.as_bytes()])),
            &encode_parts(options.map(|option| option.as_bytes())),
            &encode_parts(job.expressions.iter().map(|expression| expression.as_bytes())),
        ];
        Self(Sha256::digest(encode_parts(parts)).into())
    }
}

/// Describes a job by its file, and by its name expressions or else the declaration of its first kernel.
pub(super) fn name_of(job: &Job) -> String {
    let file = job.name.to_string_lossy();
    if !job.expressions.is_empty() {
        let expressions = Vec::from_iter(job.expressions.iter().map(|expression| expression.to_string_lossy()));
        return format!("{} in {file}", expressions.join(", "));
    }

    let source = job.source.to_string_lossy();
    let Some((_, after_keyword)) = source.split_once("__global__") else { return file.into_owned() };
    let up_to_body = after_keyword.chars().take_while(|&character| character != '{');
    let declaration = String::from_iter(up_to_body.take(MAX_DECLARATION_CHARS));
    format!("{} in {file}", Vec::from_iter(declaration.split_whitespace()).join(" "))
}
