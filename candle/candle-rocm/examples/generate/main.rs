//! Continues a text with a Llama model on the GPU, always taking the likeliest token, and prints it as it grows.
//!
//! `--model` takes a GGUF file, which is ggml's format, or a Hugging Face model. `--quantized` turns the latter's
//! weights into Q8_0 first, which is ggml's format of 8-bit weights. With `--check`, it also generates on the CPU, and
//! fails unless the two texts are the same.
//!
//! It also shows how a program is shipped. `--record` saves the kernels that it uses as a pack, `--warm-up` has it use
//! those for prompts of up to some length, and `--pack` takes them from a pack. See `docs/deployment.md`.

#[path = "../hub/mod.rs"]
mod hub;
mod model;
mod printer;
mod quantize;
mod warm_up;

use std::time::{Duration, Instant};

use anyhow::{Context, Error, Result, ensure};
use candle_rocm::{Device, Pack, Recording};
use hub::Arguments;
use model::{Model, Source};
use printer::Printer;

const USAGE: &str = "generate [--check] [--quantized] [--tokens COUNT] [--model NAME_FOLDER_OR_GGUF] \
    [--tokenizer FILE] [--pack FILE] [--record FILE] [--warm-up LENGTH [--every-length]] [PROMPT]";
const MODEL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";
const PROMPT: &str = "The capital of France is";
const DEFAULT_TOKEN_COUNT: usize = 32;

struct Options {
    check: bool,
    quantized: bool,
    count: usize,
    model: String,
    tokenizer: Option<String>,
    pack: Option<String>,
    record: Option<String>,
    /// The longest prompt to warm up for, which is 0 for no warm-up.
    warm_up: usize,
    every_length: bool,
    prompt: String,
}

impl Options {
    fn parse() -> Result<Self> {
        let mut arguments = Arguments::new();
        let mut number = |name| -> Result<Option<usize>> {
            let parsed = arguments.value(name)?.map(|text| text.parse());
            parsed.transpose().with_context(|| format!("{name} needs a count"))
        };
        let options = Self {
            count: number("--tokens")?.unwrap_or(DEFAULT_TOKEN_COUNT),
            warm_up: number("--warm-up")?.unwrap_or(0),
            every_length: arguments.flag("--every-length"),
            check: arguments.flag("--check"),
            quantized: arguments.flag("--quantized"),
            model: arguments.value("--model")?.unwrap_or(MODEL.into()),
            tokenizer: arguments.value("--tokenizer")?,
            pack: arguments.value("--pack")?,
            record: arguments.value("--record")?,
            prompt: match &arguments.words(USAGE)?[..] {
                [] => PROMPT.into(),
                words => words.join(" "),
            },
        };
        ensure!(options.warm_up > 0 || !options.every_length, "--every-length needs --warm-up");
        Ok(options)
    }
}

/// A model's continuation of a prompt.
struct Continuation<'a> {
    model: Model,
    /// What the model reads next: the prompt, and then always the last token.
    unread: Vec<u32>,
    end_tokens: &'a [u32],
    steps_left: usize,
}

impl Continuation<'_> {
    /// The next token, or `None` once the text has ended or has its full length.
    fn step(&mut self) -> Result<Option<u32>> {
        if self.steps_left == 0 {
            return Ok(None);
        }
        self.steps_left -= 1;
        let token = self.model.next_token(&self.unread)?;
        self.unread = vec![token];
        Ok(Some(token).filter(|token| !self.end_tokens.contains(token)))
    }
}

/// Prints the prompt and its continuation while that grows, and then the rates. It returns the text.
fn stream(mut continuation: Continuation, mut printer: Printer) -> Result<String> {
    let prompt = continuation.unread.clone();
    let steps_allowed = continuation.steps_left;
    let start = Instant::now();
    let mut next = continuation.step()?;
    let prompt_time = start.elapsed();
    print_compiler_stats("before the first token");
    prompt.iter().try_for_each(|&token| printer.add(token))?;

    let start = Instant::now();
    while let Some(token) = next {
        printer.add(token)?;
        next = continuation.step()?;
    }
    let decoding_time = start.elapsed();
    let text = printer.finish()?;

    // The first step reads the prompt, and each later one decodes a token.
    let steps = steps_allowed - continuation.steps_left;
    if steps > 0 {
        print_rate("prompt", prompt.len(), prompt_time);
    }
    if steps > 1 {
        print_rate("decoding", steps - 1, decoding_time);
    }
    Ok(text)
}

fn print_rate(label: &str, tokens: usize, time: Duration) {
    println!("{label}: {tokens} tokens in {time:.1?}, {:.1} a second", tokens as f64 / time.as_secs_f64());
}

fn print_compiler_stats(when: &str) {
    let stats = candle_rocm::compiler_stats();
    println!(
        "{when}: {} kernels compiled in {:.1?}, {} found on disk, and {} in a pack",
        stats.compiled, stats.compile_time, stats.cached, stats.packed
    );
}

fn save_recording(path: &str) -> Result<()> {
    let recording = Recording::so_far();
    for note in &recording.left_out {
        eprintln!("warning: {note}");
    }
    recording.pack.write(path)?;
    println!("{path} has {} kernels", recording.pack.kernels().len());
    Ok(())
}

fn main() -> Result<()> {
    let options = Options::parse()?;
    if options.record.is_some() {
        Recording::start();
    }
    if let Some(path) = &options.pack {
        // SAFETY: whoever runs this program chooses the code that it runs, and vouches for this file too.
        unsafe { Pack::read(path)?.install() }?;
    }
    eprintln!("{}", candle_rocm::check(0)?);

    let source = Source::find(&options.model, options.tokenizer.as_deref(), options.quantized)?;
    let add_special_tokens = true;
    let encoding = source.tokenizer.encode(options.prompt, add_special_tokens).map_err(Error::from_boxed)?;
    let prompt = encoding.get_ids();
    ensure!(!prompt.is_empty(), "the prompt has no tokens");
    let continue_with = |model| Continuation {
        model,
        unread: prompt.to_vec(),
        end_tokens: &source.end_tokens,
        steps_left: options.count,
    };

    let gpu = candle_rocm::device(0)?;
    let model = source.load(&gpu)?;
    if options.every_length {
        warm_up::run(&model, 1..=options.warm_up)?;
    } else {
        warm_up::run(&model, warm_up::sampled_lengths(options.warm_up))?;
    }
    let text = stream(continue_with(model), Printer::new(&source.tokenizer))?;
    gpu.synchronize()?;
    print_compiler_stats("in all");
    if let Some(path) = &options.record {
        save_recording(path)?;
    }

    if options.check {
        let mut continuation = continue_with(source.load(&Device::Cpu)?);
        let mut tokens = prompt.to_vec();
        while let Some(token) = continuation.step()? {
            tokens.push(token);
        }
        let expected = printer::decode(&source.tokenizer, &tokens)?;
        ensure!(text == expected, "the CPU's text is another: {expected}");
        println!("the CPU's text is the same");
    }
    Ok(())
}
