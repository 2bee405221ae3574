//! Prints a line for each of `candle-bench`'s measurements, and joins two runs' lines into a table that compares them.
//!
//! Beside its figure, a line has samples of the tensor that was computed. So the table also shows
//! whether the two runs computed the same thing.

use candle_core::{DType, Device, Error, Result, Tensor, bail};

/// How many of a result's elements are printed.
/// The number is arbitrary.
const SAMPLES: usize = 64;

/// Prints a name, a figure, its unit, and evenly spread elements of the result, with tabs between.
pub fn print(name: &str, figure: f64, unit: &str, result: &Tensor) -> Result<()> {
    let elements = result.flatten_all()?;
    let len = elements.elem_count();
    let count = len.min(SAMPLES);
    // The first and the last element are among the samples.
    let positions = (0..count).map(|sample| (sample * (len - 1) / (count - 1).max(1)) as u32);
    let picked = elements.index_select(&Tensor::from_iter(positions, elements.device())?, 0)?;

    let values = picked.to_device(&Device::Cpu)?.to_dtype(DType::F32)?.to_vec1::<f32>()?;
    let samples: Vec<String> = values.iter().map(|value| format!("{value:.5e}")).collect();
    println!("{name}\t{figure:.5e}\t{unit}\t{}", samples.join(","));
    Ok(())
}

/// Like [`print()`], with no samples.
pub fn print_figure(name: &str, figure: f64, unit: &str) {
    println!("{name}\t{figure:.5e}\t{unit}\t");
}

pub fn print_memory(name: &str, bytes: usize) {
    print_figure(name, bytes as f64 / f64::from(1 << 20), "MiB");
}

/// One line that [`print()`] wrote.
struct Record {
    name: String,
    figure: f64,
    unit: String,
    samples: Vec<f64>,
}

impl Record {
    fn parse(line: &str) -> Option<Self> {
        let [name, figure, unit, samples] = Vec::from_iter(line.split('\t'))[..] else { return None };
        let samples = samples.split_terminator(',').map(|sample| sample.parse().ok()).collect::<Option<_>>()?;
        Some(Self { name: name.into(), figure: figure.parse().ok()?, unit: unit.into(), samples })
    }

    fn read_all(path: &str) -> Result<Vec<Self>> {
        let text = std::fs::read_to_string(path).map_err(|error| Error::msg(format!("{path}: {error}")))?;
        let parse = |line| Self::parse(line).ok_or_else(|| Error::msg(format!("{path}: {line:?} is no measurement")));
        text.lines().map(parse).collect()
    }

    /// The Euclidean distance between the two records' samples, relative to the length of `other`'s.
    fn distance(&self, other: &Self) -> f64 {
        let squared_distance: f64 = self.samples.iter().zip(&other.samples).map(|(a, b)| (a - b).powi(2)).sum();
        let squared_length: f64 = other.samples.iter().map(|b| b * b).sum();
        (squared_distance / squared_length).sqrt()
    }
}

/// Prints a Markdown table of what both files measured.
pub fn join(ours: &str, theirs: &str) -> Result<()> {
    let ours = Record::read_all(ours)?;
    let theirs = Record::read_all(theirs)?;
    let mut pairs = Vec::new();
    for our in &ours {
        if let Some(their) = theirs.iter().find(|their| their.name == our.name) {
            pairs.push((our, their));
        }
    }
    if pairs.is_empty() {
        bail!("the two files have no measurement in common");
    }

    println!("| | unit | ours | theirs | ratio | results differ by |\n| --- | --- | --- | --- | --- | --- |");
    for (our, their) in &pairs {
        let Record { name, unit, .. } = our;
        let ratio = our.figure / their.figure;
        // The sides of llama.cpp and PyTorch give no samples.
        let distance = if their.samples.is_empty() { String::new() } else { format!("{:.1e}", our.distance(their)) };
        println!("| {name} | {unit} | {:.0} | {:.0} | {ratio:.2} | {distance} |", our.figure, their.figure);
    }

    let groups: [(&str, &[&str]); 4] = [
        ("kernels", &["kernel/"]),
        ("cases of decoding", &["/decoding/"]),
        ("prompts", &["/prompt/"]),
        ("networks", &["network/", "training/"]),
    ];
    for (group, parts_of_names) in groups {
        let is_member = |name: &str| parts_of_names.iter().any(|part| name.contains(part));
        let members = Vec::from_iter(pairs.iter().filter(|(our, _)| is_member(&our.name)));
        let Some((Record { unit, .. }, _)) = members.first() else { continue };
        let our_mean = geometric_mean(&Vec::from_iter(members.iter().map(|(our, _)| our.figure)));
        let their_mean = geometric_mean(&Vec::from_iter(members.iter().map(|(_, their)| their.figure)));
        let ratio = our_mean / their_mean;
        let count = members.len();
        println!("| geometric mean of {count} {group} | {unit} | {our_mean:.0} | {their_mean:.0} | {ratio:.2} | |");
    }
    Ok(())
}

fn geometric_mean(figures: &[f64]) -> f64 {
    let sum_of_logarithms: f64 = figures.iter().map(|figure| figure.ln()).sum();
    (sum_of_logarithms / figures.len() as f64).exp()
}
