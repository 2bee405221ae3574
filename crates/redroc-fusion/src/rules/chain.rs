//! Turns a value, and the pending work behind it, into a program for a fused kernel.
//!
//! A [`Chain`] goes over a fixed number of elements. [`Chain::add`] gives the step that has a view's elements. If the
//! view's value is pending and its operation can be a step, that operation is *absorbed*, and its own inputs are added
//! in turn. Otherwise the value is loaded, and so must be stored first.
//!
//! An absorbed value may be wanted elsewhere too. If the chain computes each of its elements once, it can
//! [store](Chain::store_what_is_wanted) it as well. Otherwise the value stays pending, to be computed if it is asked
//! for.

use std::sync::LazyLock;

use redroc::hip::DeviceAddress;
use redroc_ops::__fused::{Access, MAX_AXES, MAX_CONSTANTS, MAX_TENSORS, Program, Register, Step};
use redroc_ops::{DType, Expr, Pairing, Reduction};
use smallvec::SmallVec;

use super::{Values, views};
use crate::Kind;
use crate::graph::{Computed, Graph, Input, ValueId, View};
use crate::operation::is_common_float;
use crate::strided::{Cuts, PerAxis, Strided};

/// Up to this many elements, a launch takes longer than the work does. So work may be repeated, or be done without
/// vector accesses, to save a launch.
pub(super) const SMALL: usize = 1 << 16;
/// The longest row that one workgroup measures. The operations' own kernels share a longer one among several.
const MAX_MEASURED_ROW: usize = 8192;
/// These bound the time that compiling a program takes. A step along rows runs all earlier steps once more.
const MAX_STEPS: usize = 32;
const MAX_ROW_STEPS: usize = 3;
/// The rest of a program's tensors are for its stores.
const MAX_LOADS: usize = 7;
/// The most views that are tried. A chain that meets a limit goes back and tries less, which could take long.
const MAX_VISITS: usize = 200;

/// Most chains have no more steps than this, so their lists never have to grow.
const USUAL_LEN: usize = 8;

static ZERO: LazyLock<Expr> = LazyLock::new(|| 0.into());

/// What a chain is for, which decides what it may absorb.
pub(super) enum Role<'a> {
    /// A program of its own.
    Job,
    /// The rows that a product multiplies. Every workgroup runs it, and none stores.
    ProductInput,
    /// What follows a product. The kernel gives it the sums of up to two of these products.
    AfterProduct(&'a [ValueId]),
    /// What follows a convolution. The kernel gives it the elements of this value, which have this type.
    AfterConvolution(ValueId, DType),
    /// A reduction of many long rows. It computes its input, and stores none of that.
    LongReduction,
    /// The scores of attention, from the dot products of this one.
    Scores(ValueId),
}

/// The memory of one of a program's tensors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    /// A value that is read. It must be stored.
    Source(ValueId),
    /// A value that the program stores, in new memory.
    New(ValueId),
    /// Wherever the launch's own result goes.
    Target,
}

struct Tensor {
    place: Place,
    size: usize,
    strided: Strided,
}

/// A pending value that the chain computes.
struct Absorbed {
    view: View,
    step: usize,
    /// Whether it is an operation's result, of which the chain has each element once and in order.
    is_storable: bool,
}

/// How far a chain has got, to go back to.
#[derive(Clone)]
struct Shape {
    cuts: Cuts,
    /// The length of the last axis, once a step works along rows.
    row_len: Option<usize>,
    row_steps: usize,
    constants: usize,
}

pub(crate) struct Chain<'g> {
    graph: &'g Graph,
    len: usize,
    shape: Shape,
    /// Whether the axes are given, so that no tensor may cut them further.
    has_fixed_axes: bool,
    steps: Vec<Step<'g>>,
    tensors: Vec<Tensor>,
    absorbed: Vec<Absorbed>,
    /// The products whose sums the program is given, in order.
    pub given: Values,
    visits: usize,
}

impl<'g> Chain<'g> {
    /// A chain whose axes are whatever its tensors need.
    pub(super) fn new(graph: &'g Graph, len: usize) -> Self {
        Self {
            graph,
            len,
            shape: Shape { cuts: Cuts::new(len), row_len: None, row_steps: 0, constants: 0 },
            has_fixed_axes: false,
            steps: Vec::with_capacity(USUAL_LEN),
            tensors: Vec::with_capacity(USUAL_LEN),
            absorbed: Vec::with_capacity(USUAL_LEN),
            given: Values::new(),
            visits: 0,
        }
    }

    /// A chain over a given shape.
    pub(super) fn over_axes(graph: &'g Graph, shape: &[usize]) -> Self {
        let mut chain = Self::new(graph, shape.iter().product());
        for axis in 1..shape.len() {
            chain.shape.cuts.add(shape[axis..].iter().product());
        }
        chain.shape.row_len = shape.last().copied();
        chain.has_fixed_axes = true;
        chain
    }

