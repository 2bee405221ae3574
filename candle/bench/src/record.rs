//! The lines that a run prints, and the table that compares two runs.

use candle_core::{DType, Error, Result, Tensor, bail};

/// How many of a result's elements are printed.
const SAMPLES: usize = 64;

/// Prints a name, a figure, its unit, and evenly spread elements of the result, with tabs between.
pub fn print(name: &str, figure: f64, unit: &str, result: &Tensor) -> Result<()> {
    let all = result.flatten_all()?;
    let count = result.elem_count().min(SAMPLES);
    let places = (0..count).map(|k| (k * (all.elem_count() - 1) / (count - 1).max(1)) as u32);
    let picked =
        all.index_select(&Tensor::from_iter(places, all.device())?, 0)?.to_device(&candle_core::Device::Cpu)?;
    let samples: Vec<String> =
        picked.to_dtype(DType::F32)?.to_vec1::<f32>()?.iter().map(|x| format!("{x:.5e}")).collect();
    println!("{name}\t{figure:.5e}\t{unit}\t{}", samples.join(","));
    Ok(())
}

struct Record {
    name: String,
    figure: f64,
    unit: String,
    samples: Vec<f64>,
}

impl Record {
    fn parse(line: &str) -> Option<Self> {
        let [name, figure, unit, samples] = Vec::from_iter(line.split('\t'))[..] else { return None };
        let samples = samples.split(',').map(|sample| sample.parse().ok()).collect::<Option<_>>()?;
        Some(Self { name: name.into(), figure: figure.parse().ok()?, unit: unit.into(), samples })
    }

    fn read_all(path: &str) -> Result<Vec<Self>> {
        let text = std::fs::read_to_string(path).map_err(|error| Error::msg(format!("{path}: {error}")))?;
        let parse = |line| Self::parse(line).ok_or_else(|| Error::msg(format!("{path}: {line:?} is no measurement")));
        text.lines().map(parse).collect()
    }

    /// The distance between the samples, as a share of the length of the other's.
    fn distance(&self, other: &Self) -> f64 {
        let apart: f64 = self.samples.iter().zip(&other.samples).map(|(a, b)| (a - b).powi(2)).sum();
        (apart / other.samples.iter().map(|b| b * b).sum::<f64>()).sqrt()
    }
}

/// Prints a Markdown table of what both files measured.
pub fn join(ours: &str, theirs: &str) -> Result<()> {
    let ours = Record::read_all(ours)?;
    let theirs = Record::read_all(theirs)?;
    let pairs = Vec::from_iter(ours.iter().filter_map(|a| Some((a, theirs.iter().find(|b| b.name == a.name)?))));
    if pairs.is_empty() {
        bail!("the two files have no measurement in common");
    }
    println!("| | unit | ours | theirs | ratio | results differ by |\n| --- | --- | --- | --- | --- | --- |");
    for (a, b) in &pairs {
        let ratio = a.figure / b.figure;
        let distance = a.distance(b);
        println!("| {} | {} | {:.0} | {:.0} | {ratio:.2} | {distance:.1e} |", a.name, a.unit, a.figure, b.figure);
    }
    let kernels = Vec::from_iter(pairs.iter().filter(|(a, _)| a.name.starts_with("kernel/")));
    if !kernels.is_empty() {
        let mean = |logarithms: f64| (logarithms / kernels.len() as f64).exp();
        let a = mean(kernels.iter().map(|(a, _)| a.figure.ln()).sum());
        let b = mean(kernels.iter().map(|(_, b)| b.figure.ln()).sum());
        println!("| geometric mean of {} kernels | GB/s | {a:.0} | {b:.0} | {:.2} | |", kernels.len(), a / b);
    }
    Ok(())
}
