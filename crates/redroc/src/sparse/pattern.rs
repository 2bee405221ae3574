//! A sparse matrix's structure on the host: validating it, sorting it, and finding entries in it.
//!
//! rocSPARSE trusts the indices that it is given, so every matrix from a user passes through a [`Pattern`] first.
//! Sorting is done here too, because AMD's changelog has rocSPARSE's `csrsort` and `coosort` writing past their
//! workspace.
//!
//! An entry's *position* is its index in the `inner` array. Its *coordinates* are its major and its minor index:
//! `(column, row)` in CSC, and `(row, column)` in every other format.

use std::borrow::Cow;

use super::geometry::{FormatKind, Geometry};
use super::{Index, Scalar, check};
use crate::{Error, Result};

/// An entry's major and minor index. Entries are sorted if these ascend.
pub(super) type Coordinates = (usize, usize);

/// The two index arrays of a matrix. Every index and offset is in bounds, but the entries may be unsorted.
pub(super) struct Pattern<'a, I: Index> {
    pub geometry: Geometry,
    /// In COO, each entry's major index. Otherwise the position at which each major index starts, and then the end.
    pub outer: Cow<'a, [I]>,
    /// Each entry's minor index.
    pub inner: Cow<'a, [I]>,
}

impl<'a, I: Index> Pattern<'a, I> {
    /// Checks the arrays' lengths, the offsets and the range of every index, but not the order of the entries.
    pub fn in_bounds(geometry: Geometry, outer: &'a [I], inner: &'a [I], values_len: usize) -> Result<Self> {
        let entries = inner.len();
        check::length("outer", outer.len(), geometry.outer_len(entries))?;
        check::length("values", values_len, geometry.values_len::<I>(entries)?)?;

        let (major_name, minor_name) = geometry.axis_names();
        if geometry.kind == FormatKind::Coo {
            check_indices(outer, major_name, geometry.major_len())?;
        } else {
            check_offsets(outer, major_name, entries)?;
        }
        check_indices(inner, minor_name, geometry.minor_len())?;
        Ok(Self { geometry, outer: outer.into(), inner: inner.into() })
    }

    /// Builds the arrays from coordinates that ascend, and that lie within the matrix.
    pub fn from_coordinates(geometry: Geometry, coordinates: &[Coordinates]) -> Self {
        let outer = if geometry.kind == FormatKind::Coo {
            coordinates.iter().map(|&(major, _)| I::cast_from_usize(major)).collect()
        } else {
            compress_major_indices(coordinates, geometry.major_len()).into()
        };
        let inner = coordinates.iter().map(|&(_, minor)| I::cast_from_usize(minor)).collect();
        Self { geometry, outer, inner }
    }

    /// The coordinates of each entry, in the order in which they are stored.
    pub fn coordinates(&self) -> impl Iterator<Item = Coordinates> {
        let mut major = 0;
        self.inner.iter().enumerate().map(move |(position, minor)| {
            if self.geometry.kind == FormatKind::Coo {
                return (self.outer[position].cast_to_usize(), minor.cast_to_usize());
            }
            // Moves on to the major index whose range of positions has this entry, past any that have no entries.
            while self.outer[major + 1].cast_to_usize() <= position {
                major += 1;
            }
            (major, minor.cast_to_usize())
        })
    }

    /// Checks that the entries strictly ascend. Most of rocSPARSE's kernels assume that without looking.
    pub fn check_sorted(&self) -> Result<()> {
        let mut previous = None;
        for (position, entry) in self.coordinates().enumerate() {
            if let Some(previous) = previous
                && previous >= entry
            {
                return Err(self.unsorted_error(position, previous, entry));
            }
            previous = Some(entry);
        }
        Ok(())
    }