    /// The step that has a view's elements, or `None` if the chain has no room for one.
    pub(super) fn add(&mut self, view: &View, role: &Role) -> Option<usize> {
        self.add_at(view, role, 0)
    }

    fn add_at(&mut self, view: &View, role: &Role, depth: usize) -> Option<usize> {
        if let Some(known) = self.absorbed.iter().find(|absorbed| absorbed.view == *view) {
            return Some(known.step);
        }
        self.visits += 1;
        if !self.graph.is_pending(view.value) || self.steps.len() + depth >= MAX_STEPS || self.visits > MAX_VISITS {
            return self.load(view);
        }

        let shape = self.shape.clone();
        let counts = [self.steps.len(), self.tensors.len(), self.absorbed.len(), self.given.len()];
        self.absorb(view, role, depth).or_else(|| {
            let [steps, tensors, absorbed, given] = counts;
            self.shape = shape;
            self.steps.truncate(steps);
            self.tensors.truncate(tensors);
            self.absorbed.truncate(absorbed);
            self.given.truncate(given);
            self.load(view)
        })
    }

    /// The step that reads a view from memory.
    pub(super) fn load(&mut self, view: &View) -> Option<usize> {
        let place = Place::Source(view.value);
        let size = view.dtype.size();
        let is_same = |tensor: &Tensor| tensor.place == place && tensor.size == size && tensor.strided == view.strided;
        let loads_it = |step: &Step| matches!(*step, Step::Load { tensor, .. } if is_same(&self.tensors[tensor]));
        if let Some(step) = self.steps.iter().position(loads_it) {
            return Some(step);
        }
        let tensor = self.add_tensor(place, size, view.strided.clone())?;
        Some(self.push(Step::Load { tensor, dtype: view.dtype }))
    }

    fn add_tensor(&mut self, place: Place, size: usize, strided: Strided) -> Option<usize> {
        let limit = if matches!(place, Place::Source(_)) { MAX_LOADS } else { MAX_TENSORS };
        if self.tensors.len() >= limit {
            return None;
        }
        if !strided.is_contiguous() {
            self.cut(|cuts| cuts.add_those_of(&strided))?;
        }
        self.tensors.push(Tensor { place, size, strided });
        Some(self.tensors.len() - 1)
    }

    /// Adds cuts, unless that makes too many axes or cuts a row in two.
    fn cut(&mut self, add: impl FnOnce(&mut Cuts) -> Option<()>) -> Option<()> {
        let mut cuts = self.shape.cuts.clone();
        add(&mut cuts)?;
        let most = if self.has_fixed_axes { self.shape.cuts.sizes().len() } else { MAX_AXES - 1 };
        let cuts_a_row = cuts.sizes().first().zip(self.shape.row_len).is_some_and(|(&size, row_len)| size < row_len);
        (cuts.sizes().len() <= most && !cuts_a_row).then(|| self.shape.cuts = cuts)
    }

    fn push(&mut self, step: Step<'g>) -> usize {
        self.steps.push(step);
        self.steps.len() - 1
    }

    /// The step that computes a view of a pending value. After `None`, the chain must be taken back.
    fn absorb(&mut self, view: &View, role: &Role, depth: usize) -> Option<usize> {
        let graph = self.graph;
        // The scores grow with every token, and must keep one program as they do.
        let is_small = self.len <= SMALL && !matches!(role, Role::Scores(_));
        // What a convolution's channels share, such as the root of a variance, costs it little to compute again.
        let may_repeat_work = is_small || matches!(role, Role::AfterConvolution(..));

        if let Role::AfterConvolution(result, dtype) = *role
            && view.value == result
        {
            return (graph.is_whole(view) && view.dtype == dtype).then(|| {
                self.given.push(result);
                let step = self.push(Step::Given { number: 0, dtype });
                self.absorbed.push(Absorbed { view: view.clone(), step, is_storable: true });
                step
            });
        }
        let Some(computed) = graph.computed(view.value) else {
            let source = views::behind_copy(graph, view).filter(|source| is_small || source.strided.is_local())?;
            // What is behind a product's own input counts as that input.
            let step = self.add_at(&source, role, depth)?;
            self.absorbed.push(Absorbed { view: view.clone(), step, is_storable: false });
            return Some(step);
        };

        let is_whole = graph.is_whole(view);
        let must_be_stored =
            matches!(role, Role::ProductInput) && depth > 0 && is_whole && graph[view.value].holders > 0;
        if computed.dtype.size() != view.dtype.size() || must_be_stored {
            return None;
        }
        let step = match computed.kind {
            Kind::Zeros => self.apply(&ZERO, computed, view, role, depth),
            Kind::Map(ref expr)
                if is_whole || may_repeat_work || computed.inputs.is_empty() || expr.__is_conversion() =>
            {
                self.apply(expr, computed, view, role, depth)
            }
            Kind::Product { .. } | Kind::QuantizedProduct(_) if is_whole => self.give(view.value, computed.dtype, role),
            Kind::Reduce(reduction) if depth == 0 && matches!(role, Role::LongReduction) => {
                self.reduce(computed, reduction, view, role, depth)
            }
            _ if !is_small || !is_common_float(computed.inputs[0].view.dtype) => None,
            _ if !matches!(role, Role::Job | Role::ProductInput) => None,
            Kind::Norm { epsilon } if is_whole => self.norm(computed, epsilon, role, depth),
            Kind::Rotate(pairing) if is_whole && matches!(role, Role::Job) => self.rotate(computed, pairing, depth),
            Kind::Reduce(reduction) => self.reduce(computed, reduction, view, role, depth),
            _ => None,
        }?;

        self.absorbed.push(Absorbed { view: view.clone(), step, is_storable: is_whole });
        Some(step)
    }

