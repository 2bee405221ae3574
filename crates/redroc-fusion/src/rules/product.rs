//! The rule for a few rows times a matrix of weights, as in decoding.
//!
//! One launch takes a product, the others that read the same rows, a norm before them, and the elementwise operations
//! after each. Two products whose results meet in those operations, such as a gate and what it gates, are one *part*.

use redroc_ops::__fused::{self, MAX_PARTS, MAX_THIN_SIDE, Step, WeightKind};
use redroc_ops::DType;
use smallvec::{SmallVec, smallvec};

use super::chain::{Chain, Place, Role};
use super::{Choice, Launch, Values, elementwise_readers, pending, views};
use crate::Kind;
use crate::graph::{Graph, ValueId, View};
use crate::operation::is_common_float;
use crate::strided::Strided;

/// What products must have in common to share a launch.
#[derive(Clone, PartialEq)]
pub(crate) struct Common<'g> {
    pub x: &'g View,
    pub m: usize,
    pub k: usize,
    pub kind: WeightKind,
    pub row_bytes: usize,
}

/// A pending product that the kernel can run.
struct Candidate<'g> {
    value: ValueId,
    common: Common<'g>,
    weights: View,
    n: usize,
}

/// One or two products, and the program that takes their sums.
pub(crate) struct Part<'g> {
    pub weights: SmallVec<[View; 2]>,
    pub n: usize,
    pub chain: Chain<'g>,
}

pub(crate) struct Products<'g> {
    pub common: Common<'g>,
    pub input: Chain<'g>,
    pub parts: Vec<Part<'g>>,
}

impl<'g> Candidate<'g> {
    fn new(graph: &'g Graph, value: ValueId) -> Option<Self> {
        let computed = graph.computed(value)?;
        let [x, w] = &computed.inputs[..] else { return None };
        match (&computed.kind, &x.shape[..], &computed.shape[..]) {
            (&Kind::QuantizedProduct(format), &[m, k], &[_, n])
                if graph.matvec_limit.allows(m, n.saturating_mul(k)) =>
            {
                let row_bytes = k / format.weights() * format.bytes();
                let common = Common { x: &x.view, m, k, kind: WeightKind::Blocks(format), row_bytes };
                Some(Self { value, common, weights: w.view.clone(), n })
            }
            (Kind::Product { .. }, &[1, m, k], &[_, _, n]) if m <= MAX_THIN_SIDE && n >= m && k.max(n) < 1 << 31 => {
                let dtype = Some(computed.dtype).filter(|&dtype| is_common_float(dtype))?;
                let has_aligned_rows = |view: &View| row_bytes(view, k, n).is_some();
                let weights = views::deepest(&w.view, |view| views::behind_copy(graph, view), has_aligned_rows)?;
                let row_bytes = row_bytes(&weights, k, n)?;
                Some(Self {
                    value,
                    common: Common { x: &x.view, m, k, kind: WeightKind::Dense(dtype), row_bytes },
                    weights,
                    n,
                })
            }
            _ => None,
        }
    }
}

/// The bytes between the columns of a `k`×`n` matrix, if each is dense and starts at a multiple of 16 bytes.
fn row_bytes(weights: &View, k: usize, n: usize) -> Option<usize> {
    let strides = weights.strided.strides_over(&[k, n])?;
    let size = weights.dtype.size();
    let is_aligned = (weights.strided.offset * size).is_multiple_of(16) && (strides[1] * size).is_multiple_of(16);
    (strides[0] == 1 && is_aligned).then_some(strides[1] * size)
}

