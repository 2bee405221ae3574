//! Thins out the files from which the tests of rocBLAS, rocSPARSE and hipBLASLt read their cases.
//!
//! Such a file has a header, and then one *record* for each case: the bytes of the program's `Arguments` struct. There
//! are up to 1.5 million, which take a program minutes to read at each start. So it gets a copy with a random few small
//! records of each *kind*, such as one routine in one type.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufReader, ErrorKind, Read};
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use rand::{Rng, rngs::SmallRng};

/// How many records are kept of each kind.
/// The number caps how many cases of one kind a sample can have, and keeps the copy quick to read.
const RECORDS_PER_KIND: usize = 6;

/// The layout of one library's file.
pub struct Format {
    pub record_bytes: usize,
    /// The header is a pattern as long as a record, between two marks of one length. This is the second mark.
    pub end_of_header: &'static [u8],
    /// The bytes of a record that tell its kind.
    pub kind: &'static [Range<usize>],
    pub is_small: fn(Record) -> bool,
}

/// A record, whose fields are read by their byte offsets.
#[derive(Clone, Copy)]
pub struct Record<'a>(&'a [u8]);

impl Record<'_> {
    pub fn i32_at(self, offset: usize) -> i32 {
        bytemuck::pod_read_unaligned(&self.0[offset..offset + 4])
    }

    pub fn i64_at(self, offset: usize) -> i64 {
        bytemuck::pod_read_unaligned(&self.0[offset..offset + 8])
    }

    /// Whether the C string at an offset is one of these.
    pub fn is_one_of(self, offset: usize, texts: &[&str]) -> bool {
        let string = self.0[offset..].split(|&byte| byte == 0).next().unwrap_or_default();
        texts.iter().any(|text| text.as_bytes() == string)
    }
}

/// A uniform random sample of the records that it has been offered, by reservoir sampling.
#[derive(Default)]
struct Reservoir {
    offered: usize,
    kept: Vec<Vec<u8>>,
}

impl Reservoir {
    fn offer(&mut self, record: &[u8], rng: &mut SmallRng) {
        self.offered += 1;
        let place = rng.random_range(0..self.offered);
        if self.kept.len() < RECORDS_PER_KIND {
            self.kept.push(record.into());
        } else if place < RECORDS_PER_KIND {
            self.kept[place] = record.into();
        }
    }
}

impl Format {
    /// Writes a file with a random few of another's small records of each kind.
    pub fn thin_out(&self, from: &Path, to: &Path, rng: &mut SmallRng) -> Result<()> {
        let file = File::open(from).with_context(|| format!("cannot open {}", from.display()))?;
        let mut reader = BufReader::with_capacity(1 << 20, file);
        let mut data = vec![0; self.record_bytes + 2 * self.end_of_header.len()];
        reader.read_exact(&mut data)?;
        ensure!(data.ends_with(self.end_of_header), "{} has records of another size than is known", from.display());

        let mut by_kind = BTreeMap::<Vec<u8>, Reservoir>::new();
        let mut record = vec![0; self.record_bytes];
        loop {
            match reader.read_exact(&mut record) {
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => break,
                outcome => outcome?,
            }
            if (self.is_small)(Record(&record)) {
                let fields: Vec<&[u8]> = self.kind.iter().map(|field| &record[field.clone()]).collect();
                by_kind.entry(fields.concat()).or_default().offer(&record, rng);
            }
        }
        for record in by_kind.into_values().flat_map(|reservoir| reservoir.kept) {
            data.extend(record);
        }
        Ok(std::fs::write(to, data)?)
    }
}
