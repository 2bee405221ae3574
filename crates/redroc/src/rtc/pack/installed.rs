//! Serves compilations from the packs that the program has installed, and explains a miss that nothing can make up for.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::key::name_of;
use super::{HipRelease, Key, Pack, PackedKernel};
use crate::hip::lock::{Mutex, Rank};
use crate::hip::process::refuse_after_fork;
use crate::rtc::Compiler;
use crate::rtc::job::{Job, Output};
use crate::{Arch, CodeObject, Error, ErrorKind, Result};

/// All installed packs, merged. A clone of the `Arc` is searched, so the lock is held only for a moment.
static INSTALLED: Mutex<Option<Arc<Pack>>> = Mutex::new(Rank::InstalledPacks, None);

/// # Safety
///
/// As for [`Pack::install`].
pub(super) unsafe fn add(pack: &Pack) -> Result<()> {
    refuse_after_fork()?;
    let mut installed = INSTALLED.lock();
    Arc::make_mut(installed.get_or_insert_default()).merge(pack)
}

fn installed() -> Option<Arc<Pack>> {
    INSTALLED.lock().clone()
}

/// Whether the program has installed no pack.
pub(in crate::rtc) fn is_none() -> bool {
    installed().is_none()
}

/// The job's code and the kernel that it comes from, if an installed pack has it.
pub(in crate::rtc) fn find(settings: &Compiler, job: &Job) -> Result<Option<(CodeObject, Arc<PackedKernel>)>> {
    let Some(pack) = installed() else { return Ok(None) };
    let Some(kernel) = pack.best_match(Key::of(settings, job), &job.arch, HipRelease::in_use()?) else {
        return Ok(None);
    };
    let output =
        Output { code: kernel.code.clone(), log: String::new(), symbols: kernel.symbols.clone(), may_be_cached: true };
    let code = job.code_object(output).map_err(|error| error.prefixed(format_args!("the kernel pack's {kernel:?}")))?;
    Ok(Some((CodeObject { packed: true, ..code }, kernel.clone())))
}

/// For a job that [`find`] has missed. It fails if the program relies on its packs, which is so if it has no hipRTC.
pub(in crate::rtc) fn check_may_compile(settings: &Compiler, job: &Job) -> Result<()> {
    let Some(pack) = installed() else { return Ok(()) };
    let Err(no_compiler) = redroc_sys::hiprtc::LIBRARY.load() else { return Ok(()) };

    let name = name_of(job);
    let arch = &job.arch;
    let hip = HipRelease::in_use()?;
    let advice = pack.advice_on_miss(Key::of(settings, job), &name, arch, hip);
    let message = format!(
        "the kernel pack lacks `{name}` for {arch} under {hip}. {advice}. \
         The kernel cannot be compiled here, since {no_compiler}"
    );
    Err(Error::new(ErrorKind::Unavailable, message))
}

impl PackedKernel {
    fn suits(&self, target: &Arch, hip: HipRelease) -> bool {
        self.slot.arch.runs_on(target) && self.slot.hip.runs_under(hip)
    }
}

impl Pack {
    /// Among the kernels with this key that suit, one for the very processor beats a generic one, and then the newest
    /// compiler's wins.
    pub(super) fn best_match(&self, key: Key, target: &Arch, hip: HipRelease) -> Option<&Arc<PackedKernel>> {
        let suitable = self.kernels.values().filter(|kernel| kernel.slot.key == key && kernel.suits(target, hip));
        suitable.max_by_key(|kernel| (kernel.slot.arch.processor() == target.processor(), kernel.slot.hip))
    }

    /// The likeliest reason why [`best_match`](Self::best_match) has found nothing, with its remedy.
    pub(super) fn advice_on_miss(&self, key: Key, name: &str, target: &Arch, hip: HipRelease) -> String {
        let suitable = Vec::from_iter(self.kernels().filter(|kernel| kernel.suits(target, hip)));
        if suitable.is_empty() {
            let targets = self.kernels().map(|kernel| format!("{} under {}", kernel.slot.arch, kernel.slot.hip));
            let targets = Vec::from_iter(BTreeSet::from_iter(targets));
            let contents =
                if targets.is_empty() { "is empty".into() } else { format!("is for {}", targets.join(", ")) };
            return format!("The pack {contents}; record one for this GPU and this ROCm with `cargo redroc pack`");
        }
        if suitable.iter().any(|kernel| kernel.name == name && kernel.slot.key != key) {
            return "The pack has one of that name from other source or options; \
                    record it again with this build of the program"
                .into();
        }
        "Record the pack again with a run that does this work at these sizes, \
         and with this machine's maths libraries and number of multiprocessors"
            .into()
    }
}
