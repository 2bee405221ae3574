//! Splits C++ into the preprocessor's lines, and finds the directives that expanding includes has to know about.
//!
//! Such a line goes on past a line break that follows a backslash, or that is within a block comment or a raw string.

/// One of the preprocessor's lines.
pub(crate) struct Line<'a> {
    /// The line as it was written, with its last line break.
    pub text: &'a str,
    /// The same without comments, and without the breaks that follow a backslash.
    code: String,
}

pub(crate) enum Directive<'a> {
    /// `is_quoted` tells `"name"` from `<name>`.
    Include {
        name: &'a str,
        is_quoted: bool,
    },
    PragmaOnce,
    /// `#elif`, `#else` or `#endif`.
    EndOfBranch,
}

impl Line<'_> {
    pub fn directive(&self) -> Option<Directive<'_>> {
        let directive = self.code.trim().strip_prefix('#')?.trim_start();
        let length = directive.find(|character: char| !character.is_ascii_alphabetic()).unwrap_or(directive.len());
        let (word, operand) = directive.split_at(length);
        let operand = operand.trim_start();
        match word {
            "include" => {
                let is_quoted = operand.starts_with('"');
                let (name, _) = operand.strip_prefix(['"', '<'])?.split_once(if is_quoted { '"' } else { '>' })?;
                Some(Directive::Include { name, is_quoted })
            }
            "pragma" if operand == "once" => Some(Directive::PragmaOnce),
            "elif" | "elifdef" | "elifndef" | "else" | "endif" => Some(Directive::EndOfBranch),
            _ => None,
        }
    }
}

/// The lines of source whose line breaks are all `\n`.
pub(crate) fn lines(mut source: &str) -> impl Iterator<Item = Line<'_>> {
    std::iter::from_fn(move || {
        let mut code = String::new();
        let mut length = 0;
        while let Some(piece) = first_piece(&source[length..]) {
            length += piece.len();
            match piece {
                "\n" => break,
                "\\\n" => {}
                _ if piece.starts_with("//") || piece.starts_with("/*") => code.push(' '),
                _ => code.push_str(piece),
            }
        }
        let text = &source[..length];
        source = &source[length..];
        (length > 0).then_some(Line { text, code })
    })
}

/// The comment, literal, number or continued line break that `text` starts with, or else its first character.
fn first_piece(text: &str) -> Option<&str> {
    let first = text.chars().next()?;
    let through = |end: &str, from: usize| text[from..].find(end).map_or(text.len(), |place| from + place + end.len());
    let length = if text.starts_with("\\\n") {
        2
    } else if text.starts_with("/*") {
        through("*/", 2)
    } else if text.starts_with("//") {
        let mut breaks = text.match_indices('\n').map(|(place, _)| place);
        breaks.find(|&place| !text[..place].ends_with('\\')).unwrap_or(text.len())
    } else if let Some(delimiter) = raw_string_delimiter(text) {
        through(&format!("){delimiter}\""), 2)
    } else if first == '"' || first == '\'' {
        literal_length(text, first)
    } else if first.is_ascii_digit() {
        // A quote within a number, as in 1'000, starts no literal.
        text.find(|character: char| !character.is_ascii_alphanumeric() && character != '\'').unwrap_or(text.len())
    } else {
        first.len_utf8()
    };
    Some(&text[..length])
}

/// What stands between the `R"` and the `(` with which a raw string starts.
fn raw_string_delimiter(text: &str) -> Option<&str> {
    let rest = text.strip_prefix("R\"")?;
    let length = rest.find(|character: char| character.is_whitespace() || "()\\\"".contains(character))?;
    rest[length..].starts_with('(').then(|| &rest[..length])
}

/// The length of a string or character literal. One that is not closed, as in an `#error`, ends with its line.
fn literal_length(text: &str, quote: char) -> usize {
    let mut characters = text.char_indices().skip(1);
    while let Some((place, character)) = characters.next() {
        match character {
            '\\' => _ = characters.next(),
            '\n' => return place,
            _ if character == quote => return place + 1,
            _ => {}
        }
    }
    text.len()
}