    fn register(&mut self, view: &View, role: &Role, depth: usize) -> Option<Register> {
        Some(Register { step: self.add_at(view, role, depth + 1)?, dtype: view.dtype })
    }

    fn use_constants(&mut self, count: usize) -> Option<()> {
        self.shape.constants += count;
        (self.shape.constants <= MAX_CONSTANTS).then_some(())
    }

    fn apply(&mut self, expr: &'g Expr, computed: &Computed, view: &View, role: &Role, depth: usize) -> Option<usize> {
        self.use_constants(expr.__constant_count())?;
        let is_whole = self.graph.is_whole(view);
        let mut inputs = SmallVec::new();
        for Input { view: input, .. } in &computed.inputs {
            let strided = if is_whole { input.strided.clone() } else { view.strided.through(&input.strided)? };
            if !is_whole && self.len > SMALL && !strided.is_local() {
                return None;
            }
            inputs.push(self.register(&View { strided, ..*input }, role, depth)?);
        }
        Some(self.push(Step::Apply { expr, inputs, dtype: computed.dtype }))
    }

    fn give(&mut self, product: ValueId, dtype: DType, role: &Role) -> Option<usize> {
        let is_offered = match role {
            Role::AfterProduct(products) => products.contains(&product) && self.given.len() < 2,
            Role::Scores(dots) => *dots == product,
            _ => false,
        };
        if !is_offered {
            return None;
        }
        self.given.push(product);
        Some(self.push(Step::Given { number: self.given.len() - 1, dtype }))
    }

    /// Makes the last axis `row_len` long, for one more step that works along rows.
    fn begin_row_step(&mut self, row_len: usize) -> Option<()> {
        self.shape.row_steps += 1;
        if *self.shape.row_len.get_or_insert(row_len) != row_len || self.shape.row_steps > MAX_ROW_STEPS || row_len == 1
        {
            return None;
        }
        self.cut(|cuts| cuts.add(row_len))
    }

    fn norm(&mut self, norm: &Computed, epsilon: f64, role: &Role, depth: usize) -> Option<usize> {
        let row_len = Some(norm.shape[1]).filter(|&len| len <= MAX_MEASURED_ROW)?;
        self.begin_row_step(row_len)?;
        self.use_constants(2)?;
        let x = self.register(&norm.inputs[0].view, role, depth)?;
        let mut parameter = |input: &Input| {
            let strided = input.view.strided.repeat_rows(row_len, norm.shape[0])?;
            self.add_at(&View { strided, ..input.view }, role, depth + 1)
        };
        let weight = parameter(&norm.inputs[1])?;
        let bias = match norm.inputs.get(2) {
            Some(bias) => Some(parameter(bias)?),
            None => None,
        };
        Some(self.push(Step::Norm { x, weight, bias, epsilon }))
    }

    fn rotate(&mut self, rotation: &Computed, pairing: Pairing, depth: usize) -> Option<usize> {
        self.begin_row_step(*rotation.shape.last()?)?;
        self.use_constants(1)?;
        let x = self.register(&rotation.inputs[0].view, &Role::Job, depth)?;
        // A table gets the rotation's shape, though only the first half of each row is read.
        let mut table = |input: &Input| {
            let strided = Strided::with_shape(input.view.strided.offset, &rotation.shape, &input.strides());
            self.add_tensor(Place::Source(input.view.value), input.view.dtype.size(), strided)
        };
        let cos = table(&rotation.inputs[1])?;
        let sin = table(&rotation.inputs[2])?;
        Some(self.push(Step::Rotate { x, pairing, cos, sin }))
    }

