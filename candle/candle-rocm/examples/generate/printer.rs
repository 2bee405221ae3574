//! Prints a text while its tokens arrive.
//!
//! A token may end inside a character, and its text may depend on the token before it. `tokenizers`' `DecodeStream`
//! handles both, by holding text back until it is whole.

use std::io::{Write, stdout};

use anyhow::{Error, Result};
use tokenizers::{DecodeStream, DecoderWrapper, ModelWrapper, Tokenizer};
use tokenizers::{NormalizerWrapper, PostProcessorWrapper, PreTokenizerWrapper};

const SKIP_SPECIAL_TOKENS: bool = false;

type Stream<'a> =
    DecodeStream<'a, ModelWrapper, NormalizerWrapper, PreTokenizerWrapper, PostProcessorWrapper, DecoderWrapper>;

/// The text of all these tokens at once.
pub fn decode(tokenizer: &Tokenizer, tokens: &[u32]) -> Result<String> {
    tokenizer.decode(tokens, SKIP_SPECIAL_TOKENS).map_err(Error::from_boxed)
}

pub struct Printer<'a> {
    tokenizer: &'a Tokenizer,
    stream: Stream<'a>,
    tokens: Vec<u32>,
    printed: String,
}

impl<'a> Printer<'a> {
    pub fn new(tokenizer: &'a Tokenizer) -> Self {
        let stream = tokenizer.decode_stream(SKIP_SPECIAL_TOKENS);
        Self { tokenizer, stream, tokens: Vec::new(), printed: String::new() }
    }

    /// Prints the characters that this token completes.
    pub fn add(&mut self, token: u32) -> Result<()> {
        self.tokens.push(token);
        let piece = self.stream.step(token).map_err(Error::from_boxed)?;
        self.print(&piece.unwrap_or_default())
    }

    /// Prints what was held back, ends the line, and returns the whole text.
    pub fn finish(mut self) -> Result<String> {
        let whole = decode(self.tokenizer, &self.tokens)?;
        self.print(whole.strip_prefix(&self.printed).unwrap_or_default())?;
        writeln!(stdout())?;
        Ok(self.printed)
    }

    fn print(&mut self, text: &str) -> Result<()> {
        self.printed += text;
        write!(stdout(), "{text}")?;
        Ok(stdout().flush()?)
    }
}
