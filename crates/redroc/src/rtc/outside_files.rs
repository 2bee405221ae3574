//! Tells whether a hipRTC compilation may read a file from disk, beyond the source and headers that it is handed in
//! memory. The result of such a compilation cannot be cached.
//!
//! A wrong "no" serves stale code, while a wrong "yes" only costs time. So this does not parse C++. It looks at
//! everything that could be a directive, even inside a string or a block comment.

use std::path::Path;

/// The directives that read a file. `include` also matches the start of `include_next`.
const READING_DIRECTIVES: [&str; 3] = ["include", "import", "embed"];
/// The preprocessor's tests for a file, and the assembler's directives that read one.
const OTHER_READERS: [&str; 4] = ["__has_include", "__has_embed", ".incbin", ".include"];
/// What starts a directive: `#`, and its digraph.
const DIRECTIVE_SIGNS: [&str; 2] = ["#", "%:"];
/// The prefixes of the options that name a file or a folder. Trigraphs count, since they can spell a directive in a
/// way that [`in_source`] does not see.
const READING_OPTIONS: [&str; 7] = ["-I", "-i", "--include", "-Wp,", "-trigraphs", "-ftrigraphs", "@"];

/// Whether source may read a file, other than ROCm's own headers and those for which `is_supplied` holds.
pub(super) fn in_source(source: &str, is_supplied: impl Fn(&str) -> bool) -> bool {
    let code = logical_lines(source);
    // An operand is the text after a directive's name. Unless it plainly names a known header, it may name any file.
    let names_known_header = |operand: &str| match header_name(operand) {
        Some(name) => is_supplied(name) || is_rocm_header(operand, name),
        None => false,
    };

    for sign in DIRECTIVE_SIGNS {
        for directive in after_each(&code, sign).map(skip_blanks) {
            let operand = READING_DIRECTIVES.iter().find_map(|word| directive.strip_prefix(word));
            if operand.is_some_and(|operand| !names_known_header(skip_blanks(operand))) {
                return true;
            }
        }
    }

    let mut other_operands = OTHER_READERS.into_iter().flat_map(|word| after_each(&code, word));
    other_operands.any(|operand| !names_known_header(operand.trim_start_matches(['(', ' '])))
}

/// The name in each of the source's `#include` directives that plainly has one.
pub(super) fn included_names(source: &str) -> Vec<String> {
    let code = logical_lines(source);
    let operands = after_each(&code, "#").filter_map(|directive| skip_blanks(directive).strip_prefix("include"));
    operands.filter_map(|operand| header_name(skip_blanks(operand))).map(str::to_owned).collect()
}

/// Whether one of the compiler's options may make it read a file.
pub(super) fn in_option(option: &str) -> bool {
    // A macro cannot expand to a directive, so a definition counts only if it holds one of the other readers.
    if option.starts_with("-D") {
        return OTHER_READERS.iter().any(|word| option.contains(word));
    }
    if READING_OPTIONS.iter().any(|prefix| option.starts_with(prefix)) {
        return true;
    }
    // Any other option counts if it looks like a path, or if its value is the name of a file.
    let value = option.rsplit(['=', ',']).next().unwrap_or(option);
    option.contains(['/', '\\']) || Path::new(value).is_file()
}

/// The source with one kind of line end, its continued lines joined, and the lines of a `//` comment left out.
fn logical_lines(source: &str) -> String {
    let source = source.replace("\r\n", "\n").replace('\r', "\n");
    let mut joined = String::new();
    for line in source.lines() {
        match line.trim_end().strip_suffix('\\') {
            Some(start) => joined.push_str(start),
            None => joined.extend([line, "\n"]),
        }
    }

    // Inside a block comment or a raw string, `//` means nothing, and that may end on the same line.
    let is_comment = |line: &str| line.trim_start().starts_with("//") && !line.contains("*/") && !line.contains(")\"");
    joined.split_inclusive('\n').filter(|line| !is_comment(line)).collect()
}

/// The text after each occurrence of a word.
fn after_each<'a>(text: &'a str, word: &'a str) -> impl Iterator<Item = &'a str> {
    text.match_indices(word).map(move |(start, _)| &text[start + word.len()..])
}

/// Skips the spaces and block comments that may stand within a directive.
fn skip_blanks(mut text: &str) -> &str {
    loop {
        text = text.trim_start_matches(|character: char| character.is_whitespace() && character != '\n');
        match text.strip_prefix("/*").and_then(|comment| comment.split_once("*/")) {
            Some((_, rest)) => text = rest,
            None => return text,
        }
    }
}

/// The name between the quotes or angle brackets that the text starts with. A macro gives none.
fn header_name(operand: &str) -> Option<&str> {
    let (name, _) = match operand.strip_prefix('"') {
        Some(rest) => rest.split_once('"')?,
        None => operand.strip_prefix('<')?.split_once('>')?,
    };
    Some(name)
}

/// Whether an operand, whose [`header_name`] is `name`, is one of HIP's own headers.
fn is_rocm_header(operand: &str, name: &str) -> bool {
    operand.starts_with("<hip/") && !name.contains("..")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_an_include_is_seen() {
        for source in [
            "#include \"FILE\"",
            "/* tuning */ #include <FILE>",   // After a comment.
            "// tuning\r#include \"FILE\"\r", // A lone carriage return ends a line.
            "# /* a\n b */ include /**/ \"FILE\"",
            // A backslash continues a line, even within a word, and even with a space after it.
            "#inc\\\nlude \"FILE\"",
            "#inc\\ \r\nlude \"FILE\"",
            "%:include \"FILE\"",         // The digraph for `#`.
            "\u{c}#\u{b}import \"FILE\"", // A form feed and a vertical tab are blanks.
            // The `//` is inside a block comment, so it hides nothing.
            "/*\n// */ #include \"FILE\"",
            "int bytes[] = {\n#embed \"FILE\"\n};",
            "#if __has_include(<FILE>)\n#endif",
        ] {
            // Only `own.h` is supplied in memory, so each spelling reads a file only when it names `other.h`.
            assert!(in_source(&source.replace("FILE", "other.h"), |name| name == "own.h"), "{source}");
            assert!(!in_source(&source.replace("FILE", "own.h"), |name| name == "own.h"), "{source}");
        }
        // These always count: a macro's name, the next header of a name, a path out of `hip/`, and the assembler's
        // include.
        for source in ["#include NAME", "#include_next <own.h>", "#include <hip/../x.h>", "asm(\".incbin \\\"x\\\"\");"]
        {
            assert!(in_source(source, |name| name == "own.h"), "{source}");
        }
    }

    #[test]
    fn ordinary_source_reads_no_file() {
        let source = "// #include <old.h>\n#include <hip/hip_runtime.h>\n#define TWICE(x) x##x // We include both.\n";
        assert!(!in_source(source, |_| false));
    }

    #[test]
    fn options_that_name_a_file_or_a_folder_are_seen() {
        // `Cargo.toml` is a file in the folder that tests run in.
        for option in ["-I.", "-include", "-Wp,-I.", "--sysroot=/x", "--config=Cargo.toml", "-DX=__has_include(<x>)"] {
            assert!(in_option(option), "{option}");
        }
        for option in ["-O3", "-DPATH=a/b", "-std=c++20", "-ffp-contract=off"] {
            assert!(!in_option(option), "{option}");
        }
    }
}
