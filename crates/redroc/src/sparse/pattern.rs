//! A matrix's structure on the host: validating it, sorting it, and finding entries in it.

use std::borrow::Cow;

use super::format::{Form, Kind};
use super::{Index, Scalar, check};
use crate::{Error, Result};

/// Indices that are within the matrix, and offsets that divide them into lines.
pub(super) struct Pattern<'a, I: Index> {
    pub form: Form,
    pub outer: Cow<'a, [I]>,
    pub inner: Cow<'a, [I]>,
}

impl<'a, I: Index> Pattern<'a, I> {
    /// Checks all but the order of the entries.
    pub fn bounded(form: Form, outer: &'a [I], inner: &'a [I], values: usize) -> Result<Self> {
        let (lines, line_len) = form.lines();
        let (line, across) = form.names();
        check::length("outer", outer.len(), form.outer_len(inner.len()))?;
        check::length("values", values, form.values_len::<I>(inner.len())?)?;
        if form.kind == Kind::Coo {
            check_indices(outer, line, lines)?;
        } else {
            check_offsets(outer, line, inner.len())?;
        }
        check_indices(inner, across, line_len)?;
        Ok(Self { form, outer: outer.into(), inner: inner.into() })
    }

    /// Each entry's line, and its place across the line.
    pub fn entries(&self) -> impl Iterator<Item = (usize, usize)> {
        let mut line = 0;
        self.inner.iter().enumerate().map(move |(position, index)| {
            if self.form.kind == Kind::Coo {
                return (self.outer[position].get(), index.get());
            }
            while self.outer[line + 1].get() <= position {
                line += 1;
            }
            (line, index.get())
        })
    }

    /// Checks that the entries ascend. Most of rocSPARSE's kernels assume that without looking.
    pub fn check_order(&self) -> Result<()> {
        let (line, across) = self.form.names();
        let pairs = (1usize..).zip(self.entries().zip(self.entries().skip(1)));
        let Some((position, (before, entry))) = pairs.into_iter().find(|(_, (before, entry))| before >= entry) else {
            return Ok(());
        };
        let place = |(i, j)| format!("{line} {i}, {across} {j}");
        let fault = match before == entry {
            true => "is a duplicate of the one before it".into(),
            false => format!("is unsorted: it follows {}", place(before)),
        };
        Err(Error::invalid(format!(
            "the entry at position {position} ({}) {fault}. `from_unsorted_host` and `from_unsorted_device` sort \
             entries and sum duplicates",
            place(entry)
        )))
    }

    /// The same matrix with its entries in order. Duplicates are summed in the order given.
    pub fn sorted<T: Scalar>(&self, values: &[T]) -> (Pattern<'static, I>, Vec<T>) {
        let area = self.form.block() * self.form.block();
        let mut entries: Vec<_> = self.entries().zip(values.chunks(area)).collect();
        entries.sort_by_key(|&(place, _)| place);

        let mut places = Vec::with_capacity(entries.len());
        let mut sums = Vec::<T>::with_capacity(values.len());
        for (place, block) in entries {
            if places.last() == Some(&place) {
                let last = sums.len() - area;
                sums[last..].iter_mut().zip(block).for_each(|(sum, &value)| *sum = *sum + value);
            } else {
                places.push(place);
                sums.extend(block);
            }
        }
        (Pattern::from_entries(self.form, &places), sums)
    }

    /// From entries that ascend, and that lie within the matrix.
    pub fn from_entries(form: Form, entries: &[(usize, usize)]) -> Self {
        let outer = if form.kind == Kind::Coo {
            entries.iter().map(|entry| I::of(entry.0)).collect()
        } else {
            let mut position = 0;
            let start = |line| {
                position += entries[position..].iter().take_while(|entry| entry.0 < line).count();
                I::of(position)
            };
            (0..=form.lines().0).map(start).collect()
        };
        Self { form, outer, inner: entries.iter().map(|entry| I::of(entry.1)).collect() }
    }

    /// The position of each diagonal entry of a square, sorted matrix, which must store them all.
    pub fn diagonal(&self) -> Result<Vec<I>> {
        let mut positions = Vec::new();
        for (position, (row, col)) in self.entries().enumerate() {
            if row == col && row == positions.len() {
                positions.push(I::of(position));
            }
        }
        if positions.len() < self.form.rows {
            return Err(check::bad_pivot(positions.len(), "missing: the matrix stores no diagonal entry there"));
        }
        Ok(positions)
    }
}

fn check_indices<I: Index>(indices: &[I], name: &str, count: usize) -> Result<()> {
    let Some(position) = indices.iter().position(|&index| !(0..count as i64).contains(&index.into())) else {
        return Ok(());
    };
    Err(Error::invalid(format!(
        "the {name} index at position {position} is {}, but there are {count} {name}s, counted from 0",
        indices[position]
    )))
}

fn check_offsets<I: Index>(offsets: &[I], name: &str, entries: usize) -> Result<()> {
    let mut before = 0;
    for (position, &offset) in offsets.iter().enumerate() {
        let offset: i64 = offset.into();
        let fault = if position == 0 && offset != 0 {
            "the first must be 0".into()
        } else if offset < before {
            format!("offsets must not decrease, and the one before it is {before}")
        } else if offset > entries as i64 || (position == offsets.len() - 1 && offset != entries as i64) {
            format!("offsets must end at the number of indices, {entries}")
        } else {
            before = offset;
            continue;
        };
        return Err(Error::invalid(format!("the {name} offset at position {position} is {offset}, but {fault}")));
    }
    Ok(())
}