    /// A reduction is absorbed if its reader spreads each result back over the row that it came from.
    fn reduce(
        &mut self,
        computed: &Computed,
        reduction: Reduction,
        view: &View,
        role: &Role,
        depth: usize,
    ) -> Option<usize> {
        let input = &computed.inputs[0].view;
        let rows: usize = computed.shape.iter().product();
        let row_len = self.len / rows;
        let is_spread_back = input.strided.len() == self.len && view.strided == spread_over_rows(rows, row_len);
        let is_supported = matches!(reduction, Reduction::Sum | Reduction::Min | Reduction::Max);
        let is_too_long = row_len > MAX_MEASURED_ROW && !matches!(role, Role::LongReduction);
        if !is_spread_back || !is_supported || is_too_long {
            return None;
        }
        self.begin_row_step(row_len)?;
        let x = self.register(input, role, depth)?;
        Some(self.push(Step::Reduce { reduction, x }))
    }

    /// Stores a step's results. Gives `None` if the chain has no room for that.
    pub(super) fn store(&mut self, step: usize, dtype: DType, place: Place, strided: Strided) -> Option<()> {
        let tensor = self.add_tensor(place, dtype.size(), strided)?;
        self.push(Step::Store { tensor, from: Register { step, dtype } });
        Some(())
    }

    /// Also stores the absorbed values that a buffer holds, or that other pending work reads. `root` is the value that
    /// the chain is for.
    pub(super) fn store_what_is_wanted(&mut self, root: ValueId) {
        for index in 0..self.absorbed.len() {
            let Absorbed { view: View { value, dtype, .. }, step, is_storable } = self.absorbed[index];
            let is_outside = |&reader: &ValueId| reader != root && !self.absorbs(reader);
            let is_wanted = self.graph[value].holders > 0 || self.graph[value].readers.iter().any(is_outside);
            if is_storable && is_wanted && value != root && !self.new_values().any(|stored| stored == value) {
                // A value that there is no room for stays pending.
                self.store(step, dtype, Place::New(value), Strided::dense(self.len));
            }
        }
    }

    pub(super) fn absorbs(&self, id: ValueId) -> bool {
        self.absorbed.iter().any(|absorbed| absorbed.view.value == id)
    }

    /// The pending values that it computes or sees through, perhaps with repeats.
    pub fn absorbed(&self) -> impl Iterator<Item = ValueId> {
        self.absorbed.iter().map(|absorbed| absorbed.view.value)
    }

    /// The number of elements.
    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn steps(&self) -> &[Step<'g>] {
        &self.steps
    }

    pub(super) fn cuts(&self) -> &Cuts {
        &self.shape.cuts
    }

    /// How many of its loads change along a row.
    pub(super) fn streamed_loads(&self) -> usize {
        let is_streamed = |tensor: &&Tensor| tensor.strided.axes().last().is_some_and(|axis| axis.stride != 0);
        self.tensors.iter().filter(|tensor| matches!(tensor.place, Place::Source(_))).filter(is_streamed).count()
    }

    /// Whether neighbouring threads would share the cache lines of each tensor.
    pub(super) fn reads_rows_in_order(&self) -> bool {
        self.tensors.iter().all(|tensor| tensor.strided.is_local())
    }

    /// The values that it loads.
    pub(super) fn sources(&self) -> impl Iterator<Item = ValueId> {
        self.tensors.iter().filter_map(|tensor| if let Place::Source(id) = tensor.place { Some(id) } else { None })
    }

    /// The values that it stores in new memory.
    pub fn new_values(&self) -> impl Iterator<Item = ValueId> {
        self.tensors.iter().filter_map(|tensor| if let Place::New(id) = tensor.place { Some(id) } else { None })
    }

    /// The program over the fewest axes. `written` gives the start of each place that is not a source.
    pub fn program(&self, written: impl Fn(Place) -> DeviceAddress) -> Program<'g> {
        self.program_over(self.shape.cuts.shape(), written)
    }

    /// The program over a shape, which must have all the chain's cuts.
    pub fn program_over(&self, shape: PerAxis, written: impl Fn(Place) -> DeviceAddress) -> Program<'g> {
        let access = |tensor: &Tensor| {
            let start =
                if let Place::Source(id) = tensor.place { self.graph.address(id) } else { written(tensor.place) };
            let mut strides = [0; MAX_AXES];
            let own_strides = tensor.strided.strides_over(&shape).expect("the shape has the tensor's cuts");
            for (slot, stride) in strides.iter_mut().zip(own_strides) {
                *slot = stride as isize;
            }
            Access { address: DeviceAddress(start.0 + tensor.strided.offset * tensor.size), strides }
        };
        Program { tensors: self.tensors.iter().map(access).collect(), steps: self.steps.clone(), shape }
    }
}

/// Element `i` at every column of row `i`.
pub(super) fn spread_over_rows(rows: usize, row_len: usize) -> Strided {
    Strided::with_shape(0, &[rows, row_len], &[1, 0])
}