/// Gives `None` if the kernel cannot run the product.
pub(super) fn choose(graph: &Graph, id: ValueId) -> Option<Choice<'_>> {
    let first = Candidate::new(graph, id)?;
    let common = first.common.clone();

    let mut input = None;
    for chain in [fused_input(graph, &common), loaded_input(graph, &common)].into_iter().flatten() {
        let needed = pending(graph, chain.sources().chain([first.weights.value]));
        if !needed.is_empty() {
            return Some(Choice::Needs(needed));
        }
        let program = chain.program_over(smallvec![common.m, common.k], |_| unreachable!("an input stores nothing"));
        if __fused::Product::can_stage(&program) {
            input = Some(chain);
            break;
        }
    }
    let input = input?;

    let mut candidates = vec![first];
    for &reader in &graph[common.x.value].readers {
        if candidates.iter().all(|candidate| candidate.value != reader)
            && let Some(sibling) = Candidate::new(graph, reader)
            && sibling.common == common
            && !graph.is_pending(sibling.weights.value)
        {
            candidates.push(sibling);
        }
    }

    let mut parts = Vec::<Part>::new();
    while !candidates.is_empty() && parts.len() < MAX_PARTS {
        let part = longest_part(graph, &candidates, &parts);
        candidates.retain(|candidate| !part.chain.given.contains(&candidate.value));
        parts.push(part);
    }
    Some(Choice::Launch(Launch::Products(Products { common, input, parts })))
}

/// The program that computes `x`, if that is worth doing in every workgroup. A norm is, since it would be a launch of
/// its own. Elementwise work alone is better done once, after whatever produces its input.
fn fused_input<'g>(graph: &'g Graph, common: &Common) -> Option<Chain<'g>> {
    if !graph.is_pending(common.x.value) {
        return None;
    }
    let mut chain = Chain::over_axes(graph, &[common.m, common.k]);
    let last = chain.add(common.x, &Role::ProductInput)?;
    let steps = chain.steps();
    let measures_rows = steps.iter().any(|step| matches!(step, Step::Norm { .. } | Step::Reduce { .. }));
    let only_converts = steps.iter().all(|step| !matches!(step, Step::Apply { expr, .. } if !expr.__is_conversion()));
    (last + 1 == steps.len() && (measures_rows || only_converts)).then_some(chain)
}

fn loaded_input<'g>(graph: &'g Graph, common: &Common) -> Option<Chain<'g>> {
    let mut chain = Chain::over_axes(graph, &[common.m, common.k]);
    chain.load(common.x)?;
    Some(chain)
}

/// The part for the first candidate, with as many of the operations after it as are ready to run.
fn longest_part<'g>(graph: &'g Graph, candidates: &[Candidate], earlier: &[Part]) -> Part<'g> {
    let first = &candidates[0];
    let partners: Values = candidates.iter().filter(|other| other.n == first.n).map(|other| other.value).collect();

    // A result that a buffer holds is a good place to stop, since it must be stored in any case.
    let mut roots = SmallVec::<[ValueId; 8]>::new();
    for root in elementwise_readers(graph, first.value) {
        roots.push(root);
        if root != first.value && graph[root].holders > 0 {
            break;
        }
    }

    let is_taken = |id: ValueId| earlier.iter().any(|part| part.chain.new_values().any(|taken| taken == id));
    let ready_chain = |&root: &ValueId| {
        let chain = chain_to(graph, root, first, &partners)?;
        let is_ready = chain.given.contains(&first.value) && pending(graph, chain.sources()).is_empty();
        (is_ready && !chain.new_values().any(is_taken)).then_some(chain)
    };
    let chain = roots.iter().rev().find_map(ready_chain).expect("a product's own result can always be stored");
    let weights_of =
        |id: &ValueId| candidates.iter().find(|other| other.value == *id).map(|other| other.weights.clone());
    Part { weights: chain.given.iter().filter_map(weights_of).collect(), n: first.n, chain }
}

/// The program that computes `root` from the sums of a product and perhaps one of its partners.
fn chain_to<'g>(graph: &'g Graph, root: ValueId, product: &Candidate, partners: &[ValueId]) -> Option<Chain<'g>> {
    let all = Strided::dense(product.common.m * product.n);
    let dtype: DType = graph.computed(root)?.dtype;
    let view = View { value: root, dtype, strided: all.clone() };
    if !graph.is_whole(&view) {
        return None;
    }
    let mut chain = Chain::over_axes(graph, &[product.common.m, product.n]);
    let step = chain.add(&view, &Role::AfterProduct(partners))?;
    chain.store(step, dtype, Place::New(root), all)?;
    chain.store_what_is_wanted(root);
    Some(chain)
}