    /// The error for the `entry` at `position`, which does not come after the `previous` one.
    #[cold]
    fn unsorted_error(&self, position: usize, previous: Coordinates, entry: Coordinates) -> Error {
        let (major_name, minor_name) = self.geometry.axis_names();
        let place = |(major, minor)| format!("{major_name} {major}, {minor_name} {minor}");
        let fault = if previous == entry {
            "is a duplicate of the one before it".into()
        } else {
            format!("is unsorted: it follows {}", place(previous))
        };
        Error::invalid(format!(
            "the entry at position {position} ({}) {fault}. `from_unsorted_host` and `from_unsorted_device` sort \
             entries and sum duplicates",
            place(entry)
        ))
    }

    /// The pattern and the values of the same matrix, with its entries sorted and its duplicates summed.
    pub fn sort_and_sum<T: Scalar>(&self, values: &[T]) -> (Pattern<'static, I>, Vec<T>) {
        // An entry is one value, except in BSR, where it is a whole block.
        let values_per_entry = self.geometry.values_per_entry();
        let mut entries: Vec<_> = self.coordinates().zip(values.chunks(values_per_entry)).collect();
        // The sort is stable, so duplicates are summed in the order in which they were given.
        entries.sort_by_key(|&(coordinates, _)| coordinates);

        let mut distinct = Vec::with_capacity(entries.len());
        let mut sums = Vec::<T>::with_capacity(values.len());
        for (coordinates, entry_values) in entries {
            if distinct.last() == Some(&coordinates) {
                let last_entry = sums.len() - values_per_entry;
                for (sum, &value) in sums[last_entry..].iter_mut().zip(entry_values) {
                    *sum = *sum + value;
                }
            } else {
                distinct.push(coordinates);
                sums.extend(entry_values);
            }
        }
        (Pattern::from_coordinates(self.geometry, &distinct), sums)
    }

    /// The position of each diagonal entry of a square, sorted matrix. A missing one is a `Singular` error.
    pub fn diagonal_positions(&self) -> Result<Vec<I>> {
        let mut positions = Vec::new();
        for (position, (row, col)) in self.coordinates().enumerate() {
            // The list stops growing at the first row that has no diagonal entry, so its length names that row.
            if row == col && row == positions.len() {
                positions.push(I::cast_from_usize(position));
            }
        }
        if positions.len() < self.geometry.rows {
            return Err(check::bad_pivot(positions.len(), "missing: the matrix stores no diagonal entry there"));
        }
        Ok(positions)
    }
}

/// The offsets of a compressed format: for each major index up to `major_len`, the number of entries before it.
fn compress_major_indices<I: Index>(sorted: &[Coordinates], major_len: usize) -> Vec<I> {
    let mut offsets = Vec::with_capacity(major_len + 1);
    let mut position = 0;
    for major in 0..=major_len {
        position += sorted[position..].iter().take_while(|&&(entry_major, _)| entry_major < major).count();
        offsets.push(I::cast_from_usize(position));
    }
    offsets
}

/// Checks that every index is below `count` and not negative. `name` is what one counts, such as "row".
fn check_indices<I: Index>(indices: &[I], name: &str, count: usize) -> Result<()> {
    let valid = 0..count as i64;
    for (position, &index) in indices.iter().enumerate() {
        if !valid.contains(&index.into()) {
            return Err(Error::invalid(format!(
                "the {name} index at position {position} is {index}, but there are {count} {name}s, counted from 0"
            )));
        }
    }
    Ok(())
}

/// Checks that the offsets start at 0, never decrease, and end at the number of `entries`.
fn check_offsets<I: Index>(offsets: &[I], name: &str, entries: usize) -> Result<()> {
    let end = entries as i64;
    let mut previous = 0;
    for (position, &offset) in offsets.iter().enumerate() {
        let offset: i64 = offset.into();
        let refuse = |fault: &str| {
            Err(Error::invalid(format!("the {name} offset at position {position} is {offset}, but {fault}")))
        };

        if position == 0 && offset != 0 {
            return refuse("the first must be 0");
        }
        if offset < previous {
            return refuse(&format!("offsets must not decrease, and the one before it is {previous}"));
        }
        let is_last = position == offsets.len() - 1;
        if offset > end || (is_last && offset != end) {
            return refuse(&format!("offsets must end at the number of indices, {entries}"));
        }
        previous = offset;
    }
    Ok(())
}
